import numpy as np
import pytest
from phe import paillier

import fastahe
from fastahe import raw_paillier


def test_keys_and_ciphertexts_go_to_phe_and_back():
    pk, sk = fastahe.generate_keys("paillier", key_bits=512)
    public = paillier.PaillierPublicKey(raw_paillier.modulus(pk))
    secret = paillier.PaillierPrivateKey(public, *raw_paillier.primes(sk))
    # Enough values for the noise table.
    ours = raw_paillier.to_integers(pk.encrypt(np.arange(-20, 20)) * 3)
    assert [secret.decrypt(paillier.EncryptedNumber(public, each)) for each in ours] == list(
        range(-60, 60, 3)
    )

    public, secret = paillier.generate_paillier_keypair(n_length=512)
    theirs = raw_paillier.from_integers(
        raw_paillier.public_key(public.n), [public.encrypt(each).ciphertext() for each in (-7, 9)]
    )
    assert raw_paillier.secret_key(secret.p, secret.q).decrypt(theirs + 1).tolist() == [-6, 10]


@pytest.mark.parametrize("backend", ["paillier", "phe"])
def test_invalid_residues_and_keys_are_refused(backend):
    pk, sk = fastahe.generate_keys(backend, key_bits=512)
    n, (p, _) = raw_paillier.modulus(pk), raw_paillier.primes(sk)
    for bad in (0, p, n, n * n + 1, -1):
        with pytest.raises(fastahe.FormatError):
            raw_paillier.from_integers(pk, [1, bad])
    for bad in (n + 1, p, p * p, 15):
        with pytest.raises(fastahe.FormatError):
            raw_paillier.public_key(bad)


def test_the_default_key_has_3072_bits_and_a_short_one_warns():
    assert raw_paillier.modulus(fastahe.generate_keys("paillier")[0]).bit_length() == 3072
    with pytest.warns(fastahe.InsecureWarning):
        fastahe.generate_keys("paillier", key_bits=1024)


def test_lanes_and_compaction_save_bytes_on_paillier_and_not_on_phe():
    def sizes(backend):
        pairs = fastahe.generate_keys(backend, key_bits=1024)[0].encrypt(
            np.ones((20, 2), int), bound=1, lanes=True
        )
        return [len(each.to_bytes()) // 256 for each in (pairs, pairs.compact())]

    assert (sizes("paillier"), sizes("phe")) == ([20, 2], [40, 40])


def test_rerandomising_leaves_the_subgroup_of_the_table_noise():
    """Table noise has the Jacobi symbol 1, and a uniform rⁿ has either."""
    import gmpy2

    pk, _ = fastahe.generate_keys("paillier", key_bits=512)
    x, n = pk.encrypt(np.zeros(64, int)), raw_paillier.modulus(pk)
    assert {gmpy2.jacobi(cell, n) for cell in x._cells} == {1}
    assert {gmpy2.jacobi(cell, n) for cell in raw_paillier.to_integers(x)} == {1, -1}
