"""Paillier's masks and noise, as the holder of the primes sees them."""

import secrets

import gmpy2
import numpy as np
import pytest

import fastahe
from fastahe import raw_paillier
from tests.privacy.wire import pieces

KEY_BYTES = 64
COUNT = 64


@pytest.fixture(params=["paillier", "phe"])
def secret(request):
    return fastahe.generate_keys(request.param, key_bits=8 * KEY_BYTES)[1]


@pytest.fixture
def zeros(secret):
    """Ciphertexts without noise, from a key that has encrypted enough to build its noise table."""
    return secret.public_key.encrypt(np.arange(COUNT)) * 0


def last_integers(data, size):
    """Those that stand before the checksum."""
    return [int.from_bytes(each, "big") for each in pieces(data[-4 - COUNT * size : -4], size)]


def nonces(secret, data):
    """The r of each ciphertext (1 + m·n)·rⁿ."""
    p, q = raw_paillier.primes(secret)
    root = pow(p * q, -1, (p - 1) * (q - 1))
    return [pow(each, root, p * q) for each in last_integers(data, 2 * KEY_BYTES)]


def require_uniform(numbers, n):
    """Uniform numbers below n fail this with a chance of about 2⁻⁶⁰."""
    assert len(set(numbers)) == len(numbers)
    assert {2 * number // n for number in numbers} == {0, 1}
    assert {gmpy2.jacobi(number, n) for number in numbers} == {1, -1}


def test_the_key_holder_opens_only_uniform_masks(secret, zeros):
    replies = [secret.open(zeros.blind()[0]) for _ in range(2)]
    seen = [number for reply in replies for number in last_integers(reply, KEY_BYTES)]
    require_uniform(seen, raw_paillier.modulus(secret.public_key))


def test_an_opening_has_uniform_noise(secret, zeros):
    """The key holder can compute r, and old noise would show it the weights of a product."""
    require_uniform(nonces(secret, zeros.blind()[0]), raw_paillier.modulus(secret.public_key))


def test_an_export_has_uniform_noise(secret, zeros):
    require_uniform(nonces(secret, zeros.to_bytes()), raw_paillier.modulus(secret.public_key))


def test_table_noise_has_exponents_128_bits_longer_than_the_key(monkeypatch):
    key, _ = fastahe.generate_keys("paillier", key_bits=8 * KEY_BYTES)
    drawn, token_bytes = [], secrets.token_bytes

    def watched(size):
        drawn.append(size)
        return token_bytes(size)

    monkeypatch.setattr(secrets, "token_bytes", watched)
    key.encrypt(np.arange(COUNT))
    assert sum(drawn) >= COUNT * (KEY_BYTES + 16)
