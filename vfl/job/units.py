"""Quantities with units."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field


def _quantity(units: dict[str, float], example: str) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        match = re.fullmatch(r"(\d+\.?\d*(?:e[+-]?\d+)?)\s*([a-zA-Z/]*)", str(value).strip())
        # A capital B means bytes, and all other letters may have either case.
        unit = re.sub("B(?=ps$|/s$)", "byte", match[2]).lower() if match else None
        if match is None or (unit not in units and float(match[1]) != 0):
            raise ValueError(f"write it with a unit, like {example}.")
        return float(match[1]) * units.get(unit or "", 0)

    return parse


_DECIMAL = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
_BITS = {"bit": 1, "bit/s": 1, "bps": 1, "b/s": 1, "byte/s": 8, "byteps": 8}
_RATES = {
    prefix + unit: size * bits for prefix, size in _DECIMAL.items() for unit, bits in _BITS.items()
}
_SIZES = {
    prefix + suffix: float(1024**power if suffix != "b" else 1000**power)
    for power, prefix in enumerate("kmgt", 1)
    for suffix in ("", "i", "ib", "b")
}

BitsPerSecond = Annotated[float, Field(ge=1000), BeforeValidator(_quantity(_RATES, "100Mbit"))]
Delay = Annotated[
    float, Field(le=60), BeforeValidator(_quantity({"us": 1e-6, "ms": 1e-3, "s": 1}, "20ms"))
]
Seconds = Annotated[
    float, Field(gt=0), BeforeValidator(_quantity({"": 1, "ms": 1e-3, "s": 1, "min": 60}, "30s"))
]
Bytes = Annotated[float, Field(ge=2**23), BeforeValidator(_quantity(_SIZES, "2GiB"))]
