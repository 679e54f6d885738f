"""The tests that every backend passes. numpy on plain integers is the reference.

    class TestMine(BackendTests):
        backend = "mine"
        options = {"key_bits": 512}

pytest collects the subclass. This module itself needs no test runner.
"""

import copy
import functools
import pickle
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.testing import assert_array_equal, assert_raises

import fastahe
from fastahe import (
    EncryptedArray,
    FormatError,
    KeyMismatchError,
    PublicKey,
    RangeError,
    SecretKey,
    UsageError,
)
from fastahe._core import registry

__all__ = ["BackendTests"]


_Test = Callable[[Any], None]


def _needs(*declarations: str, bits: int = 0) -> Callable[[_Test], _Test]:
    """A backend may refuse the test's operations if it declares one of these to be False, and
    its numbers if it declares fewer `plaintext_bits` than `bits`. It may never get them wrong."""

    def decorate(test: _Test) -> _Test:
        @functools.wraps(test)
        def run(self: Any) -> None:
            kind = registry.find(self.backend)
            try:
                test(self)
            except UsageError:
                if all(getattr(kind, each) for each in declarations):
                    raise
            except RangeError:
                if kind.plaintext_bits >= bits:
                    raise

        return run

    return decorate


def _integers(*shape: int, size: int = 100) -> Any:
    return np.random.default_rng(shape).integers(-size, size + 1, shape)


