"""What the conformance suite does not see: parameters, noise, limits and refusals."""

import io
import math
import os
import pickle
import subprocess
import sys
import zlib

import numpy as np
import pytest
from fastahe_openfhe import bgv, ckks, gates

import fastahe
import fastahe.phe
from fastahe import FormatError, RangeError, UsageError, workers

# Of the modulus, by the Homomorphic Encryption Standard, for a ternary secret and 128 bits.
MOST_BITS = {4096: 109, 8192: 218}


def resealed(body):
    return body + zlib.crc32(body).to_bytes(4, "little")


def first_coefficient(secret, export, primes, degree):
    """Of b + a·s, as the key's holder can work it out: the mean of the polynomial's values."""

    def polynomials(data, count):
        size = 8 * count * len(primes) * degree
        words = np.frombuffer(data[-4 - size : -4], "<u8")
        return words.astype(object).reshape(count, len(primes), degree)

    [s], (b, a), modulus = (
        polynomials(secret.to_bytes(), 1),
        polynomials(export, 2),
        math.prod(primes),
    )
    total = sum(
        own * pow(degree * (modulus // prime), -1, prime) * (modulus // prime)
        for own, prime in zip((b + a * s).sum(axis=1), primes, strict=True)
    )
    return (total + modulus // 2) % modulus - modulus // 2


def noise_of(secret, export, value):
    seen = first_coefficient(secret, export, bgv.Bgv.ring().primes, bgv.DEGREE)
    noise, rest = divmod(seen - value, bgv.PLAINTEXT_MODULUS)
    assert rest == 0
    return noise


@pytest.mark.parametrize(("kind", "degree"), [(bgv.Bgv, bgv.DEGREE), (ckks.Ckks, ckks.DEGREE)])
def test_the_rings_have_128_bits_of_security(kind, degree):
    context = kind.ring().context
    modulus = context.GetElementParams().GetModulus()
    assert (context.GetRingDimension(), math.prod(kind.ring().primes)) == (degree, modulus)
    assert modulus.bit_length() <= MOST_BITS[degree]


@pytest.mark.parametrize("kind", [gates.Tfhe, gates.Fhew])
def test_the_gates_have_the_sizes_of_openfhes_128_bit_sets(kind):
    context = kind._new_context(is_toy=False)
    assert (context.Getn(), context.Getq(), context.GetN()) == (554, 2048, 1024)


def test_a_sum_takes_as_many_gates_as_the_refusal_says(monkeypatch):
    public, _ = fastahe.generate_keys("tfhe", toy=True)
    kind, calls = type(public._scheme.backend.context), []
    gate = kind.EvalBinGate
    monkeypatch.setattr(kind, "EvalBinGate", lambda *given: calls.append(1) or gate(*given))
    public.encrypt([5]) + public.encrypt([7])
    assert f"takes {len(calls)} bootstrapped gates" in gates.Tfhe.why_no_training


def test_openfhe_loads_only_when_asked_for():
    program = "import sys, fastahe, vfl; assert 'bgv' in fastahe.backends()\n"
    program += "fastahe.generate_keys(); print([name for name in sys.modules if 'openfhe' in name])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_the_flood_covers_the_noise_that_may_be_exported():
    cipher, modulus = bgv.BgvCipher, math.prod(bgv.Bgv.ring().primes)
    # Two results differ by up to twice that noise, in each coefficient.
    assert 2 * cipher.exportable_noise * bgv.DEGREE << 40 <= bgv.FLOOD
    assert cipher.exported_noise < cipher.most_noise
    assert (cipher.most_noise + 1) * bgv.PLAINTEXT_MODULUS < modulus // 4


@pytest.mark.parametrize("backend", ["bgv", "ckks"])
def test_an_export_renews_the_polynomial_that_no_flood_touches(backend):
    public, _ = fastahe.generate_keys(backend)
    sent = public.encrypt([1]).to_bytes()
    row = public.from_bytes(sent)
    assert len({data[-36:-4] for data in (sent, row.to_bytes(), row.to_bytes())}) == 3


@pytest.mark.parametrize("is_flooded", [True, False])
def test_only_the_flood_hides_which_row_went_into_a_sum(monkeypatch, is_flooded):
    if not is_flooded:
        monkeypatch.setattr(bgv, "_flood", lambda: bgv.Bgv.ring().zero)
    public, secret = fastahe.generate_keys("bgv")
    rows = [public.encrypt([0], bound=1).to_bytes() for _ in range(40)]
    known = [noise_of(secret, row, 0) for row in rows]
    sums = [(public.from_bytes(row) * 2**20).sum().to_bytes() for row in rows]
    seen = [noise_of(secret, each, 0) for each in sums]
    assert max(map(abs, known)) <= bgv.BgvCipher.fresh_noise
    assert ([round(noise / 2**20) for noise in seen] == known) != is_flooded
    if is_flooded:
        # Each bit of the flood is set in some sums and clear in others.
        assert all({noise >> bit & 1 for noise in seen} == {0, 1} for bit in range(120))


def test_a_row_that_is_merely_picked_or_packed_is_flooded_too():
    public, secret = fastahe.generate_keys("bgv")
    rows = public.from_bytes(public.encrypt([[3, 4], [5, 6]], bound=9, lanes=True).to_bytes())
    for result in (rows[:1], rows.compact()):
        assert abs(noise_of(secret, result.to_bytes(), 3)) > 2**90


def test_packing_fills_one_ciphertext_and_goes_on_in_the_next():
    public, secret = fastahe.generate_keys("bgv")
    values = np.array([[1, -2], [3, 4], [-5, 6]])
    picks = np.arange(bgv.DEGREE // 2 + 2) % 3
    data = public.encrypt(values, bound=6, lanes=True)[picks].compact().to_bytes()
    assert round(len(data) / len(public.encrypt(0).to_bytes())) == 2
    assert np.array_equal(secret.decrypt(public.from_bytes(data)), values[picks])


@pytest.mark.parametrize("backend", ["bgv", "ckks"])
def test_noise_is_refused_before_it_shows_or_spoils_a_value(backend):
    public, secret = fastahe.generate_keys(backend)
    noisy, exports = public.encrypt([0]), 0
    with pytest.raises(RangeError, match="decrypt it exactly"):  # noqa: PT012
        for _ in range(200):
            assert secret.decrypt(noisy + 7).tolist() == [7]
            noisy = noisy * 2
    with pytest.raises(RangeError, match="too much noise to be sent"):
        noisy.to_bytes()
    noisy = public.encrypt([0])
    with pytest.raises(RangeError, match="too much noise to be sent"):  # noqa: PT012
        while True:
            received, exports = public.from_bytes((noisy + 7).to_bytes(7)), exports + 1
            assert secret.decrypt(received + received).tolist() == [14]
            noisy = noisy * 2
    assert exports == {"bgv": 47, "ckks": 28}[backend]
    with pytest.raises(RangeError, match="not sent on"):
        received.to_bytes()


@pytest.mark.parametrize("backend", ["bgv", "ckks"])
def test_the_ends_of_the_range_are_exact(backend):
    public, secret = fastahe.generate_keys(backend)
    limit = 2 ** (public.max_bits - 1)
    values = np.array([limit, -limit, limit - 1, 1 - limit, 0, 1])
    found = secret.decrypt(public.from_bytes(public.encrypt(values).to_bytes()))
    assert (found.dtype, found.tolist()) == (np.int64, values.tolist())
    with pytest.raises(RangeError, match="needs a bound"):
        (public.encrypt(values) * 3).to_bytes()


@pytest.mark.parametrize("backend", ["bgv", "ckks"])
def test_a_step_is_exact_up_to_the_worst_case_limit(backend):
    public, secret = fastahe.generate_keys(backend)
    cipher, limit = public._scheme.backend.singles(), public._scheme.backend.worst_case_limit
    values = np.random.default_rng(0).integers(-limit, limit, (40, 1))
    values[:2, 0] = limit, -limit
    for cells in (cipher.embed(values), cipher.rerandomize(cipher.encrypt(values))):
        assert np.array_equal(cipher.decrypt(secret._secret, cells, None), values)
    with pytest.raises(RangeError, match="By its bounds"):
        public.encrypt([1]) + limit


def test_ckks_returns_none_of_its_noise():
    public, secret = fastahe.generate_keys("ckks")
    export = public.encrypt([0.75], frac_bits=4, bound=1).to_bytes()
    seen = first_coefficient(secret, export, ckks.Ckks.ring().primes, ckks.DEGREE)
    assert abs(seen - (12 << ckks.SCALE_BITS)) <= ckks.CkksCipher.fresh_noise
    assert secret.decrypt(public.from_bytes(export) * 2**20).tolist() == [0.75 * 2**20]


def test_bounds_survive_the_way_to_a_worker():
    public, secret = fastahe.generate_keys("bgv")
    workers.Pickler(buffer := io.BytesIO()).dump(public.encrypt([5], bound=5) * 2**20)
    arrived = pickle.loads(buffer.getvalue())
    assert secret.decrypt(public.from_bytes(arrived.to_bytes())).tolist() == [5 * 2**20]
    with pytest.raises(RangeError, match="By its bounds"):
        arrived * 2**10


@pytest.mark.parametrize(("backend", "options"), [("bgv", {}), ("ckks", {}), ("tfhe", {"toy": 1})])
def test_invalid_bytes_with_a_valid_checksum_are_refused(backend, options):
    (public, secret), (_, other) = (fastahe.generate_keys(backend, **options) for _ in range(2))
    with pytest.raises(FormatError, match="residue is too large"):
        public.from_bytes(resealed(public.encrypt([1]).to_bytes()[:-12] + b"\xff" * 8))
    public_part = len(public.to_bytes()) - 4
    with pytest.raises(FormatError, match="does not fit"):
        fastahe.load_secret_key(
            resealed(secret.to_bytes()[:public_part] + other.to_bytes()[public_part:-4])
        )


@pytest.mark.parametrize("backend", ["bgv", "ckks"])
def test_a_key_that_is_far_from_uniform_is_refused(backend):
    public, _ = fastahe.generate_keys(backend)
    body, ring = public.to_bytes()[:-4], public._scheme.backend.ring()
    assert fastahe.load_public_key(resealed(body)) == public
    for size in (ring.public_form.size, ring.secret_form.size // len(ring.primes)):
        with pytest.raises(FormatError, match="far from uniform"):
            fastahe.load_public_key(resealed(body[:-size] + bytes(size)))
    with pytest.raises(FormatError, match="length is wrong"):
        public._scheme.backend.load(public.max_bits, body[:80])


def test_a_ciphertext_must_say_whether_it_is_fresh():
    public, _ = fastahe.generate_keys("bgv")
    body = bytearray(public.encrypt([1]).to_bytes()[:-4])
    body[-public._scheme.backend.singles().cell_bytes] = 2
    with pytest.raises(FormatError, match="neither fresh nor a result"):
        public.from_bytes(resealed(bytes(body)))


def test_a_key_of_gates_that_is_cut_or_claims_128_bits_for_a_toy_is_refused():
    data = fastahe.generate_keys("tfhe", toy=True)[0]._scheme.backend.dump()
    for wrong in (b"", data[: len(data) // 2], b"\0" + data[1:], b"\2" + data[1:]):
        with pytest.raises(FormatError, match="cannot read the key"):
            gates.Tfhe.load(8, wrong)


@pytest.mark.parametrize("makes_keys", [False, True])
@pytest.mark.parametrize(("backend", "options"), [("bgv", {}), ("tfhe", {"toy": True})])
def test_a_forked_process_may_not_draw_random_numbers(backend, options, makes_keys):
    public, _ = fastahe.generate_keys(backend, **options)
    if (child := os.fork()) == 0:
        try:
            fastahe.generate_keys(backend, **options) if makes_keys else public.encrypt([1])
        except UsageError as error:
            os._exit(0 if "spawn" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("backend", ["tfhe", "fhew"])
def test_a_toy_key_warns_also_when_it_is_loaded(backend):
    with pytest.warns(fastahe.InsecureWarning, match="toy"):
        public, _ = fastahe.generate_keys(backend, toy=True)
    with pytest.warns(fastahe.InsecureWarning, match="toy"):
        fastahe.load_public_key(public.to_bytes())


@pytest.mark.parametrize(("backend", "reason"), [("ckks", "noise"), ("tfhe", "Boolean gates")])
def test_the_drop_ins_give_the_reason(backend, reason):
    with pytest.raises(UsageError, match=reason):
        fastahe.phe.generate_paillier_keypair(backend=backend)
