"""Reads a recorded run of StackBoost with one host and one output, stage by stage."""

import json
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tests.jobs import split_job, with_keys
from tests.privacy.wire import bare_name, decrypt
from vfl.stack import growing, judging, messages, offers
from vfl.stack.terms import FINE, LARGEST, LEVEL_BITS


@dataclass
class Sets:
    """A node and its candidates, or a tree's leaves, as the host has told them."""

    table: np.ndarray
    # The sums of the gradients, for those sets that are new.
    sums: np.ndarray | None = None
    choice: messages.Choice | None = None


@dataclass
class Tree:
    nodes: list = field(default_factory=list)
    # A stage's last root may fail, and then has no leaves.
    leaves: Sets | None = None
    # In the gradients' unit.
    values: np.ndarray | None = None


@dataclass
class Stage:
    gradients: np.ndarray
    probes: np.ndarray | None
    probed: Sets | None
    trees: list
    levels: np.ndarray | None
    spread: float

    @property
    def ridge(self):
        """The rows that shrink a leaf, if `reg_lambda` is 0."""
        return (judging.LEAF_NOISE * LARGEST / self.spread) ** 2

    @property
    def root(self):
        return self.trees[0].nodes[0]

    @property
    def grown(self):
        return [tree for tree in self.trees if tree.leaves is not None]


def residuals_of(stage, tree, rate=1):
    """The sums behind its leaves, with the guest's noise."""
    return -tree.values / rate * (tree.leaves.table["count"] + stage.ridge)


def levels_in(payload):
    bits = np.unpackbits(np.frombuffer(payload, np.uint8))
    bits = bits[: len(bits) // LEVEL_BITS * LEVEL_BITS].reshape(-1, LEVEL_BITS)
    return bits @ 2 ** np.arange(LEVEL_BITS)[::-1]


def _stage(sent, secret):
    def named(wanted):
        return [payload for name, payload in sent if name == wanted]

    def opened(name):
        parts = [decrypt(secret, each) for each in named(name)]
        return np.concatenate(parts) if parts else None

    told = []
    for name, payload in sent:
        if name in ("candidates", "leaves"):
            kind = messages.LEAF if name == "leaves" else messages.CANDIDATE
            told.append(Sets(np.frombuffer(payload, kind)))
        elif name == "sums":
            before = [] if told[-1].sums is None else [told[-1].sums]
            told[-1].sums = np.concatenate([*before, decrypt(secret, payload)])
    probes, trees = opened("probes"), [Tree()]
    probed = None if probes is None else told.pop(0)
    choices, values = iter(named("choice")), iter(named("leaf values"))
    for sets in told:
        if sets.table.dtype == messages.LEAF:
            trees[-1].leaves, trees[-1].values = sets, np.frombuffer(next(values), "<i4") / FINE
            trees.append(Tree())
        elif len(sets.table):
            sets.choice = messages.Choice(*json.loads(next(choices)))
            trees[-1].nodes.append(sets)
    levels = next(map(levels_in, named("levels")), None)
    _, spread = json.loads(named("vector")[-1])
    return Stage(opened("gradients"), probes, probed, [t for t in trees if t.nodes], levels, spread)


def stages_of(result, secret):
    by_stage = {}
    for *_, message in result.messages:
        if "/" in message.name:
            sent = by_stage.setdefault(message.name.partition("/")[0], [])
            sent.append((bare_name(message), message.payload))
    return [_stage(sent, secret) for sent in by_stage.values()]


def show_the_order(monkeypatch):
    """Candidates then come by column and threshold, so that a test can name their rows."""
    for module in (offers, growing):
        monkeypatch.setattr(module, "secret_order", np.arange)


def job_of(own, theirs, y, loans=1, seed=0, **params):
    """Of the guest's and the host's columns, as arrays with a row for each customer.

    Each customer has so many `loans`, which are all alike. All of them train, in this order.
    """
    guest, host = pd.DataFrame(own).add_prefix("g"), pd.DataFrame(theirs)
    host.columns = [f"h{at:03}" for at in host]
    frame = pd.concat([guest, host], axis=1).assign(id=[f"c{at:06}" for at in host.index], y=y)
    copies = frame.iloc[:: len(frame) // 20]
    keys = {"backend": "plain", "seed": seed, "params": params}
    job = split_job(frame, "stackboost", [list(host)], copies.assign(id="v" + copies.id), **keys)
    if loans == 1:
        return job

    def with_loans(rows):
        rows = pd.concat([rows.assign(id=rows.id + f"-{at}") for at in range(loans)])
        return rows.assign(customer=rows.id.str[:-2])

    bank = job["parties"]["bank"]
    files = {key: with_loans(bank[key]) for key in ("data", "validation", "predict")}
    return with_keys(job, bank=files | {"join": "customer"})


def graded(rows, columns, grades=8, seed=0):
    """The guest's two columns, the host's of so many grades, and labels that need both."""
    random = np.random.default_rng(seed)
    own, theirs = random.normal(size=(rows, 2)), random.integers(grades, size=(rows, columns))
    strong = (theirs[:, :3] - theirs[:, :3].mean()).sum(axis=1)
    margin = own[:, 0] + 2 * strong / strong.std()
    return own, theirs.astype(float), (margin + random.logistic(size=rows) > 0).astype(int)


def sets_of_root(theirs):
    """Of the shape (sets, rows): all rows, and then the left sides in the order that is shown.

    Each grade at an end of a column must have 32 customers.
    """
    lefts = [column < grade for column in theirs.T for grade in np.unique(column)[1:]]
    return np.array([np.ones(len(theirs), bool), *lefts])
