"""What a backend in another package builds on. `fastahe.conformance` has its tests.

1. Subclass `Backend` and `Cipher`. A cipher needs `embed`, `rerandomize`, `add`, `multiply`,
   `dump`, `load` and `decrypt`, all on integers. The other operations have defaults.
2. Declare what the scheme cannot do, with the class attributes of `Backend`. A job that needs it
   is then refused before any party starts.
3. Name the `Backend` class in the entry-point group `fastahe.backends`.
4. Subclass `fastahe.conformance.BackendTests` in your tests.

The names outside `__all__` serve vfl, which checks a job against what its backend declares.
"""

import inspect
import warnings
from enum import Enum
from typing import Any

from fastahe._core import key_format, registry
from fastahe._core.backend import Backend
from fastahe._core.cipher import Cells, Cipher, Integers, Packing, Search, objects
from fastahe._errors import InsecureWarning

__all__ = ["Backend", "Cells", "Cipher", "Integers", "Packing", "Search", "objects"]

find = registry.find
is_plugin = registry.is_plugin
register = registry.register
loading_options = key_format.loading_options


class Capability(Enum):
    """What only some backends can do, in the words of an error."""

    OPENING = "blind opening"
    LANES = "lanes"
    INDEXING = "indexing"
    PRODUCTS = "element-wise products"
    UNBOUNDED = "sums of values without a declared bound"


def check_options(backend: str, options: dict[str, Any]) -> None:
    """Raises UsageError for an option that `generate_keys` would not know."""
    key_format.check_options(backend, find(backend).generate, options)


def key_bits(backend: str, options: dict[str, Any]) -> int | None:
    """The size of the keys that these options ask for, if the backend has a choice."""
    option = inspect.signature(find(backend).generate).parameters.get("key_bits")
    bits = option and options.get("key_bits", option.default)
    return bits if isinstance(bits, int) else None


def offers(backend: str, capability: Capability, options: dict[str, Any]) -> bool:
    kind = find(backend)
    if capability is Capability.LANES:
        return kind.has_lanes
    if capability is Capability.INDEXING:
        return kind.indexes
    if capability is Capability.PRODUCTS:
        return kind.multiplies_elements
    if capability is Capability.UNBOUNDED:
        return kind.worst_case_limit is None
    if not kind.opens or not registry.is_plugin(backend):
        return kind.opens
    # A plugin opens unless it says otherwise, and only a key shows whether it has the methods.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InsecureWarning)
        key, _ = kind.generate(min(48, kind.plaintext_bits), **options)
    return key.can_open()
