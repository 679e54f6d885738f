"""The schemes on the subgroups' common base, beyond the conformance suite."""

import errno
import math
import random
import secrets
import shutil
import subprocess
import sys

import gmpy2
import numpy as np
import pytest

import fastahe
from fastahe import FormatError, InsecureWarning, RangeError, UsageError
from fastahe._backends.moduli import write_numbers
from fastahe._backends.subgroup.base import key_numbers
from fastahe._backends.subgroup.bresson import safe_prime
from fastahe._backends.subgroup.forms import ClassGroup
from tests.jobs import LOGISTIC, SHORT_KEYS, backend, customers, split_job
from tests.marks import long, slow
from tests.running import run
from vfl import InputError, RunError
from vfl.run.loading import load_job

NAMES = ["cl", "bcp", "joye-libert", "dgk", "opt-paillier", "bgn"]
NUMBERS_IN_A_KEY = dict(zip(NAMES, [5, 3, 2, 4, 2, 3], strict=True), ou=2)


def keys(name, **options):
    return fastahe.generate_keys(name, **SHORT_KEYS[name] | options)


def scheme(key):
    return key._scheme.backend


def numbers_of(pk, sk, secret_count):
    """Python's integers, from the bytes of both keys."""
    key = scheme(pk)
    public = key_numbers(key.dump(), NUMBERS_IN_A_KEY[pk.backend])
    return *public, *key_numbers(key.dump_secret(sk._secret), secret_count)


def integers_of(array):
    return [int(cell) for cell in array._cells]


def decrypt_integers(sk, ciphertexts):
    cipher = scheme(sk).singles()
    array = sk.public_key.encrypt([0] * len(ciphertexts))
    array._cells[:] = cipher.load(memoryview(write_numbers(ciphertexts, cipher.cell_bytes)))
    return sk.decrypt(array).tolist()


def all_forms(group):
    """By trying every number, so it also shows what `from_number` accepts."""
    forms = map(group.from_number, range(2 ** (8 * group.element_bytes)))
    return [form for form in forms if form is not None]


@pytest.mark.parametrize(("discriminant", "size"), [(-23, 3), (-47, 5), (-71, 7), (-4027, 9)])
def test_small_class_groups_have_their_known_sizes(discriminant, size):
    group = ClassGroup(discriminant, ramified=[-discriminant])
    forms = all_forms(group)
    assert len(forms) == size
    for form in forms:
        assert {group.times(form, other) for other in forms} == set(forms)
        assert group.power(form, size) == group.times(form, group.power(form, -1)) == group.one
        assert group.from_number(group.to_number(form)) == form


@pytest.mark.full
@pytest.mark.parametrize(
    "options", [{}, {"conductor_primes": 3, "conductor_power": 2}, SHORT_KEYS["cl"]]
)
def test_composition_against_pari(options):
    if not shutil.which("gp"):
        pytest.skip("needs PARI/GP: apt install pari-gp")
    key, draw = scheme(fastahe.generate_keys("cl", **options)[0]), random.Random(0)
    group = key.group
    # Powers of f share large factors with each other, which takes the composition's other path.
    forms = [group.one, key.f, key.exponential(-1), key.exponential(7 * key.p), key.g, key.h]
    forms += [group.power(key.g, draw.getrandbits(40)) for _ in range(4)]
    forms.append(group.power(forms[-1], -1))
    exponents = [0, -1, 2, draw.getrandbits(300), -draw.getrandbits(300)]

    def written(form):
        return f"Qfb({form.a}, {form.b}, {form.c})"

    asked = [f"qfbcomp({written(x)}, {written(y)})" for x in forms for y in forms]
    asked += [f"qfbpow({written(x)}, {power})" for x in forms for power in exponents]
    ours = [group.times(x, y) for x in forms for y in forms]
    ours += [group.power(x, power) for x in forms for power in exponents]
    script = "".join(f"print({each})\n" for each in asked)
    printed = subprocess.check_output(["gp", "-q", "-f"], input=script, text=True)
    assert printed.splitlines() == [written(form) for form in ours]


