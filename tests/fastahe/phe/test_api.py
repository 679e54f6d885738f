"""The same programs on stock python-paillier and on ours."""

import copy
import json
import multiprocessing
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import phe as stock
import pytest

import fastahe
from fastahe import phe
from tests.running import ROOT, figures

RANDOM = np.random.default_rng(0)
RESIDUALS, FEATURES = RANDOM.normal(size=400), RANDOM.normal(size=(400, 2))


def over_json(module, pk, number):
    n, ciphertext, exponent = json.loads(json.dumps([pk.n, number.ciphertext(), number.exponent]))
    return module.EncryptedNumber(module.PaillierPublicKey(n), ciphertext, exponent)


def with_exponent(module, pk, number):
    rebuilt = module.EncryptedNumber(pk, number.ciphertext())
    rebuilt.exponent = number.exponent
    return rebuilt


def chain(number, factor, length):
    for _ in range(length):
        number = number * factor
    return number


def encrypted(pk, values):
    return np.array([pk.encrypt(float(value)) for value in values])


PROGRAMS = {
    "integers": lambda m, pk: (pk.encrypt(2**40) - pk.encrypt(-7)) * 3 + 1,
    "reflected": lambda m, pk: 5 - 2.5 * (1 + pk.encrypt(3.25)) / 4,
    "scales": lambda m, pk: pk.encrypt(593) + pk.encrypt(0.16405),
    "a salary": lambda m, pk: pk.encrypt(52_000.5) * 1.07,
    "tiny factors": lambda m, pk: pk.encrypt(3.7) * 1e-7 * 2e-5,
    "unscaled features": lambda m, pk: pk.encrypt(2**-12) * 30_000.5 + pk.encrypt(4.0) * 0.37,
    "an income among small features": lambda m, pk: (
        over_json(m, pk, pk.encrypt(52_000.5)) * 4.5e-5
        + pk.encrypt(35.0) * -0.02
        + pk.encrypt(1.0) * 1.1
    ),
    "the same as integers": lambda m, pk: pk.encrypt(5_200_000) * 4.5e-7 + pk.encrypt(1) * 1.1,
    "encoded with a precision": lambda m, pk: pk.encrypt(
        m.EncodedNumber.encode(pk, 0.000123456, precision=1e-9)
    ),
    "precision": lambda m, pk: pk.encrypt(1.23456e-7, precision=1e-12) * 3,
    "lower exponent": lambda m, pk: (
        over_json(m, pk, pk.encrypt(0.164).decrease_exponent_to(-40)) + 593
    ),
    "another exponent": lambda m, pk: m.EncryptedNumber(pk, pk.encrypt(48).ciphertext(), -1),
    "encoded": lambda m, pk: (
        pk.encrypt(m.EncodedNumber.encode(pk, -2.7)) * m.EncodedNumber.encode(pk, 0.3)
        + m.EncodedNumber.encode(pk, 9)
    ),
    "raw": lambda m, pk: m.EncryptedNumber(pk, pk.raw_encrypt(pk.n - 5)),
    "sum": lambda m, pk: sum(pk.encrypt(value) for value in (1.5, -2, 300.25)),
    "dot": lambda m, pk: np.dot(encrypted(pk, RESIDUALS[:9]), FEATURES[:9, 0]),
    "mean": lambda m, pk: (encrypted(pk, RESIDUALS[:9]) * 2.0).mean(),
    "with an array": lambda m, pk: (FEATURES[0] * pk.encrypt(1.5)).sum(),
    "pandas": lambda m, pk: (
        pd.Series(encrypted(pk, RESIDUALS[:9])) * pd.Series(FEATURES[:9, 1])
    ).sum(),
    "masked gradient": lambda m, pk: over_json(
        m, pk, (FEATURES.T @ encrypted(pk, RESIDUALS) * 0.01 + 0.8371)[1]
    ),
    "through two exports": lambda m, pk: over_json(
        m, pk, over_json(m, pk, pk.encrypt(1.7) * 0.25 - 0.5) * -1.31
    ),
    "pickled and copied": lambda m, pk: copy.deepcopy(
        pickle.loads(pickle.dumps([pk.encrypt(2.5) * 1.1]))
    )[0],
    "doubled forty times": lambda m, pk: np.add.reduce(
        [x := pk.encrypt(1), *(x := x + x for _ in range(40))]
    ),
    "terms that cancel": lambda m, pk: pk.encrypt(10_000.0) * 0.3001 - pk.encrypt(10_000.0) * 0.3,
    "integers that cancel": lambda m, pk: (
        over_json(m, pk, pk.encrypt(7_000_000)) * 0.300001 - pk.encrypt(7_000_000) * 0.3
    ),
    "large weights that cancel": lambda m, pk: pk.encrypt(15.0) * 3000.1 - pk.encrypt(15.0) * 3000,
    "a constant that cancels": lambda m, pk: pk.encrypt(10_000.0) * 0.3001 - 3000,
    "exported integers that cancel": lambda m, pk: (
        over_json(m, pk, pk.encrypt(600_000) * 0.5) * 0.1
        - over_json(m, pk, pk.encrypt(199_998) * 0.5) * 0.3
    ),
    "an exported difference": lambda m, pk: over_json(
        m, pk, (pk.encrypt(5000.0) - pk.encrypt(4990.0)) / 3
    ),
    "an assigned exponent": lambda m, pk: with_exponent(m, pk, pk.encrypt(1.75) * 0.3),
    "a short chain": lambda m, pk: chain(pk.encrypt(2.0), 0.37, 5),
}


