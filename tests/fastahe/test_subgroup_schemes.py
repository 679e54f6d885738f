"""`cl`, `bcp`, `joye-libert` and `dgk`, beyond the conformance suite."""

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
from fastahe._backends.subgroup.base import key_numbers, write_numbers
from fastahe._backends.subgroup.bresson import safe_prime
from fastahe._backends.subgroup.forms import ClassGroup
from tests.jobs import SHORT_KEYS, backend, customers, split_job
from tests.marks import slow
from tests.running import run
from vfl import InputError
from vfl.run.loading import load_job

NAMES = ["cl", "bcp", "joye-libert", "dgk"]
NUMBERS_IN_A_KEY = {"cl": 5, "bcp": 3, "joye-libert": 2, "dgk": 4}


def keys(name, **options):
    return fastahe.generate_keys(name, **SHORT_KEYS[name] | options)


def scheme(key):
    return key._scheme.backend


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


@pytest.mark.full
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "sizes"), [("cl", (584, 586)), ("bcp", [1536]), ("joye-libert", [384]), ("dgk", [384])]
)
def test_default_keys_have_full_size_and_reach_both_ends_of_their_range(name, sizes):
    """The discriminant of `cl` holds its conductor's square, whose length varies by a bit."""
    pk, sk = fastahe.generate_keys(name)
    ends = [2 ** (pk.max_bits - 1), -(2 ** (pk.max_bits - 1))]
    assert pk.max_bits == (40 if name == "dgk" else 48)
    assert scheme(pk).singles().cell_bytes in sizes
    assert name != "cl" or (scheme(pk).p * scheme(pk).q).bit_length() == 1828
    assert fastahe.load_secret_key(sk.to_bytes()).decrypt(pk.encrypt(ends)).tolist() == ends
    with pytest.raises(RangeError):
        sk.decrypt(pk.encrypt(ends[0]) + 1)


@pytest.mark.parametrize("name", NAMES)
def test_a_short_key_warns(name):
    with pytest.warns(InsecureWarning, match="weak"):
        keys(name)


@pytest.mark.parametrize(
    ("name", "order_bits"), [("cl", 80 + 168 // 2), ("bcp", 2 * 256), ("dgk", 2 * 256)]
)
def test_nonces_are_128_bits_longer_than_the_order(monkeypatch, name, order_bits):
    (pk, _), drawn, token_bytes = keys(name), [], secrets.token_bytes
    monkeypatch.setattr(
        secrets, "token_bytes", lambda size: drawn.append(size) or token_bytes(size)
    )
    pk.encrypt([0, 0, 0])
    assert len(drawn) == 3
    assert 8 * min(drawn) >= order_bits + 128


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


def test_dgk_declares_its_range_and_finds_every_value_while_its_table_grows():
    with pytest.raises(UsageError, match="from 2 to 40"):
        keys("dgk", max_bits=41)
    pk, sk = keys("dgk", max_bits=26)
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
        wrong += [key.n, next(x for x in range(2, 999) if gmpy2.jacobi(x, key.n) == -1)]
    for number in wrong:
        data = valid[: -group.element_bytes] + write_numbers([number], group.element_bytes)
        with pytest.raises(FormatError, match="out of range"):
            cipher.load(memoryview(data))


@pytest.mark.parametrize("name", NAMES)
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


@pytest.mark.parametrize("name", NAMES)
def test_a_foreign_secret_is_refused(name):
    key, (other, secret) = scheme(keys(name)[0]), keys(name)
    for data in (b"", b"\0", b"\1", b"\1\1", scheme(other).dump_secret(secret._secret)):
        with pytest.raises(FormatError, match="does not fit"):
            key.load_secret(data)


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


@pytest.mark.parametrize("name", NAMES)
def test_a_job_that_needs_openings_is_refused(name):
    with pytest.raises(InputError, match="vflwc needs blind opening"):
        load_job(split_job(customers(), "vflwc", backend=name))