@pytest.mark.parametrize(("primes", "power"), [(1, 1), (1, 2), (1, 5), (2, 2), (4, 1)])
def test_the_logarithm_in_a_class_group_undoes_every_power(primes, power):
    pk, _ = keys("cl", key_bits=180, conductor_primes=primes, conductor_power=power)
    key = scheme(fastahe.load_public_key(pk.to_bytes()))
    assert (len(set(key.primes)), (key.p * key.q).bit_length()) == (primes, 180)
    modulus, draw = key.conductor, random.Random(power)
    assert modulus == key.p**power
    assert key.exponential(modulus) == key.group.one != key.exponential(modulus // key.p)
    values = [0, 1, -1, modulus // 2, -(modulus // 2)]
    values += [draw.randrange(1, 2**14) * p**place for p in key.primes for place in range(power)]
    values += key.primes if len(key.primes) > 1 else []
    assert [key.logarithm(key.exponential(value)) for value in values] == values
    assert key.logarithm(key.g) is None


@pytest.mark.long
def test_pari_finds_no_element_of_order_4_under_several_primes():
    if not shutil.which("gp"):
        pytest.skip("needs PARI/GP: apt install pari-gp")
    options = {"key_bits": 128, "conductor_bits": 52, "conductor_primes": 3}
    key = scheme(keys("cl", max_bits=8, **options)[0])
    script = f"print(valuation(quadclassunit({-key.p * key.q}).no, 2))"
    assert subprocess.check_output(["gp", "-qf", "-s", "200M"], input=script, text=True) == "3\n"


def test_a_safe_prime_is_one():
    prime = safe_prime(160)
    assert prime >> 158 == 3
    assert gmpy2.is_prime(prime)
    assert gmpy2.is_prime(prime // 2)


# The first batch is too small for a table of noise, and the second is not.
BATCHES = [[0, -1, 977], list(range(-20, 20))]


def test_opt_paillier_against_the_papers_formulas():
    pk, sk = keys("opt-paillier")
    n, h, p, twice_v_p, q, twice_v_q = numbers_of(pk, sk, 4)
    v_p, v_q, square = twice_v_p // 2, twice_v_q // 2, n * n
    assert (p * q, math.gcd(p - 1, q - 1), (p - 1) % v_p, (q - 1) % v_q) == (n, 2, 0, 0)
    assert all(v.bit_length() == 256 and gmpy2.is_prime(v) for v in (v_p, v_q))
    order = 2 * v_p * v_q
    assert [pow(h, order // each, n) == 1 for each in (1, 2, v_p, v_q)] == [True] + [False] * 3
    for values in BATCHES:
        ours = integers_of(pk.encrypt(values) * 3)
        found = [(pow(c, order, square) - 1) // n * pow(order, -1, n) % n for c in ours]
        assert found == [3 * m % n for m in values]
    nonces = [pow(h, random.Random(m).getrandbits(512), n) for m in BATCHES[0]]
    theirs = [
        pow(1 + n, m, square) * pow(r, n, square) % square
        for m, r in zip(BATCHES[0], nonces, strict=True)
    ]
    assert decrypt_integers(sk, theirs) == BATCHES[0]
    # Paillier's own noise is outside the subgroup.
    with pytest.raises(RangeError):
        decrypt_integers(sk, [theirs[0] * pow(4, n, square) % square])


def test_opt_paillier_packs_as_paillier_does():
    def sizes(name):
        pk, _ = fastahe.generate_keys(name, key_bits=1024)
        pairs = pk.encrypt(np.ones((20, 2), int), bound=1, lanes=True)
        return [len(each.to_bytes()) for each in (pairs, pairs.compact())]

    assert sizes("opt-paillier") == sizes("paillier")


def test_bgn_against_the_papers_formulas():
    pk, sk = keys("bgn")
    n, g, h, p = numbers_of(pk, sk, 1)
    q, prime = n // p, 2 * n + 1
    assert all(gmpy2.is_prime(each) for each in (p, q, prime))
    assert [pow(g, each, prime) == 1 for each in (n, p, q)] == [True, False, False]
    assert pow(h, p, prime) == 1 != h
    for values in BATCHES:
        ours = integers_of(pk.encrypt(values) * 3)
        assert [pow(c, p, prime) for c in ours] == [pow(g, 3 * m * p, prime) for m in values]
    theirs = [
        pow(g, m, prime) * pow(h, random.Random(m).randrange(n), prime) % prime for m in BATCHES[0]
    ]
    assert decrypt_integers(sk, theirs) == BATCHES[0]


def test_bgn_refuses_a_key_whose_group_is_not_modulo_a_prime():
    n = next(n for n in range(2**256 + 1, 2**257, 2) if is_rough_with_its_double(n))
    with pytest.raises(FormatError, match="key is invalid"):
        scheme(keys("bgn")[0]).load(40, write_numbers([n, 4, 9]))


def is_rough_with_its_double(n):
    """n and 2n + 1 are composite, and have no small factor."""
    small = gmpy2.primorial(1000)
    return all(gmpy2.gcd(each, small) == 1 and not gmpy2.is_prime(each) for each in (n, 2 * n + 1))


def test_ou_against_the_papers_formulas():
    pk, sk = keys("ou")
    n, g, p = numbers_of(pk, sk, 1)

    def logarithm(c):
        return (pow(c, p - 1, p * p) - 1) // p

    over_g = pow(logarithm(g), -1, p)
    for values in BATCHES:
        ours = integers_of(pk.encrypt(values) * 3)
        assert [logarithm(c) * over_g % p for c in ours] == [3 * m % p for m in values]
    theirs = [pow(g, m + n * random.Random(m).randrange(n), n) for m in BATCHES[0]]
    assert decrypt_integers(sk, theirs) == BATCHES[0]
    for wrong in (0, p, n // p**2, n, n + 1):
        with pytest.raises(FormatError, match="out of range"):
            decrypt_integers(sk, [theirs[0], wrong])


@pytest.mark.full
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("cl", (584, 586)),
        ("bcp", [1536]),
        ("joye-libert", [384]),
        ("dgk", [384]),
        ("opt-paillier", [768]),
        *long(("bgn", [385])),
    ],
)
def test_default_keys_have_full_size_and_reach_both_ends_of_their_range(name, sizes):
    """The discriminant of `cl` holds its conductor's square, whose length varies by a bit."""
    pk, sk = fastahe.generate_keys(name)
    ends = [2 ** (pk.max_bits - 1), -(2 ** (pk.max_bits - 1))]
    assert pk.max_bits == (40 if name in ("dgk", "bgn") else 48)
    assert scheme(pk).singles().cell_bytes in sizes
    assert name != "cl" or (scheme(pk).p * scheme(pk).q).bit_length() == 1828
    assert name == "cl" or scheme(pk).n.bit_length() == 3072
    assert fastahe.load_secret_key(sk.to_bytes()).decrypt(pk.encrypt(ends)).tolist() == ends
    with pytest.raises(RangeError):
        sk.decrypt(pk.encrypt(ends[0]) + 1)


@pytest.mark.parametrize("name", NAMES)
def test_a_short_key_warns(name):
    with pytest.warns(InsecureWarning, match="weak"):
        keys(name)


@pytest.mark.parametrize(
    ("name", "order_bits"),
    [
        ("cl", 80 + 168 // 2),
        ("bcp", 2 * 256),
        ("dgk", 2 * 256),
        ("ou", 1536),
        ("opt-paillier", 1 + 2 * 256),
        ("bgn", 256),
    ],
)
def test_nonces_are_128_bits_longer_than_the_order(monkeypatch, name, order_bits):
    (pk, _), drawn, token_bytes = keys(name), [], secrets.token_bytes
    monkeypatch.setattr(
        secrets, "token_bytes", lambda size: drawn.append(size) or token_bytes(size)
    )
    pk.encrypt([0, 0, 0])
    assert len(drawn) == 3
    assert 8 * min(drawn) >= order_bits + 128


@pytest.mark.parametrize("name", ["ou", "opt-paillier", "bgn"])
def test_noise_is_the_power_to_all_of_its_nonce(monkeypatch, name):
    (pk, _), drawn, token_bytes = keys(name), [], secrets.token_bytes
    monkeypatch.setattr(
        secrets, "token_bytes", lambda size: drawn.append(token_bytes(size)) or drawn[-1]
    )
    base, modulus = scheme(pk).noise_base, scheme(pk).group.modulus
    zeros = [c for values in BATCHES for c in integers_of(pk.encrypt([0] * len(values)))]
    assert zeros == [gmpy2.powmod(base, int.from_bytes(r, "little"), modulus) for r in drawn]


def test_joye_libert_draws_its_nonces_from_all_units(monkeypatch):
    (pk, _), limits, randbelow = keys("joye-libert"), [], secrets.randbelow
    monkeypatch.setattr(
        secrets, "randbelow", lambda limit: limits.append(limit) or randbelow(limit)
    )
    pk.encrypt([0, 0, 0])
    assert limits == [scheme(pk).n] * 3


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("grow", [lambda x: x + x, lambda x: x * 0.5], ids=["doubled", "halved"])
def test_a_multiple_of_a_large_power_of_two_does_not_pass_for_zero(name, grow):
    pk, sk = keys(name, max_bits=20)

    def compute():
        x = pk.encrypt([1])
        for _ in range(600 if grow(x).frac_bits == 0 else 40):
            x = grow(x)
        return sk.decrypt(x)

    with pytest.raises(RangeError):
        compute()


@pytest.mark.parametrize("name", ["dgk", "bgn"])
def test_a_search_declares_its_range_and_finds_every_value_while_its_table_grows(name):
    with pytest.raises(UsageError, match="from 2 to 40"):
        keys(name, max_bits=41)
    pk, sk = keys(name, max_bits=26)
    values = np.concatenate(
        [np.arange(-70, 70), np.random.default_rng(0).integers(-1, 2, 25) << 25]
    )
    for array in (values, values[::-1]):
        fresh = fastahe.load_secret_key(sk.to_bytes())
        assert fresh.decrypt(pk.encrypt(array)).tolist() == array.tolist()


def test_dgk_decrypts_rightly_after_an_interruption():
    class Interrupting(dict):
        def __setitem__(self, key, exponent):
            super().__setitem__(key, exponent)
            if exponent == 40 and not interruptions:
                interruptions.append(exponent)
                raise KeyboardInterrupt

    (pk, sk), interruptions = keys("dgk"), []
    sk._secret._babies = Interrupting(sk._secret._babies)
    with pytest.raises(KeyboardInterrupt):
        sk.decrypt(pk.encrypt(2**20))
    values = [-1_000_000, 1_000_000, -77, 77]
    assert sk.decrypt(pk.encrypt(values)).tolist() == values


@pytest.mark.parametrize("name", NAMES)
def test_elements_outside_the_group_are_refused(name):
    key = scheme(keys(name)[0])
    group, cipher = key.group, key.singles()
    valid = cipher.dump(cipher.encrypt(np.array([[1]])))
    wrong = [0, 256**group.element_bytes - 1]
    if name == "cl":
        # The ambiguous form has order 2, and is no square.
        norm = key.p * key.conductor**2
        wrong.append(group.to_number(group.form(min(norm, key.q), min(norm, key.q))))
    else:
        wrong += [group.n, next(x for x in range(2, 999) if gmpy2.jacobi(x, group.n) == -1)]
    for number in wrong:
        data = valid[: -group.element_bytes] + write_numbers([number], group.element_bytes)
        with pytest.raises(FormatError, match="out of range"):
            cipher.load(memoryview(data))


@pytest.mark.parametrize("name", [*NAMES, "ou"])
def test_every_number_of_a_key_is_validated(name):
    key = scheme(keys(name)[0])
    count_of_primes = b"\1" if name == "cl" else b""
    numbers = key_numbers(key.dump().removeprefix(count_of_primes), NUMBERS_IN_A_KEY[name])
    assert key.load(40, count_of_primes + write_numbers(numbers)).dump() == key.dump()
    for place in range(len(numbers)):
        for wrong in (0, 1, key.group.to_number(key.group.one)):
            if wrong != numbers[place]:
                changed = write_numbers([*numbers[:place], wrong, *numbers[place + 1 :]])
                with pytest.raises(FormatError):
                    key.load(40, count_of_primes + changed)
    for data in (b"", key.dump()[:-1]):
        with pytest.raises(FormatError):
            key.load(40, data)


@pytest.mark.parametrize("name", [*NAMES, "ou"])
def test_a_foreign_secret_is_refused(name):
    key, (other, secret) = scheme(keys(name)[0]), keys(name)
    for data in (b"", b"\0", b"\1", b"\1\1", scheme(other).dump_secret(secret._secret)):
        with pytest.raises(FormatError, match="does not fit"):
            key.load_secret(data)


@pytest.mark.parametrize("name", ["opt-paillier", "bgn"])
def test_a_secret_that_would_not_remove_the_noise_is_refused(name):
    pk, sk = keys(name)
    if name == "bgn":
        n, _, _, p = numbers_of(pk, sk, 1)
        wrong = [[n // p], [n], [2 * p]]
    else:
        _, _, p, of_p, q, of_q = numbers_of(pk, sk, 4)
        wrong = [[p, of_q, q, of_p], [p, of_p, q, 0], [p, of_p * p, q, of_q], [p, of_p, p, of_p]]
    for numbers in wrong:
        with pytest.raises(FormatError, match="does not fit"):
            scheme(pk).load_secret(write_numbers(numbers))


def test_they_load_only_when_asked_for():
    program = "import sys, fastahe, vfl; fastahe.backends(); fastahe.generate_keys()\n"
    program += "print([name for name in sys.modules if 'subgroup' in name or 'lattice' in name])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.parametrize(
    "protocol", ["secureboost", *slow("vf2boost/hidden partitions", "stackboost")]
)
def test_they_train_trees_to_the_scores_of_elgamal(folder, protocol):
    def scores(name):
        params = {"n_estimators": 2, "max_depth": 2, "max_bin": 4}
        frame = customers(90)
        if protocol == "stackboost":
            frame = customers(130).assign(y=lambda it: 1 * (it.x2 > 0))
        done = run(split_job(frame, protocol, backend=backend(name), params=params), folder())
        assert all(done.report.get("host_trees", {}).values())
        return done.scores_file.read_bytes()

    assert len({scores(name) for name in ["elgamal", *NAMES]}) == 1


@pytest.mark.long
@pytest.mark.parametrize("name", ["opt-paillier", "bgn"])
@pytest.mark.parametrize("protocol", ["vf2boost", "secureboost/hidden partitions"])
def test_a_resumed_run_has_the_scores_of_elgamal(folder, name, protocol):
    def pull_the_plug(party, event):
        if (party, event.get("round")) == ("host1", 2):
            raise OSError(errno.EIO, "the test pulls the plug")

    params = {"n_estimators": 3, "max_depth": 2, "max_bin": 4}
    job, out = split_job(customers(90), protocol, params=params), folder()
    with pytest.raises(RunError, match="pulls the plug"):
        run(job | {"backend": backend(name)}, out, watch=pull_the_plug)
    resumed = run(job | {"backend": backend(name)}, out, resume=True)
    whole = run(job | {"backend": "elgamal"}, folder())
    assert resumed.scores_file.read_bytes() == whole.scores_file.read_bytes()


@pytest.mark.parametrize("name", [*NAMES, "ou"])
@pytest.mark.parametrize("protocol", LOGISTIC)
def test_a_job_that_needs_openings_is_refused(name, protocol):
    with pytest.raises(InputError, match=f"{protocol} needs blind opening"):
        load_job(split_job(customers(), protocol, backend=name))
