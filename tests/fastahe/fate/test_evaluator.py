"""What FATE asks of a cipher, against numpy. These need PyTorch, but no FATE."""

import contextvars
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import fastahe
from fastahe.fate._context import MODEL, Model

pytestmark = [
    pytest.mark.full,
    pytest.mark.xdist_group("torch"),
    pytest.mark.filterwarnings("error::fastahe.PrecisionWarning"),
]
RANDOM = np.random.default_rng(0)
A, B, MATRIX = RANDOM.normal(size=12), RANDOM.uniform(0.5, 2, size=12), RANDOM.normal(size=(4, 5))


@pytest.fixture(scope="module")
def fate():
    torch = pytest.importorskip("torch")
    from fastahe.fate._evaluator import Evaluator
    from fastahe.fate._keys import Coder, generate

    (pk, sk), coder = generate(), Coder()

    def decrypt(vector):
        return coder.decode_vec(sk.decrypt_to_encoded(sent(vector)), torch.float64).numpy()

    return SimpleNamespace(
        pk=pk,
        sk=sk,
        coder=coder,
        do=Evaluator,
        tensor=torch.tensor,
        encrypt=lambda values: pk.encrypt_encoded(coder.encode_vec(torch.tensor(values)), False),
        decrypt=decrypt,
    )


def sent(thing):
    return pickle.loads(pickle.dumps(thing))


def test_arithmetic(fate):
    a, b, plain, do, pk = fate.encrypt(A), fate.encrypt(B), fate.tensor(B), fate.do, fate.pk
    matrix = fate.tensor(MATRIX)
    cases = [
        (do.add(a, b, pk), A + B),
        (do.sub(a, do.zeros(12), pk), A),
        (do.rsub(a, b, pk), B - A),
        (do.add_plain(a, plain, pk), A + B),
        (do.sub_plain(a, plain, pk), A - B),
        (do.rsub_plain(a, plain, pk), B - A),
        (do.add_plain_scalar(do.zeros(12), 0.3, pk), np.full(12, 0.3)),
        (do.sub_plain_scalar(a, 2, pk), A - 2),
        (do.rsub_plain_scalar(a, 2.5, pk), 2.5 - A),
        (do.mul_plain(a, plain, pk), A * B),
        (do.mul_plain_scalar(a, -0.37, pk), A * -0.37),
        (do.mul_plain_scalar(fate.encrypt([1.0]), 12345, pk), 12345),
        (
            do.add(do.mul_plain_scalar(a, 1 / 3, pk), do.mul_plain_scalar(b, 1 / 7, pk), pk),
            A / 3 + B / 7,
        ),
        (do.matmul(a, matrix, (3, 4), (4, 5), pk), A.reshape(3, 4) @ MATRIX),
        (do.rmatmul(a, matrix.T, (4, 3), (5, 4), pk), MATRIX.T @ A.reshape(4, 3)),
        (do.cat([a, do.zeros(2), b]), [*A, 0, 0, *B]),
        (do.intervals_slice(a, [(1, 3), (7, 8)]), A[[1, 2, 7]]),
        (do.shuffle(pk, a, np.arange(12) * 5 % 12), A[np.arange(12) * 5 % 12]),
    ]
    for number, (vector, expected) in enumerate(cases):
        assert fate.decrypt(vector) == pytest.approx(np.ravel(expected), abs=1e-3), number


def test_a_gradient_survives_fates_scaling_by_2_to_the_23(fate):
    x, d = RANDOM.normal(size=(3, 900)), RANDOM.uniform(-1, 1, 900)
    scaled = fate.tensor(np.rint(x * 2**23).astype(np.int64))
    product = fate.do.rmatmul(fate.encrypt(d), scaled, (900, 1), (3, 900), fate.pk)
    for factor in (2.0**-23, 1 / 900):
        product = sent(fate.do.mul_plain_scalar(product, factor, fate.pk))
    assert fate.decrypt(product) == pytest.approx(x @ d / 900, abs=1e-5)


def test_whole_numbers_stay_exact(fate):
    counts = np.array([3, -(2**30), 0])
    assert fate.decrypt(fate.do.mul_plain_scalar(fate.encrypt(counts), 3, fate.pk)).tolist() == [
        *counts * 3
    ]


