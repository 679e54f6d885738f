"""Kept nonces: no way of calling them gives one key the same nonce twice."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import coincurve
import numpy as np
import pytest

import fastahe
from fastahe import nonces
from fastahe._core.wire import Kind, sized, wrap


def at_once(function, *arguments):
    return function(*arguments)


def points_of(data, axes=1):
    body = data[34 + 8 * axes : -4]
    return [body[at : at + 33] for at in range(0, len(body), 33)]


def firsts_of(data):
    return points_of(data)[::2]


@pytest.mark.parametrize("lanes", [False, True])
def test_bare_sums_decrypt_with_the_sums_of_the_first_round(kernel, lanes):
    random, kept = np.random.default_rng(0), nonces.KeptNonces()
    weights, bins = random.integers(-99, 99, (3, 500)), random.integers(0, 4, 500)
    factors = random.integers(1, 9, (500, 1) if lanes else 500)

    def sums(array, plain):
        rows = (array + plain) * factors
        return fastahe.concatenate([weights @ rows, rows.bucket_sum(bins, 4)])

    firsts = None
    for _ in range(3):
        pk, sk = fastahe.generate_keys(max_bits=32)
        values, plain = random.integers(-999, 999, (2, 500, 2) if lanes else (2, 500))
        key = pk if firsts is None else nonces.bare(pk)
        data = kept.encrypt(at_once, key, values, 1000 if lanes else None)
        assert len(points_of(data, 1 + lanes)) == 500 * (1 + lanes + (firsts is None))
        found = sums(key.from_bytes(data), plain)
        if firsts is None:
            firsts = nonces.firsts_of(found)
        else:
            found = nonces.complete(found, firsts)
        rows = (values + plain) * factors
        expected = [*(weights @ rows), *(rows[bins == each].sum(axis=0) for each in range(4))]
        assert np.array_equal(sk.decrypt(found), expected)


def test_a_bare_ciphertext_is_elgamals_second_point():
    kept, (first_key, _), (pk, sk) = nonces.KeptNonces(), *(fastahe.generate_keys() for _ in "12")
    values = np.arange(1, 40)
    firsts = firsts_of(kept.encrypt(at_once, first_key, values))
    seconds = points_of(kept.encrypt(at_once, nonces.bare(pk), values))
    scalar = sk.to_bytes()[-68:-36]
    for value, first, second in zip(values.tolist(), firsts, seconds, strict=True):
        shared = coincurve.PublicKey(first).multiply(scalar)
        assert shared.add(value.to_bytes(32, "big")).format() == second


def relatives(pk):
    """Other keys with one of its points: in another range, in the other lane, and negated."""
    one, two = pk.to_bytes()[-70:-37], pk.to_bytes()[-37:-4]
    other = fastahe.generate_keys()[0].to_bytes()[-37:-4]
    negated = bytes([one[0] ^ 1]) + one[1:]
    for max_bits, points in (40, one + two), (48, two + one), (48, negated + other):
        body = sized(b"elgamal") + bytes([max_bits]) + sized(points)
        yield fastahe.load_public_key(wrap(Kind.PUBLIC_KEY, body))


def test_a_key_never_gets_a_nonce_twice():
    """With one message, equal nonces would give points with equal x."""
    kept, (pk, _), zeros = nonces.KeptNonces(), fastahe.generate_keys(), np.zeros((20, 2), int)
    bare = nonces.bare(pk)
    keys = [
        bare,
        bare,
        *map(nonces.bare, relatives(pk)),
        pk,
        fastahe.load_public_key(pk.to_bytes()),
    ]
    sent = [kept.encrypt(at_once, key, zeros, 1) for key in keys]
    sent.append(kept.export(at_once, bare, 20, bare.from_bytes(sent[0]) * 0))
    with ThreadPoolExecutor(4) as pool:
        sent += pool.map(lambda _: kept.encrypt(at_once, bare, zeros, 1), range(8))
    points = [point[1:] for data in sent for point in points_of(data, axes=2)]
    assert len(set(points)) == len(points) == 20 * (2 * 16 + 2)


def test_a_first_point_never_goes_out_twice():
    """It would cancel in the difference of two exports, and show what they were computed from."""
    kept, keys = nonces.KeptNonces(), [fastahe.generate_keys()[0] for _ in range(3)]
    sent = [kept.export(at_once, pk, 3, pk.encrypt([1, 2, 3]) * 0) for pk in keys[:2]]
    sent.append(kept.encrypt(at_once, keys[2], np.arange(3)))
    assert len({point for data in sent for point in firsts_of(data)}) == 9


def test_a_refused_call_does_not_turn_the_count_back():
    kept, (pk, _) = nonces.KeptNonces(), fastahe.generate_keys()
    before = kept.encrypt(at_once, pk, np.arange(3))
    with pytest.raises(fastahe.UsageError):
        kept.export(at_once, pk, -3, pk.from_bytes(before))
    assert set(firsts_of(before)).isdisjoint(firsts_of(kept.encrypt(at_once, pk, np.arange(3))))


def test_floats_are_not_rounded():
    with pytest.raises(fastahe.UsageError, match="vector of integers"):
        nonces.KeptNonces().encrypt(at_once, fastahe.generate_keys()[0], np.array([0.4]))


def test_each_sender_has_nonces_of_its_own():
    (pk, _), zeros = fastahe.generate_keys(), np.zeros(20, int)
    first, second = (nonces.KeptNonces().encrypt(at_once, pk, zeros) for _ in "12")
    assert set(firsts_of(first)).isdisjoint(firsts_of(second))


def test_work_that_is_put_off_and_repeated_has_one_message():
    (pk, sk), values = fastahe.generate_keys(), np.arange(5)
    task = nonces.KeptNonces().encrypt(lambda *call: call, pk, values)
    before = at_once(*task)
    values += 1
    assert at_once(*task) == before
    assert sk.decrypt(pk.from_bytes(before)).tolist() == [0, 1, 2, 3, 4]


def test_an_export_cannot_take_more_nonces_than_it_was_given():
    pk, _ = fastahe.generate_keys()
    with pytest.raises(fastahe.UsageError, match="3 ciphertexts, not 2"):
        nonces.KeptNonces().export(at_once, pk, 2, pk.encrypt([1, 2, 3]))


def test_an_export_is_counted_under_the_key_of_its_array():
    (pk, _), (other, _) = fastahe.generate_keys(), fastahe.generate_keys()
    with pytest.raises(fastahe.KeyMismatchError):
        nonces.KeptNonces().export(at_once, other, 3, pk.encrypt([1, 2, 3]))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_kept_nonces_cannot_be_copied(duplicate):
    with pytest.raises(fastahe.UsageError, match="cannot be copied"):
        duplicate(nonces.KeptNonces())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_cannot_use_them():
    kept, (pk, _) = nonces.KeptNonces(), fastahe.generate_keys()

    def attempt():
        with pytest.raises(fastahe.UsageError, match="stay in the process"):
            kept.encrypt(at_once, pk, np.arange(3))

    child = multiprocessing.get_context("fork").Process(target=attempt)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_twisted_elgamal_keeps_none():
    """Its second point does not depend on the key, so a new key would not help."""
    pk, _ = fastahe.generate_keys("twisted-elgamal")
    with pytest.raises(fastahe.UsageError, match="cannot keep nonces"):
        nonces.KeptNonces().encrypt(at_once, pk, np.arange(3))


def test_a_bare_array_cannot_leave_or_be_read():
    pk, sk = fastahe.generate_keys()
    data = nonces.KeptNonces().encrypt(at_once, nonces.bare(pk), np.arange(3))
    array = nonces.bare(pk).from_bytes(data)
    for attempt in (array.to_bytes, array.blind, lambda: pickle.dumps(array)):
        with pytest.raises(fastahe.UsageError, match="lacks its nonces"):
            attempt()
    for attempt in (
        lambda: sk.decrypt(array),
        lambda: pk.from_bytes(data),
        lambda: array + pk.encrypt([1, 2, 3]),
    ):
        with pytest.raises(fastahe.KeyMismatchError):
            attempt()


def test_the_wrong_nonces_give_no_number():
    (pk, sk), values = fastahe.generate_keys(max_bits=24), np.arange(3)
    array = nonces.bare(pk).from_bytes(
        nonces.KeptNonces().encrypt(at_once, nonces.bare(pk), values)
    )
    with pytest.raises(fastahe.RangeError):
        sk.decrypt(nonces.complete(array, nonces.firsts_of(pk.encrypt(values))))
