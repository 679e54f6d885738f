"""What the holder of a BFV key can see of a product, worked out on Python's integers."""

import math
import struct

import numpy as np
import pytest

import fastahe
from fastahe import nonces
from fastahe._native import Lattice
from tests.privacy.wire import pieces

DEGREE, (T, Q1, Q2) = Lattice.DEGREE, Lattice.PRIMES
SIZE, ROWS, COLUMNS = Lattice.COEFFICIENT_BYTES, 50, 48
# A party's secret: no weight at all, or the largest.
MATRICES = {"zeros": np.zeros((COLUMNS, ROWS), int), "large": np.full((COLUMNS, ROWS), 2**30)}


@pytest.fixture(scope="module")
def secret():
    return fastahe.generate_keys("bfv")[1]


def coefficients(data):
    """Rows of three residues."""
    numbers = [int.from_bytes(each, "little") for each in pieces(data, SIZE)]
    return np.array([(x % 2**64, (x >> 64) % 2**52, x >> 116) for x in numbers], object)


def centred(number, modulus):
    return (number + modulus // 2) % modulus - modulus // 2


def first_phase(secret, a, b):
    """The constant coefficient of b + a·s."""
    s = secret._secret.native.digits().astype(object)
    return b + s[0] * a[0] - s[:0:-1] @ a[1:]


def noise(secret, a, b):
    _, low, high = first_phase(secret, a, b)
    return centred(low + (high - low) * pow(Q1, -1, Q2) * Q1, Q1 * Q2)


def results(data):
    """For each exported value: the bound that it tells for its noise, its a and its b."""
    size = 13 + (DEGREE + 1) * SIZE
    for cell in pieces(data[-4 - COLUMNS * size : -4], size):
        numbers = coefficients(cell[13:])
        yield cell[:13], numbers[:-1], numbers[-1]


def product(x, matrix):
    return fastahe.encode(MATRICES[matrix], bound=int(MATRICES[matrix].max())) @ x


@pytest.fixture(scope="module")
def x(secret):
    """Zeros, so that both products have the same plaintext."""
    return secret.public_key.encrypt(np.zeros(ROWS, int), bound=1)


@pytest.fixture(scope="module")
def exports(x):
    return {matrix: product(x, matrix).to_bytes() for matrix in MATRICES}


def require_uniform(numbers, low, high):
    """48 uniform numbers fail this with a chance of about 2⁻⁴²."""
    assert len(set(numbers)) == len(numbers)
    assert {2 * (number - low) // (high - low) for number in numbers} == {0, 1}
    assert max(numbers) - min(numbers) > (high - low) // 2


def test_the_noise_of_an_export_does_not_depend_on_the_matrix(secret, x, exports):
    for matrix, data in exports.items():
        require_uniform([noise(secret, a, b) for _, a, b in results(data)], -(2**97), 2**97)
        cell = product(x, matrix)._cells[0]
        before = noise(secret, cell.firsts.astype(object), cell.seconds[0].astype(object))
        assert (before == 0) == (matrix == "zeros")
        assert abs(before) <= cell.weighted_noise <= 2 ** (97 - 40)


def test_nothing_else_in_an_export_depends_on_the_matrix(exports):
    """Of b, only the coefficient of the result travels, and a is new and uniform."""
    front = len(exports["zeros"]) - 4 - COLUMNS * (13 + (DEGREE + 1) * SIZE)
    assert front < 64
    assert len({(len(data), data[:front]) for data in exports.values()}) == 1
    seen = [each for data in exports.values() for each in results(data)]
    assert len({told for told, _, _ in seen}) == 1
    for index, prime in enumerate(Lattice.PRIMES):
        for some in (seen[:COLUMNS], seen[COLUMNS:]):
            require_uniform([a[5, index] for _, a, _ in some], 0, prime)


def test_a_single_factor_is_flooded_too(secret, x):
    numbers = coefficients((x * 0).to_bytes()[-4 - (DEGREE + ROWS) * SIZE : -4])
    assert abs(noise(secret, numbers[:DEGREE], numbers[DEGREE])) > 2**50


def test_an_opening_shows_only_a_uniform_mask_and_a_flood(secret, x):
    request, _ = product(x, "zeros").blind()
    masks = struct.unpack(f"<{COLUMNS}Q", secret.open(request)[-4 - 8 * COLUMNS : -4])
    require_uniform(masks, 0, T)
    size, noises = (DEGREE + 1) * 10, []
    for cell in pieces(request[-4 - COLUMNS * size : -4], size):
        numbers = np.array([int.from_bytes(each, "little") for each in pieces(cell, 10)], object)
        fraction = centred(first_phase(secret, numbers[:-1], numbers[-1]) * T, 2**80)
        noises.append(fraction * Q1 * Q2 >> 80)
    # Switching the modulus alone leaves about 2⁸⁹.
    assert max(map(abs, noises)) > 2**95


def test_a_fresh_encryption_has_the_noise_of_its_nonce_and_of_its_key(secret):
    """Their variance is 10.5·(2·N·⅔ + 1). Without e₁ or e, it would be half of that."""
    fresh = [secret.public_key.encrypt(0)._cells.item() for _ in range(400)]
    noises = [
        noise(secret, each.firsts.astype(object), each.seconds[0].astype(object)) for each in fresh
    ]
    assert 0.8 < np.std(np.array(noises, float)) / math.sqrt(10.5 * DEGREE * 4 / 3) < 1.2


def test_kept_nonces_repeat_only_under_another_key():
    kept, zeros = nonces.KeptNonces(), np.zeros(4, int)

    def send(key):
        data = kept.encrypt(lambda task, *given: task(*given), key, zeros, 1)
        return key.from_bytes(data)

    (first, _), (second, secret) = fastahe.generate_keys("bfv"), fastahe.generate_keys("bfv")
    whole, again = send(first), send(first)
    assert not np.any(whole._cells[0].firsts == again._cells[0].firsts)
    bare, bare_again = send(nonces.bare(second)), send(nonces.bare(second))
    assert not np.any(bare._cells[0].seconds == bare_again._cells[0].seconds)
    completed = nonces.complete(bare.sum(), nonces.firsts_of(whole.sum()))
    assert secret.decrypt(completed + 5) == 5


def test_a_kept_nonce_has_a_new_error_under_each_key():
    """P and −P would otherwise give P·u + e₂ and −P·u + e₂, whose sum is even."""
    key = fastahe.generate_keys("bfv")[0]._scheme.backend
    negated = np.array(-coefficients(key.dump()) % np.array(Lattice.PRIMES, object), np.uint64)
    sent = []
    for each in (key, key.load(48, Lattice.to_bytes(negated))):
        cipher = each._vectors()
        [cell] = cipher.add_kept_noise(cipher.embed(np.zeros((100, 1), int)), bytes(32), 0)
        sent.append(cell.seconds[:, 1].astype(object))
    errors = centred(sent[0] + sent[1], Q1)
    assert max(abs(errors)) <= 42
    assert set(errors % 2) == {0, 1}
