"""The native backend against libsecp256k1 and Python's integers, on each kernel."""

import multiprocessing
import os
import signal
import subprocess
import sys
import zlib

import coincurve
import numpy as np
import pytest

import fastahe
from fastahe._backends.curve import points as curve
from fastahe._backends.curve.textbook_elgamal import ORDER
from fastahe._native import Secret

pytestmark = pytest.mark.usefixtures("kernel")
P = 2**256 - 2**32 - 977


def reseal(data):
    return data[:-4] + zlib.crc32(data[:-4]).to_bytes(4, "little")


def with_oracle(**options):
    pk, sk = fastahe.generate_keys("elgamal", **options)
    return pk, sk, fastahe.load_secret_key(sk.to_bytes(), backend="elgamal-bsgs")


def test_a_value_takes_66_bytes_and_a_pair_99():
    pk, _ = fastahe.generate_keys()

    def size(rows, lanes):
        return len(pk.encrypt(np.ones((rows, 2), int), bound=1, lanes=lanes).to_bytes())

    assert (size(2, False) - size(1, False), size(2, True) - size(1, True)) == (2 * 66, 99)


@pytest.mark.parametrize("lanes", [False, True])
def test_libsecp256k1_reads_our_ciphertexts_and_we_read_its(lanes):
    pk, sk, oracle = with_oracle()
    values = np.arange(-20, 20).reshape(-1, 2)
    ours, theirs = (key.encrypt(values, bound=20, lanes=lanes) for key in (pk, oracle.public_key))
    assert np.array_equal(oracle.decrypt(oracle.public_key.from_bytes(ours.to_bytes())), values)
    assert np.array_equal(sk.decrypt(pk.from_bytes(theirs.to_bytes())), values)
    request, blinding = ours.blind()
    assert np.array_equal(blinding.unblind(oracle.open(request)), values)


def test_arithmetic_gives_the_very_points_of_libsecp256k1():
    pk, _, oracle = with_oracle()
    random = np.random.default_rng(0)
    data = pk.encrypt(np.arange(40)).to_bytes()
    weights, bins = random.integers(-(2**40), 2**40, (3, 40)), random.integers(0, 5, (40, 2))
    for compute in (
        lambda x: x + x[::-1],
        lambda x: (x + x) - x[[0] * 40],
        lambda x: (x - x) + x * 0 + 5,
        lambda x: x * weights[0],
        lambda x: weights @ x[np.arange(40) % 3],
        lambda x: x.bucket_sum(bins, 6),
    ):
        results = [compute(key.from_bytes(data)) for key in (pk, oracle.public_key)]
        ours, theirs = (each._cipher.dump(each._cells.ravel()) for each in results)
        assert ours == theirs


def test_points_with_extreme_limbs():
    """Their x is just above 0, just below p, or all ones up to a limb's edge."""
    near = [
        centre + step
        for centre in (0, P - 40, 2**52, 2**104, 2**208, 2**255, 2**64)
        for step in range(-20, 40)
    ]
    xs = [x for x in near if 0 < x < P and pow(x**3 + 7, (P - 1) // 2, P) == 1]
    encoded = [bytes([2 + x % 2]) + x.to_bytes(32, "big") for x in xs]
    points, keys = (
        curve.decompress(b"".join(encoded)),
        [coincurve.PublicKey(each) for each in encoded],
    )
    sums = [
        coincurve.PublicKey.combine_keys(pair).format()
        for pair in zip(keys, keys[::-1], strict=True)
    ]
    assert curve.compress(curve.add(points, points[::-1])) == b"".join(sums)
    scalar = (ORDER // 7).to_bytes(32, "big")
    assert curve.compress(curve.multiply(Secret(scalar), points)) == b"".join(
        key.multiply(scalar).format() for key in keys
    )


@pytest.mark.parametrize("bits", [2, 9, 16])
def test_small_values_and_the_neighbours_of_every_giant_step(bits):
    pk, sk = fastahe.generate_keys(table_bits=bits)
    halves = np.arange(-600, 601) * 2 ** (bits - 1)
    values = np.concatenate([np.arange(-600, 601), *(halves + step for step in (-1, 0, 1))])
    for bound in (None, int(np.abs(values).max())):
        assert np.array_equal(sk.decrypt(pk.encrypt(values, bound=bound)), values)


def test_the_full_range_and_one_past_it():
    pk, sk = fastahe.generate_keys(max_bits=40)
    edge = pk.encrypt([2**39, -(2**39), 2**39 - 1])
    assert sk.decrypt(edge).tolist() == [2**39, -(2**39), 2**39 - 1]
    with pytest.raises(fastahe.RangeError, match="max_bits=40"):
        sk.decrypt((edge + 1)[np.zeros(5000, int)])


def test_the_identity_is_valid_on_the_wire_and_a_point_off_the_curve_is_not():
    pk, sk = fastahe.generate_keys()
    data = pk.encrypt([7]).to_bytes()
    assert sk.decrypt(pk.from_bytes(reseal(data[:-70] + bytes(70)))).tolist() == [0]
    for x in (5, P + 1):
        with pytest.raises(fastahe.FormatError, match="not on the curve"):
            pk.from_bytes(reseal(data[:-36] + x.to_bytes(32, "big") + bytes(4)))


def test_threads_change_no_result(monkeypatch):
    pk, _ = fastahe.generate_keys()
    x, random = pk.encrypt(np.arange(5000)), np.random.default_rng(0)
    weights, bins, found = (
        random.integers(-99, 99, (7, 5000)),
        random.integers(0, 300, (5000, 5)),
        set(),
    )
    for threads in "1", "3":
        monkeypatch.setenv("FASTAHE_THREADS", threads)
        found.add(
            b"".join(
                each._cells.tobytes()
                for each in (weights @ x, x.bucket_sum(bins, 300), x + x[::-1])
            )
        )
    assert len(found) == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_has_working_threads_and_no_fresh_ciphertext_of_its_parent(monkeypatch):
    monkeypatch.setenv("FASTAHE_THREADS", "2")
    pk, sk = fastahe.generate_keys()
    x = pk.encrypt(np.arange(3000))
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe()
    child = context.Process(target=lambda: sender.send_bytes(x.to_bytes()), daemon=True)
    child.start()
    assert receiver.poll(60)
    theirs = receiver.recv_bytes()
    child.join()
    assert theirs != x.to_bytes()
    assert np.array_equal(sk.decrypt(pk.from_bytes(theirs)), np.arange(3000))


def test_ctrl_c_ends_a_search_that_would_take_years():
    script = """
import fastahe, signal
pk, sk = fastahe.generate_keys(max_bits=64, table_bits=8)
x = pk.encrypt(2**62)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.3)
sk.decrypt(x)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60, env=os.environ
    )
    assert (done.returncode, done.stderr.splitlines()[-1]) == (-signal.SIGINT, "KeyboardInterrupt")
