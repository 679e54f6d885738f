"""`bfv` against Python's integers, and what it refuses."""

import io
import pickle

import numpy as np
import pytest

import fastahe
from fastahe import FormatError, RangeError, UsageError, encode, phe, workers
from fastahe._core.wire import Kind, wrap

DEGREE = 8192


@pytest.fixture(scope="module")
def keys():
    return fastahe.generate_keys("bfv", max_bits=58)


def every_way_out(keys, array, bound=None):
    """Decrypted, decrypted after an export, and opened."""
    pk, sk = keys
    request, blinding = array.blind(bound)
    sent = pk.from_bytes(array.to_bytes(bound))
    found = sk.decrypt(array), sk.decrypt(sent), blinding.unblind(sk.open(request))
    assert all(each.shape == array.shape for each in found)
    assert found[0].tolist() == found[1].tolist() == found[2].tolist()
    return found[0].tolist()


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize(
    ("rows", "value_bound", "weight_bound"),
    [
        (1, 2**57, 1),
        (1, 2**19, 2**38),
        (5, 2**20, 2**15),
        (DEGREE, 2**29, 2**15 - 1),
        (DEGREE + 1, 2**20, 2**23),
        (2**16, 2**30, 2**11),
    ],
)
def test_products_at_the_extremes_of_their_bounds(
    keys, monkeypatch, threads, rows, value_bound, weight_bound
):
    monkeypatch.setenv("FASTAHE_THREADS", threads)
    random = np.random.default_rng(rows)
    signs = random.choice([-1, 1], rows)
    any_weights = random.integers(-weight_bound, weight_bound + 1, rows)
    weights = np.stack([signs * weight_bound, -signs * weight_bound, any_weights, 0 * signs])
    product = encode(weights, bound=weight_bound) @ keys[0].encrypt(
        signs * value_bound, bound=value_bound
    )
    expected = (weights.astype(object) @ (signs.astype(object) * value_bound)).tolist()
    assert expected[0] == rows * value_bound * weight_bound
    assert every_way_out(keys, product) == expected


@pytest.mark.parametrize("rows", [0, 1, DEGREE, DEGREE + 3])
def test_a_vector_takes_sums_and_single_factors(keys, rows):
    values, other = np.random.default_rng(rows).integers(-1000, 1001, (2, rows))
    x, y = (keys[0].encrypt(each, bound=1000) for each in (values, other))
    assert every_way_out(keys, 7 - (x + y) * -3 + other - x / 4) == list(
        7 + (values + other) * 3 + other - values / 4
    )
    assert every_way_out(keys, np.sum(x)) == values.sum()
    assert every_way_out(keys, x @ encode(other, bound=1000)) == values @ other
    assert keys[1].decrypt(pickle.loads(pickle.dumps(x.compact()))).tolist() == values.tolist()


def test_products_join_and_add_to_vectors(keys):
    pk, weights = keys[0], np.array([[1.5, -2], [0.25, 4], [0, 1]])
    x = pk.encrypt([2.0, -1], frac_bits=4, bound=2)
    first, second = encode(weights, 4, bound=4) @ x, x @ encode(weights.T, 4, bound=4)
    total = first + second + pk.encrypt([1, 2, 3]) + [10, 20, 30] + pk.encrypt(100)
    assert every_way_out(keys, total) == [121, 115, 131]
    assert every_way_out(keys, fastahe.concatenate([first, second]).mean()) == pytest.approx(
        0.5 / 3
    )


def test_a_product_that_was_sent_adds_to_another(keys):
    pk, weights = keys[0], encode([[3, 4]], bound=4)
    x = pk.encrypt([1, 2], bound=2)
    assert every_way_out(keys, pk.from_bytes((weights @ x).to_bytes()) + weights @ x, 99) == [22]