@pytest.fixture(scope="module", params=["elgamal", "paillier", "twisted-elgamal", "ou"])
def keys(request):
    return phe.generate_paillier_keypair(n_length=512, backend=request.param)


@pytest.fixture(scope="module")
def expected():
    pk, sk = stock.generate_paillier_keypair(n_length=512)
    return {name: sk.decrypt(program(stock, pk)) for name, program in PROGRAMS.items()}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_give_phes_result(keys, expected, name):
    pk, sk = keys
    found = sk.decrypt(PROGRAMS[name](phe, pk))
    assert type(found) is type(expected[name])
    exact = isinstance(found, int) or pk._engine.exact
    assert found == (expected[name] if exact else pytest.approx(expected[name], rel=2e-4, abs=0))


@pytest.mark.parametrize(
    "kind",
    [
        bool,
        np.bool_,
        np.int8,
        np.uint16,
        np.int64,
        np.uint64,
        np.float16,
        np.float32,
        np.longdouble,
        np.array,
    ],
)
def test_every_kind_of_scalar_on_either_side(keys, kind):
    pk, sk = keys
    one, x = kind(1), pk.encrypt(kind(1)) * 6
    assert [
        sk.decrypt(each) for each in (x + one, one + x, x - one, one - x, x * one, one * x, x / one)
    ] == [7, 7, 5, -5, 6, 6, 6]


def test_sums_with_whole_weights_are_exact(keys):
    pk, sk = keys
    random = np.random.default_rng(0)
    for count in [*range(1, 11)] * 4:
        # Integers and sixteenths, from those that the first lookup finds to those that need tiles.
        values = [int(each) for each in random.integers(-9, 10, count) << random.integers(0, 13)]
        values = [each / 16 if random.integers(2) else each for each in values]
        weights = random.choice([1, 1, -1, 0, 2, -7], count).tolist()
        terms = [pk.encrypt(value) * weight for value, weight in zip(values, weights, strict=True)]
        assert sk.decrypt(sum(terms)) == np.dot(values, weights)
    x = pk.encrypt(3)
    twin = over_json(phe, pk, x)
    assert [sk.decrypt(each) for each in (x + twin, x - twin, x - twin + x, x - x)] == [6, 0, 3, 0]


def test_a_sum_is_found_at_the_end_of_the_range_and_not_past_it():
    key, secret = fastahe.generate_keys(max_bits=12)
    pk = phe.PaillierPublicKey(int.from_bytes(key.to_bytes(), "big"))
    sk = phe.PaillierPrivateKey._of(pk, secret)
    for sign in (1, -1):
        assert sk.decrypt(pk.encrypt(2047 * sign) + pk.encrypt(sign)) == 2048 * sign
        with pytest.raises(OverflowError, match="--backend paillier"):
            sk.decrypt(pk.encrypt(2047 * sign) + pk.encrypt(sign) * 2)


