"""Floats far below the usual fractional bits, alone and among ordinary ones, against Python's."""

import pickle

import numpy as np
import pytest

from fastahe import phe

pytestmark = pytest.mark.filterwarnings("error")
PK, SK = phe.generate_paillier_keypair()


def sent(thing):
    return pickle.loads(pickle.dumps(thing))


# Each takes a way to make a number, a way to pass one on, and a tiny unit.
PROGRAMS = {
    "alone": lambda e, s, u: e(u),
    "a difference": lambda e, s, u: s(e(3 * u)) - s(e(u)),
    "a mean": lambda e, s, u: sum(s(e(u * each)) for each in (1, -2.5, 7, 0.01, 1e-9)) / 5,
    "a product of a sum": lambda e, s, u: s(s(e(u) + e(2 * u)) * 0.37) * -1.9,
    "from an encrypted zero": lambda e, s, u: e(0) + s(e(u)) + e(0.0),
    "a tiny constant": lambda e, s, u: s(e(u)) + 0.4 * u,
    "only a tiny constant": lambda e, s, u: e(0) + u,
    "scaled up": lambda e, s, u: s(e(u)) * (3 / u),
    "scaled up beside others": lambda e, s, u: s(s(e(u)) * (3 / u)) + e(1.5) - 2,
    "scaled up within a sum": lambda e, s, u: s(e(u)) * (3 / u) + s(e(1.5)) * 0.3 - 2,
    "scaled down": lambda e, s, u: s(e(1.5)) * u,
    "beside a large value": lambda e, s, u: s(e(u)) + e(2000.5),
    "in a dot product": lambda e, s, u: s(s(e(u)) + e(0.7)) * 30.1 + s(e(u) * 0.3),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("unit", [3e-3, -6e-4, 1.1e-5, 7e-6, -4e-9, 1e-17, 3e-60])
def test_a_result_is_within_a_hundredth(name, unit):
    expected = pytest.approx(PROGRAMS[name](float, float, unit), rel=0.01, abs=0)
    for passed_on in (lambda number: number, sent):
        assert SK.decrypt(passed_on(PROGRAMS[name](PK.encrypt, passed_on, unit))) == expected


def test_received_zeros_and_ordinary_terms_that_cancel_do_not_swallow_tiny_ones():
    values = [0.0, 5e-6, 2e-6, -1e-6]
    assert SK.decrypt(sent(sum(sent([PK.encrypt(each) for each in values])))) == pytest.approx(
        6e-6, rel=0.01
    )
    one, nothing = PK.encrypt(1.0), sent(PK.encrypt(0.0))
    assert SK.decrypt(one + PK.encrypt(3e-12) - sent(one)) == pytest.approx(3e-12, rel=0.01, abs=0)
    assert SK.decrypt(one * 3e-12 + nothing * 0.3) == pytest.approx(3e-12, rel=0.01, abs=0)


def test_encoded_numbers_keep_tiny_values():
    number = PK.encrypt(phe.EncodedNumber.encode(PK, -7e-8))
    assert SK.decrypt_encoded(sent(number)).decode() == pytest.approx(-7e-8, rel=0.01)


def test_the_odd_tiny_value_takes_no_range_from_ordinary_ones():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=40), random.normal(size=40) * 50
    values[:3] = 2e-4, -3e-6, 1e-30

    def total(numbers):
        return sent(sent([number + PK.encrypt(0.5) for number in numbers]) @ weights + 7.25)

    odd = total(sent([PK.encrypt(each) for each in values]))
    assert SK.decrypt(odd) == pytest.approx((values + 0.5) @ weights + 7.25, abs=0.05)
    assert odd._form.frac_bits == total([PK.encrypt(0.5)] * 40)._form.frac_bits


def test_only_tiny_results_show_as_such_and_none_with_a_chosen_precision():
    def size(number):
        return number.ciphertext().bit_length(), number.exponent

    tiny = PK.encrypt(1e-6)
    ordinary = [PK.encrypt(0.0), PK.encrypt(0.004), tiny + PK.encrypt(2.0), tiny + 5.0]
    assert {size(each) for each in ordinary} == {size(PK.encrypt(1.0))} != {size(tiny)}
    assert size(PK.encrypt(1e-6, precision=1e-9)) == size(PK.encrypt(1.0, precision=1e-9))


def test_every_export_of_a_twin_is_new():
    tiny = PK.encrypt(1e-6)
    exports = [each.ciphertext() for each in (tiny, tiny * 1, PK.encrypt(1e-6), tiny * 2, tiny * 2)]
    assert len({each % 2 ** (each.bit_length() // 2 - 64) for each in exports}) == len(exports)