@pytest.mark.parametrize("packed", [True, False])
def test_a_histogram_of_rows_that_come_one_at_a_time(fate, packed):
    pairs, do, pk = RANDOM.uniform(0, 2, (60, 2)), fate.do, fate.pk
    places, masks = RANDOM.integers(4, size=(60, 2)) + np.array([0, 4]), np.arange(60) % 3 > 0
    stride = 1 if packed else 2
    rows = [
        pk.encrypt_encoded(fate.coder.pack_floats(fate.tensor(row), 60, 2, 52), False)
        if packed
        else fate.encrypt(row)
        for row in pairs
    ]
    histogram = do.zeros(9 * stride)
    do.i_update(pk, histogram, sent(do.cat(rows[:30])), places[:30].tolist(), stride)
    chosen = places[30:][masks[30:]].tolist()
    do.i_update_with_masks(pk, histogram, do.cat(rows[30:]), chosen, masks[30:].tolist(), stride)
    do.chunking_cumsum_with_step(pk, histogram, [4 * stride, 5 * stride], stride)
    do.i_sub(pk, histogram, histogram, 0, stride, stride)

    expected = np.zeros((9, 2))
    for row in np.flatnonzero((np.arange(60) < 30) | masks):
        expected[places[row]] += pairs[row]
    expected = np.concatenate([expected[:4].cumsum(0), expected[4:].cumsum(0)])
    expected[0] -= expected[1]
    found = fate.decrypt(histogram)
    if packed:
        found = fate.coder.unpack_floats(fate.sk.decrypt_to_encoded(histogram), 60, 2, 52, 18)
    assert np.asarray(found) == pytest.approx(expected.ravel(), abs=1e-3)


def test_every_pickle_is_randomised_whatever_obfuscate_says(fate):
    fives = fate.encrypt([5, 5])
    vectors = fives, fives, fives.slice(0, 2), fate.do.sub(fives, fives, fate.pk)
    payloads = [each.__getstate__()[3][-4 - 2 * 66 : -4] for each in vectors]
    points = [data[at : at + 33] for data in payloads for at in range(0, len(data), 33)]
    assert len(set(points)) == len(points) == 16


def test_a_plain_factor_does_not_travel_beside_the_ciphertexts(fate):
    for factor in (0.3217, 3.0, 12345.678):
        state = fate.do.mul_plain_scalar(fate.encrypt(A), factor, fate.pk).__getstate__()
        assert [each.bit_count() for each in state[4:6]] == [1, 1]


def test_too_many_bits_are_an_error_and_so_are_too_few(fate):
    with pytest.raises(OverflowError, match="Standardise"):
        fate.decrypt(fate.encrypt([2**60]))
    do, pk, ones = fate.do, fate.pk, fate.encrypt([1.0] * 12)
    pairs = fate.coder.pack_floats(fate.tensor([5e-6, 2.0] * 8), 68, 2, 52)
    one_small_column = fate.tensor(np.outer(B, [1e-6] + [1] * 20))
    for use in (
        lambda: fate.encrypt([1e-9]),
        lambda: fate.encrypt([9e-6]),
        lambda: fate.encrypt([2e-5, 1e-5, 5e-6]),
        lambda: pk.encrypt_encoded(pairs),
        lambda: do.add_plain(fate.encrypt([0.0] * 12), fate.tensor(A * 1e-5), pk),
        lambda: do.mul_plain(fate.encrypt([1.0, 1.0]), fate.tensor([1e6, 1.0]), pk),
        lambda: do.matmul(ones, one_small_column, (1, 12), (12, 21), pk),
    ):
        with pytest.raises(fastahe.UsageError, match=r"over 1%.*--frac-bits"):
            sent(use())
    with pytest.warns(fastahe.PrecisionWarning, match="A few tiny entries"):
        do.mul_plain(ones, fate.tensor([1e-6] + [1.0] * 11), pk)


def test_a_tiny_row_among_rows_of_other_scales_is_no_cause_for_an_error(fate):
    values = [300.0, 1e-7, 0.25]
    rows = fate.do.cat([fate.encrypt([value]) for value in values])
    assert fate.decrypt(rows) == pytest.approx(values, abs=1e-5)


def test_a_regressions_tiny_terms_may_vanish_but_not_its_residuals(fate):
    def within(model, make):
        context = contextvars.copy_context()
        context.run(MODEL.set, model)
        return list(context.run(lambda: fate.decrypt(make())))

    def loss_term():
        scores = fate.tensor(A * 1e-9)
        return fate.do.rmatmul(fate.encrypt(B), scores, (12, 1), (1, 12), fate.pk)

    assert within(Model.REGRESSION, lambda: fate.encrypt([3e-6])) == [0]
    assert within(Model.REGRESSION, loss_term) == pytest.approx([0], abs=1e-7)
    assert within(Model.REGRESSION_HOST, lambda: fate.encrypt([3e-6, 2e-6])) == [0, 0]
    with pytest.raises(fastahe.UsageError, match="over 1%"):
        within(Model.REGRESSION, lambda: fate.encrypt([3e-6, 2e-6]))


def test_a_damaged_vector_and_an_unfit_backend_are_refused(fate, monkeypatch):
    from fastahe.fate._keys import generate

    vector = fate.encrypt(A)
    state = vector.__getstate__()
    for damaged in ((2, *state[1:]), (1, 11, *state[2:]), (*state[:5], 0, 0), (1, -1), state[:-1]):
        with pytest.raises(fastahe.FormatError):
            vector.__setstate__(damaged)
    monkeypatch.setenv("FASTAHE_BACKEND", "elgamel")
    with pytest.raises(fastahe.UsageError, match="elgamal"):
        generate()
    monkeypatch.setenv("FASTAHE_BACKEND", "plain")
    with pytest.raises(fastahe.UsageError, match="does not encrypt"):
        generate()
