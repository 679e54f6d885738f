"""One party's own work on a million rows. Its peer is a stand-in that takes no time."""

import contextlib
import time
from collections import deque

import numpy as np
import pytest

import fastahe
from vfl.engine.choice import choose_engine
from vfl.job.loading import load_job
from vfl.launch.staging import stage
from vfl.logistic.learner import Learner, gradient_bound
from vfl.party import encrypted, keys
from vfl.party.context import Party
from vfl.party.inputs import Reader
from vfl.party.outcome import Split
from vfl.transport.link import Switchboard
from vfl.transport.meter import Meter
from vfl.trees import secureboost
from vfl.trees.candidates import ONE, Sample, TreeColumns
from vfl.trees.host import _Tree
from vfl.trees.hosts import ROOT, Hosts

pytestmark = pytest.mark.long
ROWS = 1_000_000


class Mirror:
    """Hands back what it is sent, and answers openings."""

    name = "guest"

    def __init__(self, secret):
        self.secret, self.waiting, self.has_message = secret, deque(), False

    def send_bytes(self, name, kind, payload):
        self.waiting.append(self.secret.open(payload) if name == "opening" else payload)

    def send(self, name, content):
        self.waiting.append(content)

    def receive(self, *_):
        return self.waiting.popleft()

    send_bits, receive_bits, receive_bytes = send, receive, receive

    def malformed(self, name):
        return AssertionError(name)


def logistic_round(party, rows, key):
    """A HeteroLR host's: scores, encryption, loading, the product and its logarithms."""
    learner, bound = Learner(party, rows, 1.0), gradient_bound(ROWS, 2 * 64 * 256)
    keys.prepare(party, key, decryptions=50 * 30, bound=bound)
    [x], peer = learner.matrix.batches, party.guest

    def work():
        scores = x.scores(np.full(50, 0.1))
        encrypted.send_encrypted(party, [peer], "scores", key, scores)
        d = encrypted.EncryptedRows.receive_sum(party, [peer], "scores", key, ROWS)
        return keys.open_blindly(party, x.encrypted_product(d), bound, peer)

    return work


def tree(party, rows, key):
    """The guest's encryption and decryption, and a host's sums for the root and a level below."""
    split = Split(rows, rows.take(np.arange(0)))
    columns, peer = TreeColumns(party, split), party.guest
    keys.prepare(party, key, decryptions=10**6, bound=ROWS * ONE // 4)
    sample = Sample(columns.table, np.ones(ROWS, bool), 0)
    pairs = np.random.default_rng(0).integers(0, ONE // 4, (ROWS, 2))
    party.wait_for_any = lambda _: peer

    def work():
        hosts = Hosts(party, [peer], peer.secret, sample)
        hosts.begin(secureboost.SCHEDULE, pairs)
        host = _Tree(party, secureboost.SCHEDULE, split, columns.all, [])
        held, node = host._build_root(key), np.flatnonzero(columns.all.split(10)[1])
        host._send(
            ROOT + 1, columns.all.left_sums(sample.histograms(columns.all, held, node)), len(node)
        )
        hosts._owed[peer] += 1
        return np.sort([hosts.receive().left_sums for _ in range(2)], axis=1)

    return work


@pytest.mark.parametrize(
    ("protocol", "setup"), [("hetero_lr", logistic_round), ("secureboost", tree)]
)
def test_workers_against_one_and_against_the_local_engine(tmp_path, ratios, protocol, setup):
    dataset = {"name": "synthetic", "rows": ROWS, "features": 100}
    job = stage(load_job({"protocol": protocol, "dataset": dataset}), tmp_path, training=True)
    key, secret = fastahe.generate_keys()
    with contextlib.ExitStack() as stack:
        works = []
        for engine in ({}, *({"name": "dask", "workers": count} for count in (1, 2))):
            own = job.model_copy(update={"engine": type(job.engine)(**engine)})
            party = Party(own, "host1", {}, Switchboard(), lambda _: None, Meter())
            party.peers["guest"] = Mirror(secret)
            party.engine = stack.enter_context(contextlib.closing(choose_engine(own, "host1")))
            party.engine.start(party.emit)
            works.append(
                setup(
                    party, Reader(own, "host1", party.emit, party.engine).for_training().data, key
                )
            )
        seconds, results = np.empty((3, 3)), []
        for place in np.ndindex(seconds.shape):
            started = time.perf_counter()
            results.append(works[place[1]]())
            seconds[place] = time.perf_counter() - started
    assert all(np.array_equal(result, results[0]) for result in results)
    local, one, two = seconds.min(axis=0)
    ratios(f"{protocol}, two workers against one", one / two, 1.6, note=seconds.round(1).tolist())
    ratios(f"{protocol}, one worker against the local engine", local / one, 0.8)