def test_pandas_takes_means_and_still_refuses_text(keys):
    pk, sk = keys
    frame = pd.DataFrame({"a": encrypted(pk, [1.5, 2, 4]), "b": encrypted(pk, [-3, 0, 9])})
    means = [frame["a"].mean(), np.mean(frame["a"]), *frame.mean(), *frame.mean(axis=1)]
    means += list(frame.groupby([0, 0, 1])["a"].mean())
    assert [sk.decrypt(each) for each in means] == pytest.approx(
        [2.5, 2.5, 2.5, 2, -0.75, 1, 6.5, 1.75, 4], rel=1e-4
    )
    with pytest.raises(TypeError):
        pd.Series(["a", "b"], dtype=object).mean()


def test_terms_that_cancel_after_an_export_are_never_wrong_in_silence():
    pk, sk = phe.generate_paillier_keypair()
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(60):
        x, w = 10 ** random.uniform(0, 4), random.uniform(0.1, 1)
        gap = 10 ** random.uniform(-5, 0)
        first, second = pk.encrypt(x) * (w + gap), pk.encrypt(x) * w
        apart = over_json(phe, pk, first) - over_json(phe, pk, second)
        for number in (over_json(phe, pk, first - second), apart):
            try:
                assert sk.decrypt(number) == pytest.approx(x * gap, rel=0.01, abs=0.02)
                outcomes.add(float)
            except OverflowError as complaint:
                outcomes.add(type(complaint))
    assert outcomes == {float, fastahe.RangeError}


def test_masks_and_integers_do_not_hide_that_terms_cancel():
    pk, sk = phe.generate_paillier_keypair()
    small = pk.encrypt(30_000.0) * 0.1 - pk.encrypt(9999.0) * 0.3
    assert sk.decrypt(small + pk.encrypt(10_000.0)) - 10_000 == pytest.approx(0.3, abs=1e-4)
    with pytest.raises(OverflowError, match="under a mask"):
        (small + 1000.0).ciphertext()
    # With room for more bits in the weights, the mask hides no error.
    wide = pk.encrypt(1.5) * 3000.1 - pk.encrypt(1.5) * 2999.9
    assert sk.decrypt(over_json(phe, pk, wide + 50.0)) - 50 == pytest.approx(0.3, abs=0.003)
    with pytest.raises(OverflowError, match="only good to"):
        sk.decrypt(over_json(phe, pk, pk.encrypt(52_000) * 0.7 - pk.encrypt(121_330) * 0.3))


def test_keyring_base64_and_wrong_keys(keys):
    pk, sk = pickle.loads(pickle.dumps(keys))
    ring = phe.PaillierPrivateKeyring([sk])
    other, _ = phe.generate_paillier_keypair(ring)
    assert [ring.decrypt(key.encrypt(4)) for key in (pk, other)] == [4, 4]
    assert phe.util.int_to_base64(pk.n) == stock.util.int_to_base64(pk.n)
    assert phe.PaillierPublicKey(phe.util.base64_to_int(stock.util.int_to_base64(pk.n))) == keys[0]
    for misuse in (lambda: sk.decrypt(other.encrypt(1)), lambda: pk.encrypt(1) + other.encrypt(1)):
        with pytest.raises(fastahe.KeyMismatchError):
            misuse()


def test_on_paillier_the_integers_are_phes_own_and_a_full_mask_fits():
    pk, sk = phe.generate_paillier_keypair(n_length=512, backend="paillier")
    theirs = stock.PaillierPrivateKey(stock.PaillierPublicKey(pk.n), sk.p, sk.q)
    masked = pk.encrypt(5) + pk.max_int // 2
    assert theirs.raw_decrypt(masked.ciphertext()) == sk.decrypt(masked) == 5 + pk.max_int // 2
    assert pk.raw_encrypt(9, 77) == theirs.public_key.raw_encrypt(9, 77)


