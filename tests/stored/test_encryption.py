"""Keys, ciphertexts, pickles and tables that a release has stored open in every later one."""

import pickle
import shutil

import pytest

import fastahe
from fastahe import phe
from tests.stored.jobs import FORMAT1, FORMAT2, SAMPLES, name_of

LAYOUTS = ("singles", "lanes", "tight", "wide")
# Both releases write the same bytes for these.
FIRST = ("elgamal", "elgamal-bsgs", "ou", "paillier", "phe", "plain", "twisted-elgamal")
LATER = ("cl", "bcp", "joye-libert", "dgk")
LATEST = [SAMPLES / "format3" / name for name in ("opt-paillier", "bgn")]
MATRICES = [FORMAT1 / f"{name}.{layout}" for name in FIRST for layout in LAYOUTS]
MATRICES += [FORMAT2 / f"{name}.{layout}" for name in LATER for layout in LAYOUTS[1:]]
VECTORS = [FORMAT2 / f"{name}.singles" for name in ("bfv", *LATER)]
MATRICES += [path.with_suffix(f".{layout}") for path in LATEST for layout in LAYOUTS[1:]]
VECTORS += [path.with_suffix(".singles") for path in LATEST]
DIVIDED, PRODUCT = FORMAT2 / "elgamal.divided", FORMAT2 / "bfv.product"
OBJECTS, ARRAY = FORMAT1 / "objects.pickle", FORMAT2 / "array.pickle"
ENCODED = [FORMAT2 / "encoded-by-format1.pickle", FORMAT2 / "encoded.pickle"]
PHE = {name: FORMAT2 / f"phe-{name}.pickle" for name in ("elgamal", "paillier")}
STATE_DICT, FATE = FORMAT2 / "state-dict.pickle", FORMAT2 / "fate.pickle"
TABLE = FORMAT2 / "tables" / "secp256k1-v1-8.table"
KEYS = [path.with_suffix(kind) for path in MATRICES + VECTORS for kind in (".public", ".secret")]
OPENED = [*MATRICES, *VECTORS, *KEYS, *ENCODED, *PHE.values()]
OPENED += [DIVIDED, PRODUCT, OBJECTS, ARRAY, STATE_DICT, FATE, TABLE]


def keys_of(path):
    public = fastahe.load_public_key(path.with_suffix(".public").read_bytes())
    return public, fastahe.load_secret_key(path.with_suffix(".secret").read_bytes())


def unpickled(path):
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize("path", MATRICES, ids=name_of)
def test_keys_and_ciphertexts(path):
    pk, sk = keys_of(path)
    assert sk.decrypt(pk.from_bytes(path.read_bytes())).tolist() == [[0.25, -1.5], [2, 0]]


@pytest.mark.parametrize("path", VECTORS, ids=name_of)
def test_a_stored_vector_adds_to_a_new_one(path):
    """The secret key's file holds the public key too."""
    pk, sk = keys_of(path)
    stored = sk.public_key.from_bytes(path.read_bytes())
    assert sk.decrypt(stored).tolist() == [0.25, -1.5, 2, 0]
    assert sk.decrypt(stored + pk.encrypt([1, 1, 1, 1])).tolist() == [1.25, -0.5, 3, 1]


@pytest.mark.parametrize("path", [FORMAT1 / "ou", FORMAT2 / "dgk", *LATEST], ids=name_of)
def test_a_stored_key_writes_the_bytes_that_it_came_from(path):
    for key, kind in zip(keys_of(path), (".public", ".secret"), strict=True):
        assert key.to_bytes() == path.with_suffix(kind).read_bytes()


def test_a_divided_ciphertext():
    pk, sk = keys_of(FORMAT1 / "elgamal")
    assert sk.decrypt(pk.from_bytes(DIVIDED.read_bytes())).tolist() == [1 / 3, -0.5]


def test_a_product_on_whole_vectors():
    pk, sk = keys_of(PRODUCT)
    assert sk.decrypt(pk.from_bytes(PRODUCT.read_bytes())).tolist() == [7]


def test_pickles_and_the_integers_of_python_pailliers_api():
    stored = unpickled(OBJECTS)
    assert stored["secret"].decrypt(stored["array"]).tolist() == [0.25, -1.5]
    n, ciphertext, exponent = stored["integers"]
    rebuilt = phe.EncryptedNumber(phe.PaillierPublicKey(n), ciphertext, exponent)
    assert [stored["private"].decrypt(each) for each in (stored["number"], rebuilt)] == [593.25] * 2


@pytest.mark.parametrize("backend", PHE)
def test_every_object_of_python_pailliers_api(backend):
    stored = unpickled(PHE[backend])
    n, ciphertext, exponent = stored["integers"]
    rebuilt = phe.EncryptedNumber(phe.PaillierPublicKey(n), ciphertext, exponent)
    assert [stored["private"].decrypt(each) for each in (stored["number"], rebuilt)] == [593.25] * 2
    total = stored["number"] + stored["public"].encrypt(1) + stored["encoded"]
    assert stored["keyring"].decrypt(total) == 595


@pytest.mark.parametrize("path", ENCODED, ids=name_of)
def test_pickles_of_arrays_and_of_encoded_numbers(path):
    """The first of these names the module in which release 0.1.0 had `Encoded`."""
    secret, array = unpickled(ARRAY)
    assert secret.decrypt(unpickled(path) @ array) == 0.5 * 3 - 2 * 4


def test_a_cached_table_is_used_and_not_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTAHE_CACHE", str(tmp_path))
    copy = shutil.copy(TABLE, tmp_path / TABLE.name)
    before = copy.stat().st_ino
    pk, sk = fastahe.generate_keys(table_bits=8)
    assert sk.decrypt(pk.encrypt([-700, 9000])).tolist() == [-700, 9000]
    assert (list(tmp_path.iterdir()), copy.stat().st_ino) == ([copy], before)


@pytest.mark.full
@pytest.mark.xdist_group("torch")
def test_an_encrypted_state_dict():
    pytest.importorskip("torch")
    from vfl.nn import decrypt_state_dict, sum_state_dicts

    secret, state = unpickled(STATE_DICT)
    total = decrypt_state_dict(secret, sum_state_dicts([state, state]))
    found = {name: tensor.tolist() for name, tensor in total.items()}
    assert found == {"weight": [[0.5, -3]], "steps": 14}


@pytest.mark.full
@pytest.mark.xdist_group("torch")
def test_the_keys_and_vectors_of_fate():
    torch = pytest.importorskip("torch")
    stored = unpickled(FATE)
    coder, decrypt = stored["coder"], stored["secret"].decrypt_to_encoded
    vectors = [stored["vector"], stored["public"].encrypt_encoded(stored["plaintext"])]
    for vector in vectors:
        assert coder.decode_vec(decrypt(vector), torch.float64).tolist() == [0.25, -1.5]
    assert coder.decode_vec(decrypt(stored["zeros"]), torch.float64).tolist() == [0, 0]
    assert coder.unpack_floats(decrypt(stored["pairs"]), 60, 2, 52, 2).tolist() == [0.25, -1.5]