class BackendTests:
    """Subclass it in a test file, and name the backend."""

    # Its name.
    backend: ClassVar[str]
    # For `generate_keys`, such as a short key that makes the tests quick.
    options: ClassVar[dict[str, Any]] = {}
    # Whether it hides anything.
    encrypts: ClassVar[bool] = True
    # Whether it offers blind opening.
    opens: ClassVar[bool] = True

    def keys(self, max_bits: int = 48) -> tuple[PublicKey, SecretKey]:
        """A new pair, with as many of these bits as the backend has room for."""
        max_bits = min(max_bits, registry.find(self.backend).plaintext_bits)
        return fastahe.generate_keys(self.backend, max_bits=max_bits, **self.options)

    def agree(self, expressions: list[Callable[[Any], Any]], values: Any, **how: Any) -> None:
        """Each expression must give on the encrypted values what it gives on the plain ones."""
        pk, sk = self.keys()
        encrypted = pk.encrypt(values, **how)
        for expression in expressions:
            result, expected = expression(encrypted), np.asarray(expression(values))
            assert result.shape == expected.shape
            assert_array_equal(sk.decrypt(result), expected)
            assert_array_equal(sk.decrypt(pk.from_bytes(result.to_bytes())), expected)

    def test_small_integers(self) -> None:
        """No backend may refuse any of this, whatever it declares."""
        pk, sk = self.keys(max_bits=8)
        values, other = np.array([-9, 0, 7]), np.array([5, -1, -7])
        sent = pk.from_bytes(pk.encrypt(values, bound=9).to_bytes())
        x = 3 * sent - pk.encrypt(other, bound=7) + 1
        assert_array_equal(sk.decrypt(pk.from_bytes(x.to_bytes())), 3 * values - other + 1)
        product = fastahe.encode([[2, 1, -1]], bound=2) @ sent
        assert sk.decrypt(pk.from_bytes(product.to_bytes())).tolist() == [-25]
        edge = pk.encrypt([128, -128])
        assert sk.decrypt(edge).tolist() == [128, -128]
        for past in (edge + 1, edge - 1):
            assert_raises(RangeError, sk.decrypt, past)
        for shift in (1, 4, 5, 9, 24, 25, 33, 62):
            assert_raises(RangeError, lambda factor: sk.decrypt(edge * factor), 2**shift)
        if self.encrypts:
            _require_no_repeats(*(each.to_bytes() for each in (sent, sent, sent * 0, product)))

    @_needs(bits=24)
    def test_whole_vectors(self) -> None:
        pk, sk = self.keys(max_bits=24)
        values, other, weights = _integers(5), _integers(1, 5)[0], _integers(3, 5)
        sent = pk.from_bytes(pk.encrypt(values, bound=100).to_bytes())
        x = sent - pk.encrypt(other, bound=100) + fastahe.encode(other, bound=100) + 1
        assert_array_equal(sk.decrypt(pk.from_bytes((3 * x - x).to_bytes())), 2 * values + 2)
        product = fastahe.encode(weights, bound=100) @ x
        assert_array_equal(sk.decrypt(pk.from_bytes(product.to_bytes())), weights @ (values + 1))
        assert_raises(RangeError, sk.decrypt, sent * 2**pk.max_bits)
        if self.opens:
            request, blinding = product.blind()
            assert_raises(UsageError, sk.open, request, at_most=2)
            assert_array_equal(blinding.unblind(sk.open(request, at_most=3)), sk.decrypt(product))
        if self.encrypts:
            _require_no_repeats(*(each.to_bytes() for each in (sent, sent, sent * 0, product)))

    @_needs("indexes", "multiplies_elements", bits=24)
    def test_arithmetic_and_broadcasting(self) -> None:
        row, column = _integers(4), _integers(3, 1)
        self.agree(
            [
                lambda x: 3 * x - x + row,
                lambda x: column - x * row,
                lambda x: x + x[0] - x[:, :1],
                lambda x: (x - x) + 0 * x - (-x) + (x + x),
                lambda x: x * 0.5 + 0.25 - x,
                lambda x: x[0, 0] * column + np.int8(-3),
                lambda x: sum(x),
            ],
            _integers(3, 4),
        )

    @_needs("indexes")
    def test_indexing(self) -> None:
        picks: list[Any] = [
            1,
            -1,
            (1, 2),
            slice(None, None, -2),
            (..., 0),
            (None, 1),
            [2, 2, 0],
            ([0, 1], [3, 1]),
        ]
        picks += [np.array([True, False, True]), slice(0, 0)]
        expressions: list[Any] = [lambda x, pick=pick: x[pick] for pick in picks]
        self.agree([*expressions, lambda x: x.T, lambda x: x.reshape(2, -1)], _integers(3, 4))

    @_needs("indexes", bits=16)
    def test_sums(self) -> None:
        sums: list[Any] = [lambda x, axis=axis: x.sum(axis=axis) for axis in (None, 0, 1, -1)]
        running: list[Any] = [lambda x, axis=axis: x.cumsum(axis=axis) for axis in (None, 0, 1)]
        self.agree([*sums, *running, lambda x: x[:0].sum(axis=0)], _integers(5, 3))
        self.agree([lambda x: x[np.arange(301) % 7].cumsum(axis=0)[::29]], _integers(7))

    @_needs("indexes", bits=24)
    def test_matrix_products(self) -> None:
        left, right = _integers(3, 9, size=2000), _integers(2, 4)
        sparse = np.where(left > 1000, left, -37)
        self.agree(
            [
                lambda x: left @ x,
                lambda x: sparse @ x[:, 0],
                lambda x: left[0] @ x,
                lambda x: left[0] @ x[:, 1],
                lambda x: x @ right,
                lambda x: left[:, :0] @ x[:0],
                lambda x: (0 * left) @ x,
            ],
            _integers(9, 2, size=20),
        )

    @_needs("indexes", "has_lanes", bits=16)
    def test_bucket_sums(self) -> None:
        pk, sk = self.keys()
        pairs = _integers(20, 2)
        bins = np.stack(
            [np.arange(20) % 4, np.zeros(20, int), np.minimum(np.arange(20), 5)], axis=1
        )
        expected = np.array(
            [[pairs[column == at].sum(axis=0) for at in range(7)] for column in bins.T]
        )
        for lanes in (False, True):
            encrypted = pk.encrypt(pairs, bound=100, lanes=lanes)
            assert_array_equal(sk.decrypt(encrypted.bucket_sum(bins, 7)), expected)
            assert_array_equal(sk.decrypt(encrypted.bucket_sum(bins[:, 0], 7)), expected[0])
            assert_array_equal(sk.decrypt(encrypted[:0].bucket_sum(bins[:0], 7)), 0 * expected)
        assert_array_equal(
            sk.decrypt(pk.encrypt(pairs[:, 0]).bucket_sum(bins, 7)), expected[..., 0]
        )
        assert_raises(UsageError, encrypted.bucket_sum, bins, 5)
        assert_raises(UsageError, encrypted.bucket_sum, bins - 1, 7)

    @_needs("indexes", bits=24)
    def test_fixed_point(self) -> None:
        pk, sk = self.keys()
        halves = sk.decrypt(pk.encrypt([0.5, 1.5, 2.5, -0.5, -1.5], frac_bits=0))
        assert (halves.dtype.name, halves.tolist()) == ("int64", [0, 2, 2, 0, -2])
        x = pk.encrypt([0.25, -1.5, 2.0], frac_bits=4, bound=4)
        product = fastahe.encode([[1.5, -0.25, 8]], frac_bits=8, bound=8) @ x
        assert (product.frac_bits, sk.decrypt(product).tolist()) == (12, [16.75])
        joined = fastahe.concatenate([x, pk.encrypt([3])])
        assert sk.decrypt(joined + pk.encrypt(0.5)).tolist() == [0.75, -1, 2.5, 3.5]

    @_needs("indexes", "has_lanes", "multiplies_elements")
    def test_lanes_move_only_side_by_side(self) -> None:
        weights = _integers(2, 5)
        self.agree(
            [
                lambda x: x[1:4] - x[0],
                lambda x: x[:, :].cumsum(axis=0),
                lambda x: x.sum(axis=0),
                lambda x: weights @ x,
                lambda x: x * weights[:1].T + [1, -2],
                lambda x: x[2, ...],
            ],
            _integers(5, 2),
            bound=100,
            lanes=True,
        )
        pk, _ = self.keys()
        pairs = pk.encrypt(_integers(2, 2), bound=100, lanes=True)
        refused: list[Callable[[EncryptedArray], object]] = [
            lambda x: x[:, 0],
            lambda x: x[..., 1],
            lambda x: x[0][0],
            lambda x: x[:, ::-1],
            lambda x: x[x.shape[0] - 1, 0, ...],
            lambda x: x[np.ones((2, 2), bool)],
            lambda x: x.sum(),
            lambda x: x.sum(axis=1),
            lambda x: x.cumsum(axis=-1),
            lambda x: x * [1, 2],
            lambda x: x @ [1, 1],
            lambda x: x[0].__rmatmul__([1, 1]),
            lambda x: x.T,
            lambda x: x.reshape(4),
            lambda x: x + pk.encrypt([1, 2]),
        ]
        for operation in refused:
            assert_raises(UsageError, operation, pairs)
        assert_raises(UsageError, pk.encrypt, [[1, 2]], lanes=True)

    @_needs("has_lanes")
    def test_compaction(self) -> None:
        pk, sk = self.keys()
        values = np.array([*_integers(23, 2).tolist(), [100, -100], [-100, 100]])
        for bound, lanes in ((None, False), (100, False), (100, True)):
            packed = pk.encrypt(values, bound=bound, lanes=lanes).compact(bound=100)
            assert_array_equal(sk.decrypt(pk.from_bytes(packed.to_bytes())), values)
            assert_raises(UsageError, packed.sum, 0)
            assert_raises(UsageError, packed.__add__, 1)
        assert_raises(UsageError, pk.encrypt(values).compact)

    @_needs("has_lanes", bits=20)
    def test_nothing_wraps(self) -> None:
        pk, sk = self.keys(max_bits=20)
        edge = pk.encrypt([2**19, -(2**19)])
        assert sk.decrypt(edge).tolist() == [2**19, -(2**19)]
        # A step on the way may pass max_bits, as far as the backend's limit lets it.
        limit = registry.find(self.backend).worst_case_limit or 2**63
        factor = min(2**40, limit >> 20)
        assert sk.decrypt(edge * factor - edge * (factor - 1)).tolist() == [2**19, -(2**19)]
        assert_raises(RangeError, pk.encrypt, [2**19 + 1])
        assert_raises(RangeError, pk.encrypt, [3], bound=2)
        for past in (edge + 1, edge - 1):
            assert_raises(RangeError, sk.decrypt, past)
        # A backend may refuse the product itself.
        assert_raises(RangeError, lambda: sk.decrypt(edge * 2**45))
        # A value must not carry into its neighbour, even if a bound was declared wrongly.
        for lanes in (False, True):
            one = pk.encrypt([[1, 0], [0, 0]], bound=1, lanes=lanes)
            for shift in (20, 21, 22, 42, 44):
                if 2**shift > limit:
                    assert_raises(RangeError, one.__mul__, 2**shift)
                    continue
                large = one * 2**shift
                for spilt in (
                    large,
                    large.compact(10),
                    pk.from_bytes(large.to_bytes(10)).compact(),
                ):
                    assert_raises(RangeError, sk.decrypt, spilt)
            assert_raises(RangeError, sk.decrypt, pk.from_bytes((one * 11).to_bytes(bound=10)))

    @_needs("indexes", "has_lanes")
    def test_blind_opening(self) -> None:
        pk, sk = self.keys()
        values = _integers(6, 2)
        x, pairs = pk.encrypt(values / 4, frac_bits=2), pk.encrypt(values, bound=100, lanes=True)
        if not self.opens:
            assert_raises(UsageError, x.blind)
            return
        for array in (x, x[:0], x[0, 0], pairs * 2, pairs.compact()):
            request, blinding = array.blind()
            assert_array_equal(blinding.unblind(sk.open(request)), sk.decrypt(array))
        (first, blinding), (second, _) = x.blind(), x.blind()
        assert_raises(FormatError, blinding.unblind, sk.open(second))
        assert_raises(UsageError, sk.open, first, at_most=11)
        assert_raises(UsageError, sk.open, pairs.blind()[0], at_most=11)
        assert_raises(KeyMismatchError, self.keys()[1].open, first)
        assert_raises(UsageError, pickle.dumps, blinding)
        if self.encrypts:
            # Equal ciphertexts, in one request or in two, look unrelated.
            same = x[0, [0, 0, 0]]
            _require_no_repeats(*(same.blind()[0] for _ in range(2)))

    @_needs("indexes", "has_lanes")
    def test_every_export_but_the_first_is_new(self) -> None:
        if not self.encrypts:
            return
        pk, _ = self.keys()
        for lanes in (False, True):
            x = pk.encrypt([[5, 5], [5, 5]], bound=5, lanes=lanes)
            empty = x.bucket_sum([0, 1], 4)
            derived = (
                x,
                x,
                x[:],
                x[[0, 0]],
                x * 1,
                x * 0,
                x + 0,
                x - x,
                empty,
                x.compact(),
                copy.copy(x),
            )
            _require_no_repeats(*(each.to_bytes() for each in derived))
            assert pickle.dumps(x) != pickle.dumps(x)

    def test_an_export_tells_no_derived_bound(self) -> None:
        pk, _ = self.keys()
        x = pk.encrypt([1, 2], bound=2)
        assert pk.from_bytes(x.to_bytes())._bound == 2
        assert pk.from_bytes((x * 77).to_bytes())._bound is None
        assert pk.from_bytes((x * 77).to_bytes(bound=1000))._bound == 1000

    def test_keys_and_arrays_survive_as_bytes(self) -> None:
        pk, sk = self.keys(max_bits=40)
        pk2, sk2 = fastahe.load_public_key(pk.to_bytes()), fastahe.load_secret_key(sk.to_bytes())
        bits = min(40, registry.find(self.backend).plaintext_bits)
        assert (pk2, pk2.backend, pk2.max_bits, sk2.public_key) == (pk, self.backend, bits, pk)
        x, sk3 = pickle.loads(
            pickle.dumps((pk2.encrypt([1.5, -2], frac_bits=3) + pk.encrypt([1, 1]), sk2))
        )
        assert sk3.decrypt(x).tolist() == [2.5, -1]

    def test_foreign_and_damaged_bytes_are_refused(self) -> None:
        (pk, sk), (other, other_secret) = self.keys(), self.keys()
        x = pk.encrypt([1, 2])
        assert_raises(KeyMismatchError, other_secret.decrypt, x)
        assert_raises(KeyMismatchError, other.from_bytes, x.to_bytes())
        assert_raises(KeyMismatchError, x.__add__, other.encrypt([1, 2]))
        assert_raises(FormatError, fastahe.load_secret_key, pk.to_bytes())
        readers: list[tuple[Callable[[bytes], object], bytes]] = [
            (pk.from_bytes, x.to_bytes()),
            (fastahe.load_public_key, pk.to_bytes()),
            (fastahe.load_secret_key, sk.to_bytes()),
        ]
        for read, data in readers:
            assert_raises(FormatError, read, data + b"\0")
            # Every place of short bytes, and a spread of long ones.
            for at in range(0, len(data), 1 + len(data) // 10_000 * 100):
                assert_raises(FormatError, read, data[:at])
                assert_raises(FormatError, read, data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


def _require_no_repeats(*exports: bytes) -> None:
    """No run of 32 bytes occurs twice past the headers, as it would in a copied or empty cell."""
    bodies = [data[58:-4] for data in exports if len(data) >= 58 + 32 + 4]
    # Lattice ciphertexts have millions of runs, so only those whose digests meet are compared.
    digests = [_digests(body) for body in bodies]
    ordered = np.sort(np.concatenate([np.empty(0, np.uint64), *digests]))
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    runs = [
        body[at : at + 32]
        for body, own in zip(bodies, digests, strict=True)
        for at in np.flatnonzero(np.isin(own, shared))
    ]
    assert len(ordered) > 0
    assert len(runs) == len(set(runs))


def _digests(data: bytes) -> Any:
    """One for each run of 32 bytes. Equal runs have equal ones."""
    words: Any = np.ndarray((len(data) - 31, 4), np.uint64, data, strides=(1, 8))
    return words[:, 0] + 3 * words[:, 1] + 5 * words[:, 2] + 7 * words[:, 3]
