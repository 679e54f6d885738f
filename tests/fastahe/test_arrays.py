"""Division, means and numpy's functions, and what a default scale would round too far."""

import pickle
import re
import warnings

import numpy as np
import pytest

import fastahe
from fastahe import PrecisionWarning, RangeError, UsageError, raw_paillier

pytestmark = pytest.mark.filterwarnings("error::fastahe.PrecisionWarning")
VALUES = np.random.default_rng(0).integers(-4000, 4000, (7, 3)) / 16
PK, SK = fastahe.generate_keys()
X = PK.encrypt(VALUES, bound=250)

EXPRESSIONS = {
    "mean": lambda x: x.mean(),
    "means": lambda x: x.mean(axis=0),
    "np.mean": lambda x: np.mean(x, axis=-1, keepdims=True),
    "np.sum": lambda x: np.sum(x),
    "np.sum along an axis": lambda x: np.sum(x, axis=1),
    "np.sum along both": lambda x: np.sum(x, axis=(1, 0), keepdims=True),
    "np.cumsum": lambda x: np.cumsum(x, axis=0),
    "a million": lambda x: x / 1_000_000,
    "a float": lambda x: x / 0.3,
    "a small float": lambda x: x / 1e-3,
    "a negative number": lambda x: x / np.int8(-6),
    "centred": lambda x: x - x.mean(axis=0),
    "unlike divisors": lambda x: x / 3 + x[0] / 10 - x,
    "plain terms": lambda x: 2 - x / 7 + [0.5, 1, 0],
    "a product": lambda x: np.arange(7) @ (x / 9) * 0.5,
    "twice": lambda x: x / 3 / 5,
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_results_are_numpys_also_after_a_trip(name):
    result, expected = EXPRESSIONS[name](X), EXPRESSIONS[name](VALUES)
    request, blinding = result.blind()
    for found in (
        SK.decrypt(result),
        SK.decrypt(PK.from_bytes(result.to_bytes())),
        SK.decrypt(pickle.loads(pickle.dumps(result))),
        blinding.unblind(SK.open(request)),
    ):
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


def test_quotients_join_and_keep_a_bound_in_their_own_unit():
    whole = PK.encrypt([1, 2])
    joined = fastahe.concatenate([whole / 3, whole, whole / 5])
    assert SK.decrypt(joined) == pytest.approx([1 / 3, 2 / 3, 1, 2, 0.2, 0.4], rel=1e-15)
    assert SK.decrypt(PK.from_bytes((whole / 3).to_bytes(bound=0.7)))[1] == 2 / 3
    with pytest.raises(RangeError):
        SK.decrypt(PK.from_bytes((whole / 3).to_bytes(bound=0.4)))
    pairs = PK.encrypt([[1, 2], [3, 5], [0, 0]], bound=5, lanes=True)
    assert SK.decrypt(pairs.mean(axis=0).compact(3)).tolist() == [4 / 3, 7 / 3]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: X / 0, UsageError, "by zero"),
        (lambda: X / np.nan, UsageError, "NaN or infinite"),
        (lambda: X / [1, 2, 3], UsageError, "array of reciprocals"),
        (lambda: X / X, UsageError, "Decrypt|decrypt"),
        (lambda: X / 1e-30, RangeError, "after decrypting"),
        (lambda: X / (2**61 - 1) + X / 7, RangeError, "common multiple"),
        (lambda: X[:0].mean(), UsageError, "no values"),
        (lambda: np.sum(X, dtype=float), UsageError, "neither dtype nor out"),
        (lambda: X.sum(axis=(0, -2)), UsageError, "twice"),
    ],
)
def test_what_cannot_be_done_says_why(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_bare_paillier_ciphertext_would_lose_its_divisor():
    pk, _ = fastahe.generate_keys("paillier", key_bits=512)
    with pytest.raises(UsageError, match="no divisor"):
        raw_paillier.to_integers(pk.encrypt([1]) / 3)


@pytest.mark.parametrize(
    "product",
    [
        lambda x: x * 1e-4,
        lambda x: x * 1e-6,
        lambda x: 1e-4 * x,
        lambda x: x * np.array([1, 1e-6]),
        lambda x: np.array([1, 1e-6]) @ x,
        lambda x: np.array([[1, 1], [1e-6, 1e-6]]) @ x,
        lambda x: x @ np.array([[1, 1e-6], [1, 1e-6]]),
    ],
)
def test_a_factor_that_would_lose_over_a_hundredth_is_refused(product):
    with pytest.raises(UsageError, match=r"over 1%.*frac_bits"):
        product(PK.encrypt([1000.0, 1000.0]))


def test_one_tiny_column_of_many_is_refused_and_one_tiny_entry_warns_at_the_callers_line():
    x, weights = PK.encrypt(np.ones(30)), np.array([1e-6] + [0.5] * 29)
    with pytest.raises(UsageError, match="over 1%"):
        np.tile(weights, (8, 1)) @ x
    with pytest.warns(PrecisionWarning, match=r"over 1%.*frac_bits") as caught:
        assert SK.decrypt(weights @ x) == pytest.approx(weights.sum(), rel=1e-4)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("values", [6e-6, [3e-5, -9e-6], [4e-12, 0.0], [0.01] + [5e-6] * 500])
def test_tiny_values_are_refused_with_a_scale_that_holds_them(values):
    zeros = PK.encrypt(np.zeros(np.shape(values)))
    for use in (PK.encrypt, fastahe.encode, zeros.__add__):
        with pytest.raises(UsageError, match="over 1%") as caught:
            use(values)
        bits = int(re.search(r"frac_bits=(\d+)", str(caught.value))[1])
        np.testing.assert_allclose(SK.decrypt(PK.encrypt(values, bits)), values, rtol=0.01)


def test_tiny_values_round_beside_large_ones_and_at_a_chosen_scale():
    assert SK.decrypt(PK.encrypt([2.0, 1e-7]) + np.array([1e-9, 1])).tolist() == [2, 1]
    assert SK.decrypt(PK.encrypt(1e-7, frac_bits=16)) == 0


def test_the_cures_work_and_ordinary_factors_are_quiet():
    x = PK.encrypt([1000.0])
    assert SK.decrypt(x * fastahe.encode(1e-6, frac_bits=32)) == pytest.approx(1e-3, rel=1e-3)
    assert SK.decrypt(x / 1e4) == pytest.approx(0.1, rel=1e-15)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert SK.decrypt(x * 0.001 + x * 0.0) == pytest.approx(1, rel=0.01)
        weights = np.random.default_rng(0).normal(size=(50, 400))
        assert np.abs(weights).min() < 1e-4
        assert (weights @ PK.encrypt(np.ones(400))).shape == (50,)
