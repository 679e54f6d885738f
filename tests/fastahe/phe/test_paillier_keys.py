"""What programs do with python-paillier's own keys, errors and pickles."""

import pickle
import subprocess
import sys

import gmpy2
import phe as stock
import pytest

import fastahe
from fastahe import phe


@pytest.mark.parametrize(("bits", "primes"), [(2, {2, 3}), (3, {5, 7}), (4, {11, 13})])
def test_every_small_prime_is_drawn(bits, primes):
    assert {phe.util.getprimeover(bits) for _ in range(100)} == primes


def test_a_large_prime_has_its_length_and_none_has_one_bit():
    prime = phe.util.getprimeover(300)
    assert (prime.bit_length(), gmpy2.is_prime(prime)) == (300, True)
    with pytest.raises(ValueError, match="fewer than 2 bits"):
        phe.util.getprimeover(1)


@pytest.mark.parametrize("backend", ["elgamal", "paillier"])
@pytest.mark.parametrize(
    "program",
    [
        lambda m, pk: pk.encrypt(pk.max_int + 1),
        lambda m, pk: pk.encrypt(-pk.n),
        lambda m, pk: pk.encrypt(1) + pk.n,
        lambda m, pk: pk.encrypt(1) * pk.n,
        lambda m, pk: m.EncodedNumber.encode(pk, pk.max_int + 1),
    ],
)
def test_a_value_that_is_too_large_is_both_kinds_of_error(backend, program):
    with pytest.raises(ValueError, match="within"):
        program(stock, stock.generate_paillier_keypair(n_length=256)[0])
    with pytest.raises(ValueError, match="--backend paillier") as caught:
        program(phe, phe.generate_paillier_keypair(n_length=256, backend=backend)[0])
    assert isinstance(caught.value, OverflowError)


def test_the_private_keys_documented_numbers_are_phes():
    _, theirs = stock.generate_paillier_keypair(n_length=512)
    ours = phe.PaillierPrivateKey(phe.PaillierPublicKey(theirs.public_key.n), theirs.q, theirs.p)
    _, opaque = phe.generate_paillier_keypair()
    for name in ("psquare", "qsquare", "p_inverse", "hp", "hq"):
        assert getattr(ours, name) == getattr(theirs, name)
        with pytest.raises(AttributeError, match="--backend paillier"):
            getattr(opaque, name)


@pytest.mark.parametrize("r", [1, 2, 74384])
def test_a_given_obfuscator_acts_as_in_phe(r):
    theirs, secret = stock.generate_paillier_keypair(n_length=256)
    ours = phe.PaillierPublicKey(theirs.n)
    for plain in (0, 11, theirs.n // 2, theirs.n - 3):
        assert ours.raw_encrypt(plain, r) == theirs.raw_encrypt(plain, r)
    assert len({ours.raw_encrypt(11, 0), ours.raw_encrypt(11, 0), ours.raw_encrypt(11, 1)}) == 3
    bare = theirs.encrypt(-2.5, r_value=r).ciphertext(be_secure=False)
    for number in (ours.encrypt(-2.5, r_value=r), phe.EncryptedNumber(ours, bare)):
        assert number.ciphertext(be_secure=False) == bare
        assert bare != number.ciphertext() == number.ciphertext(be_secure=False)
        assert secret.raw_decrypt(number.ciphertext()) == secret.raw_decrypt(bare)
    obfuscated = ours.encrypt(-2.5, r_value=r)
    obfuscated.obfuscate()
    assert obfuscated.ciphertext(be_secure=False) != bare


def test_a_textbooks_key_works_with_a_warning():
    with pytest.warns(fastahe.InsecureWarning):
        pk = phe.PaillierPublicKey(126869)
    sk, theirs = phe.PaillierPrivateKey(pk, 293, 433), stock.PaillierPublicKey(126869)
    assert pk.raw_encrypt(10100, 74384) == theirs.raw_encrypt(10100, 74384)
    assert [sk.raw_decrypt(theirs.raw_encrypt(each)) for each in (0, 1, 126868)] == [0, 1, 126868]
    assert {sk.decrypt(pk.encrypt(-7) * 3 + 100) for _ in range(500)} == {79}
    pk, sk = pickle.loads(pickle.dumps((pk, sk)))
    assert sk.decrypt(pickle.loads(pickle.dumps(pk.encrypt(5) + 1))) == 6
    for bits in (16, 64, 255):
        pk, sk = phe.generate_paillier_keypair(n_length=bits, backend="paillier")
        assert (pk.n.bit_length(), sk.decrypt(pk.encrypt(3) * 4)) == (bits, 12)
    with pytest.raises(fastahe.FormatError, match="two different odd primes"):
        phe.PaillierPublicKey(293**2)


def test_stock_pickles_load_as_paillier_ones_on_any_backend(tmp_path):
    ring = stock.PaillierPrivateKeyring()
    pk, sk = stock.generate_paillier_keypair(ring, n_length=512)
    stored = pk, sk, ring, pk.encrypt(0.1) * 3, stock.EncodedNumber.encode(pk, -2.5)
    (tmp_path / "stored").write_bytes(pickle.dumps(stored))
    (tmp_path / "script.py").write_text("""
import pickle
pk, sk, ring, number, encoded = pickle.load(open("stored", "rb"))
total = number + encoded + pk.encrypt(1)
print(type(total).__module__, sk.decrypt(number), ring.decrypt(total), total.ciphertext(), sk.p)
""")
    printed = subprocess.check_output(
        [sys.executable, "-m", "fastahe", "run", "script.py"], cwd=tmp_path, text=True
    )
    module, number, total, ciphertext, p = printed.split()
    expected = stored[3] + stored[4] + pk.encrypt(1)
    assert module.startswith("fastahe.")
    assert (float(number), float(total)) == (sk.decrypt(stored[3]), sk.decrypt(expected))
    assert (sk.raw_decrypt(int(ciphertext)), int(p)) == (
        sk.raw_decrypt(expected.ciphertext()),
        sk.p,
    )
