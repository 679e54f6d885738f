"""Ids that meet as bare hashes. The same rows match, without four curve products for each.

Like the backend `plain`, this is for tests that judge models. Dask's workers import it by name.
"""

import hashlib

from fastahe.curve import POINT_BYTES


def hashes(secret, ids):
    return b"".join(b"\2" + hashlib.sha256(each.encode()).digest() for each in ids.to_pylist())


def tags(secret, points):
    return b"".join(points[at + 1 : at + 17] for at in range(0, len(points), POINT_BYTES))