@pytest.mark.parametrize(
    "operation",
    [
        lambda pk, x: x[0],
        lambda pk, x: list(x),
        lambda pk, x: x * [1, 2],
        lambda pk, x: x.cumsum(),
        lambda pk, x: x.reshape(2, 1),
        lambda pk, x: x.bucket_sum([0, 0], 1),
        lambda pk, x: x + np.ones((2, 2), int),
        lambda pk, x: x + pk.encrypt([1]),
        lambda pk, x: x + pk.encrypt(1),
        lambda pk, x: fastahe.concatenate([x, x]),
        lambda pk, x: pk.encrypt([[1, 2]]),
        lambda pk, x: pk.encrypt([1, 2], bound=2, lanes=True),
        lambda pk, x: phe.generate_paillier_keypair(backend="bfv"),
    ],
)
def test_what_it_cannot_do_names_the_backend_to_use(keys, operation):
    with pytest.raises(UsageError, match=r"'bfv'.*'elgamal'"):
        operation(keys[0], keys[0].encrypt([1, 2], bound=2))


def test_a_product_needs_both_bounds(keys):
    pk = keys[0]
    with pytest.raises(UsageError, match="need bounds"):
        [[1, 2]] @ pk.encrypt([1, 2], bound=2)
    with pytest.raises(UsageError, match="need bounds"):
        encode([[1, 2]], bound=2) @ pk.encrypt([1, 2])


def test_nothing_wraps(keys):
    pk, sk = keys
    x = pk.encrypt([1, 1], bound=2**40)
    with pytest.raises(RangeError, match="could pass 2"):
        encode([[1, 1]], bound=2**20) @ x
    with pytest.raises(RangeError, match="could pass 2"):
        pk.from_bytes(pk.encrypt([1]).to_bytes()) * 16
    with pytest.raises(RangeError, match="needs a bound"):
        (x * 2**18).to_bytes()
    with pytest.raises(RangeError, match="max_bits=58"):
        sk.decrypt(pk.encrypt([2**57]) + 1)


def test_noise_that_could_spoil_a_result_or_show_a_factor_is_refused(keys):
    pk, sk = keys
    loud = pk.encrypt([1], bound=1) * 2**40
    assert sk.decrypt(loud).tolist() == [2**40]
    for send in (loud.to_bytes, loud.blind):
        with pytest.raises(RangeError, match="more noise than 'bfv' can hide"):
            send()
    flooded = pk.from_bytes((pk.encrypt([1], bound=1) * 2).to_bytes(2))
    with pytest.raises(RangeError, match="too much noise"):
        flooded * 8


def test_a_party_s_workers_get_a_product_with_its_noise(keys):
    stream = io.BytesIO()
    workers.Pickler(stream).dump(keys[0].encrypt([1], bound=1) * 2**40)
    with pytest.raises(RangeError, match="can hide"):
        pickle.loads(stream.getvalue()).to_bytes()


def test_invalid_keys_ciphertexts_and_replies_are_refused(keys):
    pk, sk = keys
    key, x = pk._scheme.backend, pk.encrypt([1, 2])
    for data in (b"", bytes(len(key.dump())), b"\xff" * 8 + key.dump()[8:]):
        with pytest.raises(FormatError, match="invalid"):
            key.load(48, data)
    for secret in (b"", bytes(32)):
        with pytest.raises(FormatError, match="does not fit"):
            key.load_secret(secret)
    with pytest.raises(FormatError, match="too large"):
        pk.from_bytes(wrap(Kind.CIPHERTEXT, x.to_bytes()[6:-5], b"\xff"))
    request, blinding = x.blind()
    with pytest.raises(FormatError, match="out of range"):
        blinding.unblind(wrap(Kind.OPENING_REPLY, sk.open(request)[6:-5], b"\xff"))


def test_the_quota_of_an_opening_counts_values(keys):
    request, blinding = keys[0].encrypt([1, 2, 3]).blind()
    with pytest.raises(UsageError, match="asks for 3 openings"):
        keys[1].open(request, at_most=2)
    assert blinding.unblind(keys[1].open(request, at_most=3)).tolist() == [1, 2, 3]
