"""Bins and bands as people read them."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from vfl.data.rows import Kind
from vfl_datasets.scale import Scale

MISSING, OTHER = "missing", "any other"
_DAY_ZERO, _MICROSECONDS_A_DAY = np.datetime64("1899-12-30", "us"), 86_400 * 10**6


def _as_written(value: float, kind: Kind) -> str:
    scale = kind if isinstance(kind, Scale) else Scale()
    if scale.kind == "date":
        moment = _DAY_ZERO + np.timedelta64(round(value * _MICROSECONDS_A_DAY), "us")
        return str(np.datetime_as_string(moment, "auto"))
    if scale.unit == "%" and not scale.float32:
        return f"{value * 100:.15g}%"
    return str(np.float32(value) if scale.float32 else value).removesuffix(".0")


def intervals(edges: Iterable[float], kind: Kind) -> list[str]:
    """The ranges between the edges, and past both ends. An edge belongs to the range above it."""
    starts = ["(-inf", *(f"[{_as_written(edge, kind)}" for edge in edges), "[inf"]
    return [f"{start}, {end[1:]})" for start, end in pairwise(starts)]


def joined(parts: Iterable[str]) -> str:
    return " or ".join(parts)
