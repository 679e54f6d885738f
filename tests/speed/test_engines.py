"""One party's own work on a million rows. Its peer is a stand-in that takes no time."""

import contextlib
import time
from collections import deque

import numpy as np
import pytest

import fastahe
from tests.jobs import partitions
from tests.speed.goals import goal_for
from vfl.data.rows import Split
from vfl.engine.choice import choose_engine
from vfl.events import Log
from vfl.exposure.trees import SidesAtGuest
from vfl.launch.staging import stage
from vfl.linear import hetero_lr
from vfl.linear.features import ROUNDED, gradient_bound
from vfl.linear.side import HostSide
from vfl.role import encrypted, keys
from vfl.role.context import Party
from vfl.role.round_keys import RoundKey
from vfl.run.loading import load_job
from vfl.run.reading import read_for_training
from vfl.transport.link import Switchboard
from vfl.transport.meter import Meter
from vfl.trees import messages, secureboost
from vfl.trees.host import HostState, TreeWork
from vfl.trees.packing import candidate_pieces
from vfl.trees.sampling import Sample, TreeColumns
from vfl.trees.shown import Shown
from vfl.trees.splits import SCALE

pytestmark = pytest.mark.long
ROWS = 1_000_000


class Mirror:
    """Hands back what it is sent, and answers openings."""

    name = role = "guest"

    def __init__(self, secret):
        self.secret, self.waiting, self.has_message = secret, deque(), False

    def send(self, message, content):
        self.waiting.append(self.secret.open(content) if message.name == "opening" else content)

    def receive(self, *_):
        return self.waiting.popleft()

    def malformed(self, message):
        return AssertionError(message.name)


def logistic_round(party, split, key):
    """A HeteroLR host's: scores, encryption, loading, the product and its logarithms."""
    side = HostSide(party, split, ROUNDED, None, 1.0, 0.0)
    bound = side.prepare_openings(gradient_bound(ROWS, 2 * 64 * 256))
    keys.prepare(party, key.public, decryptions=50 * 30, bound=bound)
    [(_, x)], peer, engine = side.batches, party.guest, party.engine

    def work():
        scores = x.scores(np.full(50, 0.1))
        encrypted.send_encrypted([peer], hetero_lr.SCORES, key, scores, None)
        d = encrypted.receive_encrypted([peer], hetero_lr.SCORES, key, ROWS)
        return hetero_lr.OPENINGS.request_opening(peer, side.encrypted_product(x, d), bound, engine)

    return work


def tree(party, split, key):
    """The guest's encryption and decryption, and a host's sums for the root and a level below."""
    columns, peer, engine = TreeColumns(party, split), party.guest, party.engine
    keys.prepare(party, key.public, decryptions=10**6, bound=ROWS * SCALE // 4)
    sample = Sample(columns.table, np.ones(ROWS, bool), 0)
    pairs = np.random.default_rng(0).integers(0, SCALE // 4, (ROWS, 2))

    def receive_sums():
        pieces = candidate_pieces(peer.receive().candidates)
        sums = encrypted.receive_sums(
            engine, peer, messages.CANDIDATES, peer.secret, pieces, False, 2
        )
        return np.sort(sums, axis=0)

    def work():
        exports = (key.encrypt(pairs[run], SCALE) for run in sample.runs)
        encrypted.send_shards(engine, [peer], messages.GRADIENTS, exports)
        packing, state = secureboost.SCHEDULE.packing, HostState()
        told = SidesAtGuest(split, state.told)
        host = TreeWork(party, packing, Shown(), 0, sample, 1, columns, state, told)
        host.receive_gradients_and_send_root(key)
        host._owe(1, host._part(host._root, columns.all.split(10)[1].left))
        while host._owed:
            host._sum_a_part_or_send()
        return [receive_sums(), receive_sums()]

    return work


@pytest.mark.parametrize(
    ("protocol", "setup"), [("hetero_lr", logistic_round), ("secureboost", tree)]
)
def test_workers_against_one_and_against_the_local_engine(tmp_path, ratios, protocol, setup):
    dataset = {"name": "synthetic", "rows": ROWS, "features": 100}
    job = load_job({"protocol": protocol, "dataset": dataset, "params": partitions(protocol)})
    job = stage(job, tmp_path, training=True)
    (key, secret), log = fastahe.generate_keys(), Log(lambda _: None)
    with contextlib.ExitStack() as stack:
        works = []
        for spec in ({}, *({"name": "dask", "workers": count} for count in (1, 2))):
            own = job.model_copy(update={"engine": type(job.engine)(**spec)})
            engine = stack.enter_context(contextlib.closing(choose_engine(own, "host1")))
            engine.start(log)
            peers = {"guest": Mirror(secret)}
            party = Party(own, "host1", engine, log, peers, Meter(), Switchboard())
            rows = read_for_training(party).data
            split = Split(rows, rows.take(np.arange(0)))
            works.append(setup(party, split, RoundKey(engine, key, is_renewed=False)))
        seconds, results = np.empty((3, 3)), []
        for place in np.ndindex(seconds.shape):
            started = time.perf_counter()
            results.append(works[place[1]]())
            seconds[place] = time.perf_counter() - started
    assert all(np.array_equal(result, results[0]) for result in results)
    local, one, two = seconds.min(axis=0)
    for name, ratio in (
        ("two workers against one", one / two),
        ("one worker against the local engine", local / one),
    ):
        ratios(f"{protocol}, {name}", ratio, goal_for(name), note=seconds.round(1).tolist())
