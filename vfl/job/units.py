"""Quantities with units."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, ByteSize, Field, TypeAdapter

# Heartbeats go ten times in a timeout, so a shorter one would leave no time for anything else.
LEAST_SECONDS = 0.1


def _quantity(units: dict[str, float], example: str) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        match = re.fullmatch(r"(\d+(?:\.\d*)?(?:e[+-]?\d+)?)\s*([a-zA-Z/]*)", str(value).strip())
        if match:
            number = float(match[1])
            # A capital B means bytes, and all other letters may have either case.
            unit = re.sub("B(?=ps$|/s$)", "byte", match[2]).lower()
            if unit in units:
                return number * units[unit]
            if number == 0:
                return 0.0
        raise ValueError(f"write it with a unit, like {example}.")

    return parse


_DECIMAL = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
_BITS = {"bit": 1, "bit/s": 1, "bps": 1, "b/s": 1, "byte/s": 8, "byteps": 8}
_RATES = {
    prefix + unit: size * bits for prefix, size in _DECIMAL.items() for unit, bits in _BITS.items()
}


class _MemorySize(ByteSize):
    """Also as Docker (2g) and Kubernetes (2Gi) write sizes, both in powers of 1024."""

    byte_sizes = ByteSize.byte_sizes | {
        prefix + suffix: ByteSize.byte_sizes[f"{prefix}ib"]
        for prefix in "kmgt"
        for suffix in ("", "i")
    }
    # pydantic's own pattern ignores what follows a match, and takes a number without a unit.
    byte_string_pattern = r"^(\d+(?:\.\d*)?(?:e[+-]?\d+)?)\s*([kmgtKMGT][iI]?[bB]?)$"
    byte_string_re = re.compile(byte_string_pattern)


def _memory_size(value: Any) -> int:
    try:
        return TypeAdapter(_MemorySize).validate_python(str(value).strip(), strict=True)
    except (ValueError, OverflowError):
        raise ValueError("write it with a unit, like 2GiB.") from None


BitsPerSecond = Annotated[float, Field(ge=1000), BeforeValidator(_quantity(_RATES, "100Mbit"))]
Delay = Annotated[
    float, Field(ge=0, le=60), BeforeValidator(_quantity({"us": 1e-6, "ms": 1e-3, "s": 1}, "20ms"))
]
Seconds = Annotated[
    float,
    Field(ge=LEAST_SECONDS, le=10_000_000),
    BeforeValidator(_quantity({"": 1, "ms": 1e-3, "s": 1, "min": 60}, "30s")),
]
Bytes = Annotated[float, Field(ge=2**23, le=2**50), BeforeValidator(_memory_size)]
