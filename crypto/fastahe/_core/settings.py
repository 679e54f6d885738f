"""Settings from the environment."""

import os
from functools import cache
from pathlib import Path

from fastahe._errors import UsageError
from fastahe._native import Runtime

TABLE_BITS = range(2, 32)


def whole_number(name: str, value: object, allowed: range) -> int:
    if (
        isinstance(value, bool)
        or not hasattr(value, "__index__")
        or value.__index__() not in allowed
    ):
        raise UsageError(f"{name} must be a whole number from {allowed[0]} to {allowed[-1]}.")
    return int(value.__index__())


def from_environment(name: str, allowed: range) -> int | None:
    text = os.environ.get(name, "").strip()
    return whole_number(name, int(text) if text.isdecimal() else text, allowed) if text else None


_kernels = cache(Runtime.kernels)
_cpus = cache(Runtime.cpus)
_runtime = cache(Runtime)


def kernel() -> str:
    """The field kernel in use: "avx512ifma" or "portable"."""
    name = os.environ.get("FASTAHE_KERNEL") or _kernels()[0]
    if name not in _kernels():
        raise UsageError(
            f"FASTAHE_KERNEL is {name!r}, but this CPU runs only {' and '.join(_kernels())}. "
            "Unset it to get the fastest."
        )
    return name


def threads() -> int:
    return from_environment("FASTAHE_THREADS", range(1, 1025)) or _cpus()


def runtime() -> Runtime:
    return _runtime(kernel(), threads())


def table_bits() -> int | None:
    return from_environment("FASTAHE_TABLE_BITS", TABLE_BITS)


def precision_bits() -> int:
    """The fractional bits of a float in the drop-ins."""
    return from_environment("FASTAHE_FRAC_BITS", range(4, 49)) or 16


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("FASTAHE_CACHE") or platformdirs.user_cache_dir("fastahe"))
