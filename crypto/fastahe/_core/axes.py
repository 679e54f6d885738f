"""Indexing, broadcasting and reducing arrays of ciphertexts, whose lanes are inside the items."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastahe._core.cipher import Cells, Cipher
from fastahe._errors import UsageError

Add = Callable[[Cells, Cells], Cells]


def lanes_error(verb: str) -> UsageError:
    return UsageError(
        f"Cannot {verb} lanes: the two values on the last axis only move side by side. "
        "Encrypt with lanes=False to treat them apart."
    )


def index_cells(cells: Cells, lanes: bool, index: Any) -> Cells:
    parts = list(index) if isinstance(index, tuple) else [index]
    open_ended = any(part is ... for part in parts)
    if lanes and parts and parts[-1] is not ...:
        used = sum(_axes_used(part) for part in parts)
        if open_ended or used > cells.ndim:
            last = parts.pop()
            if not (isinstance(last, slice) and last == slice(None)):
                raise lanes_error("index")
    elif lanes and sum(_axes_used(part) for part in parts) > cells.ndim:
        return index_cells(cells, lanes, tuple(parts[:-1]))
    # With an ellipsis, numpy returns an array even for one item.
    picked: Cells = cells[tuple(parts if open_ended else [*parts, ...])]
    return picked


def _axes_used(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return np.ndim(part) if np.asarray(part).dtype == bool else 1


def _from_the_front(ndim: int, axis: int) -> int:
    if not isinstance(axis, int | np.integer) or not -ndim <= axis < ndim:
        raise UsageError(f"There is no axis {axis} in an array of {ndim} dimensions.")
    return axis % ndim


def cell_axis(cells: Cells, lanes: bool, axis: int, verb: str) -> int:
    axis = _from_the_front(cells.ndim + lanes, axis)
    if axis == cells.ndim:
        raise lanes_error(verb)
    return axis


def named_axes(ndim: int, axis: int | tuple[int, ...] | None) -> list[int]:
    """In ascending order. None names them all."""
    if axis is None:
        return list(range(ndim))
    given = axis if isinstance(axis, tuple) else (axis,)
    named = sorted(_from_the_front(ndim, each) for each in given)
    if len(set(named)) < len(named):
        raise UsageError(f"The axes {axis} name one axis twice.")
    return named


def broadcast_shape(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise UsageError(f"The shapes {shapes[0]} and {shapes[1]} do not broadcast.") from None


def elementwise(operation: Callable[..., Cells], *arrays: NDArray[Any]) -> Cells:
    """Applies an operation on flat arrays."""
    shape = arrays[0].shape
    if any(array.shape != shape for array in arrays):
        shape = broadcast_shape(*(array.shape for array in arrays))
        arrays = tuple(np.broadcast_to(array, shape) for array in arrays)
    return operation(*(array.ravel() for array in arrays)).reshape(shape)


def total(add: Add, cells: Cells) -> Cells:
    """The sum along a first axis that is not empty, in few large calls."""
    while len(cells) > 1:
        half = len(cells) // 2
        sums = elementwise(add, cells[:half], cells[half : 2 * half])
        cells = np.concatenate([sums, cells[-1:]]) if len(cells) % 2 else sums
    return cells[0, ...]


def running_totals(cipher: Cipher, cells: Cells) -> Cells:
    """The cumulative sum along the first axis."""
    if len(cells) <= 256:
        rows = cells.reshape(len(cells), math.prod(cells.shape[1:]))
        return cipher._running_sums(rows).reshape(cells.shape)
    # Twice the additions, but in a logarithmic number of steps.
    out = cells.copy()
    out[1::2] = running_totals(cipher, elementwise(cipher.add, cells[:-1:2], cells[1::2]))
    out[2::2] = elementwise(cipher.add, out[1:-1:2], cells[2::2])
    return out