@pytest.mark.parametrize(
    "program",
    [
        lambda pk: pk.encrypt(1e30),
        lambda pk: pk.encrypt(1) + pk.n // 4,
        lambda pk: chain(pk.encrypt(1.5), 123.4, 7),
        lambda pk: chain(pk.encrypt(1.5), 123.4, 400),
        lambda pk: pk.encrypt(1e9) * 1234.567,
    ],
)
@pytest.mark.full
def test_what_does_not_fit_names_the_cures(program):
    pk, sk = phe.generate_paillier_keypair()
    with pytest.raises(OverflowError, match=r"fractional bits.*--backend paillier"):
        sk.decrypt(program(pk))


def test_paillier_internals_explain_themselves():
    pk, sk = phe.generate_paillier_keypair()
    for owner, name in ((pk, "nsquare"), (sk, "p"), (sk, "q")):
        with pytest.raises(AttributeError, match="--backend paillier"):
            getattr(owner, name)
    with pytest.raises(fastahe.FormatError, match="opaque"):
        phe.EncryptedNumber(pk, pk.encrypt(1).ciphertext() * pk.encrypt(2).ciphertext())


def test_an_export_holds_no_weights_and_repeats_no_randomness(keys):
    pk, _ = keys
    x = pk.encrypt(1)
    exports = [
        each.ciphertext(be_secure=False)
        for each in (x, x * 1, x * 1, x + 0, x * 0, x - x, copy.copy(x))
    ]
    assert len(set(exports)) == len(exports)
    long = sum(x * weight for weight in range(987_000, 987_200))
    assert len(pickle.dumps(long)) < len(pickle.dumps(x)) + 8


def encrypt_and_export(pk):
    return [pk.encrypt(7).ciphertext() for _ in range(3)]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forks_share_no_encryption_of_zero():
    pk, sk = phe.generate_paillier_keypair()
    encrypt_and_export(pk)
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        exports = [each for part in pool.map(encrypt_and_export, [pk] * 2, 1) for each in part]
    exports += encrypt_and_export(pk)
    assert (len(set(exports)), {sk.raw_decrypt(each) for each in exports}) == (9, {7})


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_new_encryption_leaves_as_it_is_only_once_and_from_its_own_process():
    pk, _ = phe.generate_paillier_keypair()
    x, queue = pk.encrypt(7), multiprocessing.get_context("fork").SimpleQueue()
    child = multiprocessing.get_context("fork").Process(target=lambda: queue.put(x.ciphertext()))
    child.start()
    child.join()
    assert len({queue.get(), copy.copy(x).ciphertext(), x.ciphertext()}) == 3


def test_a_new_key_in_each_of_a_hundred_rounds():
    pairs = (phe.generate_paillier_keypair() for _ in range(100))
    assert [sk.decrypt(pk.encrypt(number) / 2) for number, (pk, sk) in enumerate(pairs)] == [
        number / 2 for number in range(100)
    ]


def test_the_runner_redirects_every_form_of_import_also_in_children(tmp_path):
    (tmp_path / "script.py").write_text("""
import subprocess, sys
import phe, phe.paillier, phe.util as util
from phe import encoding, EncryptedNumber
from phe.paillier import generate_paillier_keypair
pk, sk = generate_paillier_keypair()
rounded = sk.decrypt(pk.encrypt(0.3))
print(__name__, sys.argv[1:], util.__name__, rounded, "twisted" in repr(pk), flush=True)
sys.exit(subprocess.call([sys.executable, "-c", "import phe; print(phe.__name__); exit(3)"]))
""")
    command = [
        sys.executable,
        "-m",
        "fastahe",
        "run",
        "--backend",
        "twisted-elgamal",
        "--frac-bits",
        "4",
        "script.py",
        "--backend",
        "x",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (
        3,
        "__main__ ['--backend', 'x'] fastahe.phe.util 0.3125 True\nfastahe.phe\n",
    )


@pytest.mark.parametrize(
    "name", ["federated_averaging", "vertical_regression", "encrypted_scoring"]
)
@pytest.mark.full
def test_the_examples_agree_with_stock_phe_on_a_short_key(name):
    path = ROOT / "examples" / "phe" / f"{name}.py"
    short = f"""
import phe, runpy
phe.generate_paillier_keypair.__defaults__ = (None, 512)
runpy.run_path({str(path)!r})
"""
    ours, theirs = (
        figures(*command, "2") for command in (["-m", "fastahe", "run", path], ["-c", short])
    )
    assert ours == pytest.approx(theirs, rel=5e-4)
