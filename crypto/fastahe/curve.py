"""The curve and its decryption tables, for vfl's alignment and tools. Nothing here is public."""

from fastahe import _native
from fastahe._backends.curve import logarithms, points, table_cache
from fastahe._core import settings

__all__: list[str] = []

POINT_BYTES = points.POINT_BYTES
TABLE_BITS = settings.TABLE_BITS
LARGEST_AUTOMATIC_TABLE = logarithms.AUTOMATIC_SIZES[-1]

cache_folder = settings.cache_folder
table_path = table_cache.path
is_table_stored = table_cache.is_stored
open_table = table_cache.open_stored
obtain_table = table_cache.obtain
forget_tables = logarithms.forget_tables


def new_scalar() -> bytes:
    """A secret from the operating system."""
    return _native.Secret().to_bytes()


def hash_and_multiply(scalar: bytes, tag: bytes, messages: list[bytes]) -> bytes:
    """scalar·H(message) for each, compressed. H is RFC 9380's hash, under this domain tag."""
    hashed = points.hash_to_curve(tag, messages)
    return points.compress(points.multiply(_native.Secret(scalar), hashed))


def multiply(scalar: bytes, compressed: bytes) -> bytes:
    """scalar·P for each compressed point. An invalid one raises FormatError."""
    return points.compress(points.multiply(_native.Secret(scalar), points.decompress(compressed)))
