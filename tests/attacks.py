"""Attacks on recorded messages, written with scikit-learn and apart from the product's own."""

import json
from itertools import pairwise

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score, roc_auc_score


def packets(done, sender, receiver, *names):
    """Those of the rounds, as (name, payload)."""
    return [
        (packet.name.rpartition("/")[2], packet.payload)
        for *route, packet in done.messages
        if route == [sender, receiver] and packet.name.rpartition("/")[2] in names
    ]


def bits(payload, count):
    return np.unpackbits(np.frombuffer(payload, np.uint8), count=count).astype(bool)


def sets_sent_to(done, host):
    rows = done.report["rows"]["train"]
    return [bits(payload, rows) for _, payload in packets(done, "bank", host, "rows")]


def nodes_split_by(done, host):
    """For each of its splits: the node's training rows, and those that go left. No subsampling."""
    count = done.report["rows"]["train"]
    sides = iter(payload for _, payload in packets(done, host, "bank", "sides"))
    orders = packets(done, "bank", host, "order", "rows")
    nodes = {1: np.ones(count, bool)}
    for (name, payload), (next_name, next_payload) in pairwise(orders):
        if name == "order" and "tied" in (order := json.loads(payload)):
            path = order["path"]
            node = bits(next_payload, count) if next_name == "rows" else nodes[path]
            left = node.copy()
            left[node] = bits(next(sides), node.sum())
            if path is not None:
                nodes[2 * path], nodes[2 * path + 1] = left, node & ~left
            yield node, left


def sets_known_to(done, host):
    """Those that it is sent, or else those of its own splits."""
    own = [each for node, left in nodes_split_by(done, host) for each in (left, node & ~left)]
    return sets_sent_to(done, host) or own


def rank_labels(sets, labels):
    """The AUC of the first component or of two clusters, with either sign."""
    if not sets:
        return 0.5
    matrix = np.array(sets, np.float32).T
    first = PCA(1, random_state=0).fit_transform(matrix)[:, 0]
    clusters = KMeans(2, n_init=1, random_state=0).fit_predict(matrix)
    return max(0.5 + abs(roc_auc_score(labels, each) - 0.5) for each in (first, clusters))


def scores_sent_by(done, host, first_grid=1 / 256):
    """Those on a grid, in 256ths. Each round's course has the grid of the next."""
    courses = [json.loads(each) for _, each in packets(done, "bank", host, "course")]
    cells = np.array(
        [np.frombuffer(each, "<i8") for _, each in packets(done, host, "bank", "grid scores")]
    )
    grids = np.array([first_grid, *(grid for _, grid, _ in courses[:-1])])[-len(cells) :]
    offsets = np.arange(cells.shape[1]) * (5**0.5 - 1) / 2 % 1 - 0.5
    return (cells - offsets) * grids[:, None] * 256


def recover_columns(told, columns):
    """R² for each, from the first 100 rows. `told` has a row for each thing that was told."""
    told = np.array(told, float).T
    ridge = RidgeCV(10.0 ** np.arange(-2, 5), alpha_per_target=True).fit(told[:100], columns[:100])
    found = r2_score(columns[100:], ridge.predict(told[100:]), multioutput="raw_values")
    return dict(zip(columns, found, strict=True))
