"""Encrypted arrays: shapes, scales, bounds and freshness, once for all backends."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fastahe._core import axes
from fastahe._core.array_format import Header, read_header, write_array
from fastahe._core.cipher import Cells, Cipher, Packing
from fastahe._core.encoding import (
    FLOAT_FRAC_BITS,
    FRAC_BITS,
    INT64_MAX,
    Encoded,
    as_numbers,
    encode,
    magnitude,
    require_fine,
    scale_bound,
)
from fastahe._core.factors import Plain, as_constant, as_divisor, as_factor
from fastahe._core.key_format import dump_public, load_public
from fastahe._core.opening import Blinding
from fastahe._core.scheme import Layout, Output, Scheme
from fastahe._core.settings import whole_number
from fastahe._core.vectors import vector_error
from fastahe._errors import RangeError, UsageError

Axes = int | tuple[int, ...] | None


@dataclass(frozen=True, eq=False, repr=False)
class EncryptedArray:
    """An immutable array of encrypted fixed-point numbers. `PublicKey.encrypt` makes one.

    It has numpy's broadcasting, indexing and slicing. You can add and subtract encrypted or plain
    arrays, multiply by plain ones with `*` and `@`, and divide by a number.

    A plain factor that is not encoded is refused if over a tenth of its entries lose over 1% to
    rounding, and fewer give a `PrecisionWarning`. A plain matrix in `@` is refused if a whole row
    or column loses over 1%, and with under 8 rows or columns those count like a factor's entries.
    Give such a factor more `frac_bits` with `encode`, or divide.

    A division by a whole number is exact and costs no range, since the array only keeps the divisor
    until it is decrypted. Any other divisor keeps 16 leading bits, and costs up to 16 bits of
    range. A divisor travels in the clear, like the scale, and so does the count in a `mean`. To
    hide one, multiply by its reciprocal instead.

    On `bfv`, a ciphertext holds 8,192 values, and none can be reached singly. It encrypts vectors
    and single numbers, adds, subtracts, scales by one number, sums, and multiplies a plain matrix
    by a vector. Both sides of `@` need a bound, as does every plain array that was added to the
    vector, and an operation raises `RangeError` if by the bounds its result could pass 2⁶¹. A
    product that was sent or pickled can be decrypted, opened and added to a few others, but hardly
    multiplied again. A sum of vectors that was sent can, if it went with a bound.
    """

    _scheme: Scheme
    # One item for each value or pair. A whole vector has one, and a packed array a flat few.
    _cells: Cells
    _layout: Layout
    shape: tuple[int, ...]
    """As in numpy. With lanes, its last axis is 2."""
    frac_bits: int
    """The fractional bits of its scale."""
    # On the integers. It follows from declarations alone, so it may set the work of decryption.
    _bound: int | None
    # The bound that the caller gave for this very array. No other may be exported.
    _declared: int | None = None
    # The values are the integers times 2^−frac_bits, over this. So a division rounds nothing.
    _divisor: int = 1
    # Holds the id of the encrypting process until the first export. A fork must not export it too.
    _fresh: list[int] = field(default_factory=list, init=False)

    # Makes numpy leave `ndarray + self` and the like to this class.
    __array_ufunc__ = None

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("An encrypted scalar has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[EncryptedArray]:
        self._require_indexing()
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        name = self._scheme.backend.name
        return f"<EncryptedArray {name} shape={self.shape} frac_bits={self.frac_bits}>"

    def __bool__(self) -> NoReturn:
        raise UsageError("An encrypted array has no truth value. Decrypt it first.")

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise UsageError("An encrypted array is no numpy array. Use its operators, or decrypt it.")

    def __getitem__(self, index: Any) -> EncryptedArray:
        self._require_indexing()
        return self._derive(axes.index_cells(self._items, self._layout.lanes, index), self._bound)

    def reshape(self, *shape: Any) -> EncryptedArray:
        """As in numpy. With lanes, the last axis must stay."""
        wanted = np.broadcast_to(False, self.shape).reshape(*shape).shape
        if self._layout.lanes and wanted[-1:] != (2,):
            raise axes.lanes_error("reshape")
        return self._derive(
            self._items.reshape(wanted[: len(wanted) - self._layout.lanes]), self._bound
        )

    @property
    def T(self) -> EncryptedArray:
        """The transpose."""
        if self._layout.lanes:
            raise axes.lanes_error("transpose")
        return self if self._layout.whole else self._derive(self._items.T, self._bound)

    def __neg__(self) -> EncryptedArray:
        return self._derive(axes.elementwise(self._cipher.negate, self._operands), self._bound)

    def __add__(self, other: EncryptedArray | Plain) -> EncryptedArray:
        return self._combine(self._cipher.add, other)

    __radd__ = __add__

    def __sub__(self, other: EncryptedArray | Plain) -> EncryptedArray:
        return self._combine(self._cipher.subtract, other)

    def __rsub__(self, other: Plain) -> EncryptedArray:
        return -self + other

    def __mul__(self, other: Plain) -> EncryptedArray:
        plain = _factor(other)
        factors = plain._integers.astype(np.int64)
        axes.broadcast_shape(self.shape, factors.shape)
        if factors.ndim and not self._scheme.backend.multiplies_elements:
            raise UsageError(
                f"The backend {self._scheme.backend.name!r} has no element-wise products. "
                "Multiply by a single number or with @, or use 'elgamal'."
            )
        if self._layout.lanes and factors.ndim:
            if np.any(factors != factors[..., :1]):
                raise axes.lanes_error("unevenly scale")
            factors = factors[..., 0]
        cells = axes.elementwise(self._cipher.multiply, self._operands, factors)
        return self._derive(cells, _joint(math.prod, self._bound, plain._bound), plain.frac_bits)

    __rmul__ = __mul__

    def __truediv__(self, other: float) -> EncryptedArray:
        ratio = as_divisor(other)
        whole = abs(ratio.numerator)
        twos = (whole & -whole).bit_length() - 1
        factor, divisor = ratio.denominator * (1 if ratio > 0 else -1), whole >> twos
        if max(ratio.denominator, self._divisor * divisor) > INT64_MAX:
            raise RangeError("The divisor is too large or too small. Divide after decrypting.")
        product = self if factor == 1 else self * factor
        quotient = product._derive(product._operands, product._bound, twos)
        return replace(quotient, _divisor=self._divisor * divisor)

    def __rmatmul__(self, other: Plain) -> EncryptedArray:
        plain, cells = _factor(other, of_matrix_product=True), self._operands
        weights = plain._integers
        if weights.ndim not in (1, 2) or self.ndim not in (1, 2) or weights.shape[-1] != len(self):
            raise UsageError(
                f"Cannot multiply the shapes {weights.shape} and {self.shape}. "
                "@ takes vectors and matrices whose inner lengths agree."
            )
        axes.cell_axis(cells, self._layout.lanes, 0, "sum")
        bound = _joint(math.prod, self._bound, plain._bound, len(self))
        if not self._layout.whole:
            product = self._cipher.matmul(np.atleast_2d(weights), _as_matrix(cells))
        elif self._bound is None or plain._bound is None:
            raise UsageError(
                f"On {self._scheme.backend.name!r}, both sides of @ need bounds. Pass bound= to "
                "encrypt or to_bytes, and to fastahe.encode for each plain array."
            )
        else:
            product = self._scheme.vectors().product(np.atleast_2d(weights), plain._bound, cells)
        shape = weights.shape[:-1] + cells.shape[1:]
        return self._derive(product.reshape(shape), bound, plain.frac_bits, are_singles=True)

    def __matmul__(self, other: Plain) -> EncryptedArray:
        if self._layout.lanes:
            raise axes.lanes_error("sum")
        return self.T.__rmatmul__(_factor(other, of_matrix_product=True).T).T

    def sum(
        self, axis: Axes = None, dtype: None = None, out: None = None, keepdims: bool = False
    ) -> EncryptedArray:
        """As in numpy. `np.sum` calls it, and passes `dtype` and `out`, which must be None."""
        _require_unset(dtype, out)
        summed = axes.named_axes(self.ndim, axis)
        total = self._sum_along(None) if axis is None else self
        for each in [] if axis is None else reversed(summed):
            total = total._sum_along(each)
        if not keepdims:
            return total
        return total.reshape([1 if at in summed else size for at, size in enumerate(self.shape)])

    def mean(
        self, axis: Axes = None, dtype: None = None, out: None = None, keepdims: bool = False
    ) -> EncryptedArray:
        """Exact, and within the range whenever the sum is."""
        count = math.prod(self.shape[each] for each in axes.named_axes(self.ndim, axis))
        if count == 0:
            raise UsageError("There are no values to take the mean of.")
        return self.sum(axis, dtype, out, keepdims) / count

    def _sum_along(self, axis: int | None) -> EncryptedArray:
        if self._layout.whole:
            ones = np.ones((1, len(self)), np.int16)
            total = self._scheme.vectors().product(ones, 1, self._operands).reshape(())
            return self._derive(total, _joint(math.prod, self._bound, len(self)), are_singles=True)
        cells, _ = self._along(axis)
        if len(cells) == 0:
            zeros = self._cipher.zeros(math.prod(cells.shape[1:]))
            return self._derive(zeros.reshape(cells.shape[1:]), 0)
        return self._derive(
            axes.total(self._cipher.add, cells), _joint(math.prod, self._bound, len(cells))
        )

    def cumsum(
        self, axis: int | None = None, dtype: None = None, out: None = None
    ) -> EncryptedArray:
        """The running sums, as in numpy."""
        _require_unset(dtype, out)
        cells, axis = self._along(axis)
        sums = np.moveaxis(axes.running_totals(self._cipher, cells), 0, axis)
        return self._derive(sums, _joint(math.prod, self._bound, len(cells)))

    def bucket_sum(self, bins: ArrayLike, n_bins: int) -> EncryptedArray:
        """Sums the n rows by bin. `bins` of shape (n, f) gives (f, n_bins, …), (n,) (n_bins, …)."""
        self._require_indexing()
        cells, _ = self._along(0)
        n_bins = whole_number("n_bins", n_bins, range(1, 2**31))
        labels = np.asarray(bins)
        if labels.ndim not in (1, 2) or len(labels) != len(cells):
            raise UsageError(f"bins needs one row for each of the {len(cells)} encrypted rows.")
        if labels.size and (
            labels.dtype.kind not in "biu" or labels.min() < 0 or labels.max() >= n_bins
        ):
            raise UsageError(f"bins must be whole numbers from 0 to {n_bins - 1}.")
        narrow = labels.astype(np.uint8 if n_bins <= 256 else np.uint32, copy=False)
        sums = self._cipher.bucket_sum(_as_matrix(cells), _as_matrix(narrow), n_bins)
        shape = (*labels.shape[1:], n_bins, *cells.shape[1:])
        return self._derive(sums.reshape(shape), _joint(math.prod, self._bound, len(cells)))

    def compact(self, bound: float | None = None) -> EncryptedArray:
        """Packs many values into each ciphertext, as Paillier can. ElGamal leaves them apart.

        You can only send, open or decrypt the result. It trusts the bound that an array was
        received with, so a value that is past both that bound and `max_bits` is caught with high
        probability, not with certainty.
        """
        declared = self._declare(bound)
        if declared is None and self._bound is None:
            raise UsageError("Compaction needs a bound. Pass bound=, the largest magnitude.")
        tight = self._bound is not None and self._bound <= self._scheme.limit
        packing = Packing.TIGHT if tight else Packing.WIDE
        return replace(
            self,
            _cells=self._cipher.pack(self._operands.ravel(), packing),
            _layout=self._layout._replace(packing=packing),
            _bound=self._bound if declared is None else declared,
            _declared=declared,
        )

    def to_bytes(self, bound: float | None = None) -> bytes:
        """Re-randomises and serialises, so that a result does not betray its plain operands.

        The receiver learns the shape, the scale, any divisor and `bound`, but no derived bound.
        """
        declared = self._declare(bound)
        cells = self._cells.ravel()
        if declared is None or declared > INT64_MAX:
            self._cipher.require_unbounded_export(cells)
        fresh = claim_fresh(self._fresh)
        payload = self._cipher.dump(cells if fresh else self._cipher.rerandomize(cells))
        header = Header(self._layout, self.shape, self.frac_bits, declared, self._divisor)
        return write_array(self._scheme, header, payload)

    def blind(self, bound: float | None = None) -> tuple[bytes, Blinding]:
        """Lets you learn the values without showing them to the key's holder.

        It returns a request for `SecretKey.open`, and what unblinds its reply. `bound` stays here.
        """
        blinding = Blinding(self._cells.ravel(), self._layout, self._output(self._declare(bound)))
        return blinding._request, blinding

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_array, (dump_public(self._scheme), self.to_bytes())

    def __copy__(self) -> EncryptedArray:
        return self

    def __deepcopy__(self, memo: object) -> EncryptedArray:
        return self

    @classmethod
    def _from_bytes(cls, scheme: Scheme, data: bytes) -> EncryptedArray:
        (layout, shape, frac_bits, bound, divisor), reader = read_header(scheme, data)
        cipher = scheme.cipher(layout)
        count = -(-math.prod(shape) // cipher.width)
        cells = cipher.load(reader.rest(cipher._dump_size(count)))
        if bound is not None:
            cells = cipher.within(cells, bound)
        if not layout.packing:
            cells = cells.reshape(layout.cell_shape(shape))
        return cls(scheme, cells, layout, shape, frac_bits, bound, bound, divisor)

    @property
    def _cipher(self) -> Cipher:
        return self._scheme.cipher(self._layout)

    @property
    def _operands(self) -> Cells:
        if self._layout.packing:
            raise UsageError("A compacted array can only be sent or decrypted. Compact it last.")
        return self._cells

    @property
    def _items(self) -> Cells:
        """A cell for each value or pair."""
        if self._layout.whole:
            raise vector_error(self._scheme.backend.name, "rearrange or join them")
        return self._operands

    def _derive(
        self, cells: Cells, bound: int | None, bits: int = 0, *, are_singles: bool = False
    ) -> EncryptedArray:
        """`are_singles` says that a whole vector has given a cell for each value."""
        frac_bits = whole_number("The frac_bits of a product", self.frac_bits + bits, FRAC_BITS)
        layout = Layout(self._layout.lanes) if are_singles else self._layout
        shape = self.shape if layout.whole else cells.shape + (2,) * layout.lanes
        return EncryptedArray(
            self._scheme, cells, layout, shape, frac_bits, bound, None, self._divisor
        )

    def _apart(self) -> EncryptedArray:
        if not self._layout.whole:
            return self
        cells = self._scheme.vectors().apart(self._operands)
        return self._derive(cells, self._bound, are_singles=True)

    def _along(self, axis: int | None) -> tuple[Cells, int]:
        """The cells with the axis in front, and where it came from."""
        if axis is None:
            if self._layout.lanes:
                raise axes.lanes_error("sum")
            return self._items.ravel(), 0
        axis = axes.cell_axis(self._items, self._layout.lanes, axis, "sum")
        return np.moveaxis(self._items, axis, 0), axis

    def _declare(self, bound: float | None) -> int | None:
        if bound is None:
            return self._declared
        return scale_bound(bound, self.frac_bits, self._divisor)

    def _output(self, declared: int | None) -> Output:
        search = self._scheme.search(self._bound if declared is None else declared)
        return Output(self._scheme, search, self.shape, self.frac_bits, self._divisor)

    def _rescale(self, frac_bits: int, divisor: int) -> EncryptedArray:
        array = self
        if divisor != self._divisor:
            array = replace(self * (divisor // self._divisor), _divisor=divisor)
        while (step := min(frac_bits - array.frac_bits, 62)) > 0:
            array = array * Encoded(np.asarray(1 << step), step, 1 << step)
        return array

    def _embed(self, other: Plain) -> EncryptedArray:
        """Plain numbers as ciphertexts without noise, which any export then hides."""
        if not isinstance(other, Encoded):
            numbers = as_numbers(other)
            least = FLOAT_FRAC_BITS if numbers.dtype.kind == "f" else 0
            # Past 62 bits, it is the ciphertext that gets scaled.
            room = 62 - magnitude(numbers).bit_length()
            frac_bits = max(least, min(self.frac_bits, room))
            require_fine(numbers, frac_bits, "Add fastahe.encode(values, frac_bits={}) instead")
            other = as_constant(encode(numbers, frac_bits))
        shape = axes.broadcast_shape(self.shape, other.shape)
        integers = other._integers.astype(np.int64)
        cipher = self._scheme.cipher(self._layout._replace(packing=None))
        if self._layout.lanes:
            integers = np.broadcast_to(integers, (*integers.shape[:-1], 2))
        if self._layout.whole:
            self._require_shape(shape)
            integers = np.broadcast_to(integers, shape)
        cells = cipher.embed(integers.reshape(-1, cipher.width))
        cells = cells.reshape(self._layout.cell_shape(integers.shape))
        return replace(self._derive(cells, other._bound), frac_bits=other.frac_bits, _divisor=1)

    def _require_indexing(self) -> None:
        if not self._scheme.backend.indexes:
            raise UsageError(
                f"The backend {self._scheme.backend.name!r} cannot pick values out of an array. "
                "Use 'elgamal'."
            )

    def _require_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self.shape:
            raise vector_error(self._scheme.backend.name, f"broadcast {self.shape} and {shape}")

    def _require_alike(self, other: EncryptedArray) -> None:
        self._scheme.require(other._scheme.fingerprint)
        if type(self._scheme.backend) is not type(other._scheme.backend):
            raise UsageError("The arrays are on different backends. Move one with to_bytes.")
        if self._layout.lanes != other._layout.lanes:
            raise axes.lanes_error("mix other ciphertexts with")

    def _combine(self, operation: axes.Add, other: EncryptedArray | Plain) -> EncryptedArray:
        other = other if isinstance(other, EncryptedArray) else self._embed(other)
        self._require_alike(other)
        a, b = _on_one_scale([self, other])
        if a._layout.whole or b._layout.whole:
            a._require_shape(b.shape)
        if a._layout.whole != b._layout.whole:
            a, b = a._apart(), b._apart()
        cells = axes.elementwise(operation, a._operands, b._operands)
        return a._derive(cells, _joint(sum, a._bound, b._bound))


def _load_array(key: bytes, data: bytes) -> EncryptedArray:
    """Stored pickles name this function."""
    return EncryptedArray._from_bytes(load_public(key, None, {}), data)


def concatenate(arrays: Iterable[EncryptedArray], axis: int = 0) -> EncryptedArray:
    """Joins encrypted arrays along an axis."""
    parts = list(arrays)
    if not parts or not all(isinstance(part, EncryptedArray) for part in parts):
        raise UsageError("concatenate takes one or more encrypted arrays.")
    parts = _on_one_scale(parts)
    first, bound = parts[0], _joint(max, *(part._bound for part in parts))
    for part in parts:
        first._require_alike(part)
    axis = axes.cell_axis(first._items, first._layout.lanes, axis, "join")
    return first._derive(np.concatenate([part._items for part in parts], axis), bound)


def claim_fresh(owner: list[int]) -> bool:
    """True at most once, and only in the process whose id the list holds."""
    try:
        return owner.pop() == os.getpid()
    except IndexError:
        return False


def _as_matrix(array: Cells) -> Cells:
    return array.reshape(len(array), math.prod(array.shape[1:]))


def _on_one_scale(arrays: list[EncryptedArray]) -> list[EncryptedArray]:
    finest = max(array.frac_bits for array in arrays)
    divisor = math.lcm(*(array._divisor for array in arrays))
    if divisor > INT64_MAX:
        raise RangeError("The divisors have no small common multiple. Divide after decrypting.")
    return [array._rescale(finest, divisor) for array in arrays]


def _require_unset(dtype: object, out: object) -> None:
    if dtype is not None or out is not None:
        raise UsageError("An encrypted array takes neither dtype nor out. Leave them out.")


def _factor(other: Plain, *, of_matrix_product: bool = False) -> Encoded:
    if isinstance(other, EncryptedArray):
        raise UsageError("Two encrypted arrays cannot be multiplied. One side must be plain.")
    return as_factor(other, of_matrix_product=of_matrix_product)


def _joint(rule: Callable[[list[int]], int], *bounds: int | None) -> int | None:
    """Unknown if any of the bounds is."""
    known = [bound for bound in bounds if bound is not None]
    return rule(known) if len(known) == len(bounds) else None
