import json
import operator
import time
from functools import partial, reduce

import numpy as np
import phe
import pytest

import fastahe
import fastahe.phe
from fastahe import _native, curve
from fastahe._core import settings
from tests.running import start
from tests.speed.goals import goal_for
from vfl.bench.searches import seconds_each, spread_values

pytestmark = pytest.mark.long


def best_seconds(calls, repeats):
    """They take turns, so that a busy spell hits all alike."""
    seconds = np.empty((repeats, len(calls)))
    for place in np.ndindex(seconds.shape):
        started = time.perf_counter()
        calls[place[1]]()
        seconds[place] = time.perf_counter() - started
    return seconds.min(axis=0)


def test_primitives_against_their_peers(ratios):
    result = json.loads(start("bench", "--json", "--seconds", 1).communicate()[0])
    print(json.dumps(times := result["microseconds"]))
    for name, found in list(result["elgamal_against_fastest_peer"].items())[:-1]:
        ratios(
            f"{name}, against the fastest peer",
            found["ratio"],
            goal_for("against the fastest peer"),
        )
    peers = {
        "encrypt": "sf-heu OU 2048",
        "add": "sf-heu ElGamal",
        "matrix term": "sf-heu ElGamal",
        "histogram": "sf-heu ElGamal",
        "skewed histogram": "sf-heu ElGamal",
        "decrypt": "sf-heu OU 2048",
        "serialise and load": "sf-heu ElGamal",
    }
    for name, peer in peers.items():
        ratios(name, times[peer][name] / times["elgamal"][name])
    for name, theirs in times["fate-utils 3072"].items():
        ratios(f"paillier, {name}", theirs / times["paillier 3072"][name])


@pytest.mark.parametrize(("bits", "table_bits", "count"), [(40, 24, 100), (48, 28, 16)])
def test_one_search_against_one_phe_decryption(ratios, bits, table_bits, count):
    public, private = phe.generate_paillier_keypair(n_length=3072)
    secret, number = fastahe.generate_keys(table_bits=table_bits)[1], public.encrypt(5)
    values = spread_values(bits, count)
    ours = min(seconds_each(secret, values) for _ in range(8))
    [theirs] = best_seconds([lambda: [private.decrypt(number) for _ in range(20)]], 8) / 20
    note = f"{ours * 1000:.2f} ms against {theirs * 1000:.1f} ms"
    ratios(f"{bits} bits", theirs / ours, note=note)


@pytest.mark.parametrize("values", [[5], [3.14], [-0.5], [5, 7, -2], [3.14, -0.5, 2]], ids=str)
def test_one_small_value_against_phe_with_a_short_key(ratios, values):
    def twenty_decryptions(module):
        public, private = module.generate_paillier_keypair(n_length=1024)
        number = reduce(operator.add, map(public.encrypt, values))
        assert private.decrypt(number) == pytest.approx(sum(values), abs=1e-4)
        return lambda: [private.decrypt(number) for _ in range(20)]

    assert phe.util.HAVE_GMP
    # A large table that another benchmark has left would spare the giant steps.
    curve.forget_tables()
    ours, theirs = best_seconds([twenty_decryptions(each) for each in (fastahe.phe, phe)], 100) / 20
    note = f"{ours * 1e6:.0f} µs against {theirs * 1e6:.0f} µs"
    goal = goal_for("one small value against phe")
    ratios(f"decrypting {' + '.join(map(str, values))}", theirs / ours, goal, note=note)


def test_two_threads_against_one(ratios, monkeypatch):
    random, n = np.random.default_rng(0), 1 << 16
    pk, sk = fastahe.generate_keys(table_bits=24)
    far_key, far_secret = fastahe.generate_keys(table_bits=28)
    values, bins = random.integers(-(2**31), 2**31, n), random.integers(0, 32, (n, 16), np.uint8)
    x, pairs = pk.encrypt(values), pk.encrypt(bins[:, :2], bound=32, lanes=True)
    weights, data = fastahe.encode(random.integers(-2048, 2048, (16, n)), bound=4096), x.to_bytes()
    operations = {
        "encrypt": partial(pk.encrypt, values),
        "add": partial(x.__add__, x[::-1] + 0),
        "multiply": partial(x.__mul__, weights[0]),
        "matrix product": partial(x.__rmatmul__, weights),
        "histogram": partial(pairs.bucket_sum, bins, 32),
        "decrypt": partial(sk.decrypt, x[:10_000]),
        "export": x.to_bytes,
        "load": partial(pk.from_bytes, data),
        "a 48-bit search": partial(far_secret.decrypt, far_key.encrypt(2**46 + 12345)),
        "the table of 24 bits": lambda: _native.Table.build(settings.runtime(), 24),
    }
    for name, operation in operations.items():

        def on(threads, operation=operation):
            monkeypatch.setenv("FASTAHE_THREADS", threads)
            operation()

        one, two = best_seconds([partial(on, "1"), partial(on, "2")], 40 if name[0] == "a" else 10)
        note = f"{one:.3f} s against {two:.3f} s"
        ratios(f"two threads, {name}", one / two, goal_for("two threads"), note=note)
    ratios("the table on one thread, against the 44 s of XELIS's solver", 44 / one)
    curve.forget_tables()
