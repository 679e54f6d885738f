"""Sets validation rows aside."""

import hashlib

import numpy as np
import pyarrow as pa

from vfl.data.rows import Rows


def _hash_ids(seed: int, ids: pa.Array) -> bytes:
    texts = (f"{seed}/{each}".encode() for each in ids.to_pylist())
    return b"".join(hashlib.sha256(text).digest()[:8] for text in texts)


def hold_out(rows: Rows, fraction: float, seed: int) -> list[Rows]:
    """Training and validation rows, by a seeded hash of the ids, whatever the order of the file."""
    engine = rows.engine
    hashes = engine.stream(engine.submit(_hash_ids, seed, ids) for ids in rows.id_shards())
    order = np.argsort(np.frombuffer(b"".join(hashes), "<u8"), kind="stable")
    count = round(len(rows) * fraction)
    return [rows.take(np.sort(order[count:])), rows.take(np.sort(order[:count]))]
