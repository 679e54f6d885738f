"""Floats far below the usual fractional bits, alone and among ordinary ones, against Python's."""

import pickle

import numpy as np
import pytest

from fastahe import phe
from fastahe.phe._exports import _SCALES

pytestmark = pytest.mark.filterwarnings("error")
UNITS = [3e-3, -6e-4, 1.1e-5, 7e-6, -4e-9, 1e-17, 3e-60]


@pytest.fixture(params=["elgamal"])
def keys(request):
    """Those of a program that has ordinary floats too."""
    pk, sk = phe.generate_paillier_keypair(backend=request.param)
    pk.encrypt(2.5)
    return pk, sk


def sent(thing):
    return pickle.loads(pickle.dumps(thing))


def near(expected):
    return pytest.approx(expected, rel=0.01, abs=0)


# Each takes a way to make a number, and a tiny unit.
PROGRAMS = {
    "alone": lambda e, u: e(u),
    "a difference": lambda e, u: e(3 * u) - e(u),
    "a mean": lambda e, u: sum(e(u * each) for each in (1, -2.5, 0.7, 0.01, 1e-9)) / 5,
    "a product of a sum": lambda e, u: (e(u) + e(u / 2)) * 0.37 * -1.9,
    "from an encrypted zero": lambda e, u: e(0) + e(u) + e(0.0),
    "a tiny constant": lambda e, u: e(u) + 0.4 * u,
    "only a tiny constant": lambda e, u: e(0) + u,
    "scaled up beside others": lambda e, u: e(u) * min(2**30, 3 // abs(u)) + e(1.5) - 2,
    "scaled down": lambda e, u: e(1.5) * u,
    "beside a large value": lambda e, u: e(u) + e(2000.5),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_result_is_within_a_hundredth_here_sent_and_from_received_terms(keys, name):
    (pk, sk), program = keys, PROGRAMS[name]
    for unit in UNITS:
        here = program(pk.encrypt, unit)
        there = program(lambda value: sent(pk.encrypt(value)), unit)
        found = [sk.decrypt(each) for each in (here, sent(sent(here) * 1), there)]
        assert found == near([program(float, unit)] * 3), unit


@pytest.mark.parametrize("keys", ["twisted-elgamal", "ou"], indirect=True)
def test_other_backends_encodings_and_exponents_keep_tiny_values(keys):
    pk, sk = keys
    number = pk.encrypt(phe.EncodedNumber.encode(pk, -7e-8))
    assert sk.decrypt_encoded(sent(number)).decode() == near(-7e-8)
    assert sk.decrypt(phe.EncryptedNumber(pk, pk.encrypt(3e-9).ciphertext(), -3)) == near(48e-9)


def test_ordinary_terms_that_cancel_and_masks_do_not_swallow_tiny_ones(keys):
    pk, sk = keys
    one, nothing = pk.encrypt(1.0), sent(pk.encrypt(0.0))
    assert sk.decrypt(one + pk.encrypt(3e-12) - sent(one)) == near(3e-12)
    assert sk.decrypt(one * 3e-12 + nothing * 0.3) == near(3e-12)
    assert sk.decrypt(sent(pk.encrypt(4e-7)) + 7.5) - 7.5 == near(4e-7)


def test_floats_that_are_all_tiny_decrypt_and_leave_only_with_the_cure():
    pk, sk = phe.generate_paillier_keypair()
    values = [6e-6, 3e-5, -4e-9]
    numbers = [pk.encrypt(each) for each in values]
    assert [sk.decrypt(each) for each in numbers] == near(values)
    for number in (numbers[0], sum(numbers) * 0.3, numbers[1] + 7.5):
        with pytest.raises(ValueError, match=r"precision=.*--frac-bits"):
            sent(number)
    received = sent([pk.encrypt(each, precision=1e-12) for each in values])
    assert sk.decrypt(sent(sum(received) / 3)) == near(np.mean(values))


def test_the_odd_tiny_value_passes_through_a_third_party():
    pk, sk = phe.generate_paillier_keypair()
    random = np.random.default_rng(0)
    values, weights = random.normal(size=40), random.normal(size=40) * 50
    values[:3] = 2e-4, -3e-6, 1e-30
    total = sent(sent([pk.encrypt(each) for each in values]) @ weights + 7.25)
    assert sk.decrypt(total) == pytest.approx(values @ weights + 7.25, abs=0.05)


def in_the_clear(number):
    length = number.ciphertext().bit_length()
    return length, number.exponent, number.ciphertext() % 256**_SCALES.size


@pytest.mark.parametrize(
    "program",
    [
        lambda x, y: x,
        lambda x, y: x * 0.3,
        lambda x, y: x * 3000.1 - y * 3000.1,
        lambda x, y: x * 900.7 + y * 0.01 + 50.5,
        lambda x, y: sent(x) + y,
    ],
)
def test_nothing_in_the_clear_tells_floats_under_16_apart(keys, program):
    pk, _ = keys
    values = [0.0, 15.0, -0.3, *UNITS]
    results = [program(pk.encrypt(x), pk.encrypt(y)) for x in values for y in (x, 1.5)]
    assert len({in_the_clear(each) for each in results}) == 1


def test_the_keys_holder_cannot_tell_a_tiny_term_from_the_others_or_from_a_mask(keys):
    pk, sk = keys
    tiny = pk.encrypt(3e-9)
    for number in (tiny + sent(pk.encrypt(0.5)), tiny + pk.encrypt(0.5), tiny + 0.5):
        assert pk._engine._integers(sk._secret, sent(number)._form.note) == [0]


def test_every_export_of_a_note_is_new(keys):
    pk, _ = keys
    tiny = pk.encrypt(1e-6)
    received = sent(tiny)
    numbers = [tiny, tiny * 1, received * 1, pk.encrypt(0.5), pk.encrypt(0.5)]
    notes = {pk._engine._cipher.dump(sent(each)._form.note) for each in numbers}
    assert len(notes) == len(numbers)
