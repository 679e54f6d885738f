"""What a backend in another package builds on. `fastahe.conformance` has its tests."""

from fastahe._backends.base import Backend, Cells, Cipher, Integers, Packing, Search

__all__ = ["Backend", "Cells", "Cipher", "Integers", "Packing", "Search"]
