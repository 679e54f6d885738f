"""The guest's role in screening.

It encrypts its labels, the gradients of a model on its own columns, and a sketch of each of those
columns. Each host returns their sums by bin, and the sketches' products with its own. So a host
sees only ciphertexts, and the guest only sums over many customers.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, Integers
from vfl.data import shards
from vfl.data.rows import Rows
from vfl.errors import listing
from vfl.objectives import Objective
from vfl.results import RatedBin, Rating, Ratings
from vfl.role import encrypted, keys
from vfl.role.context import Party
from vfl.role.digits import SCALE, Fixed, join, weights_by_class
from vfl.role.messages import Message
from vfl.role.peer import Peer
from vfl.role.round_keys import OwnKey
from vfl.screening import messages, sketches
from vfl.screening.baseline import Baseline
from vfl.screening.bins import MIN_BIN_ROWS, Codes
from vfl.screening.messages import SKETCHES_AT_ONCE, SUMS_AT_ONCE, Outline, Plan
from vfl.screening.table import ScreenedTable


class _Sums(NamedTuple):
    """All that a column is rated by. The arrays have a row for each bin, or for each feature."""

    party: str
    column: str
    is_categorical: bool
    is_too_rare: bool
    missing: int
    # Each bin's range or number, and its rows.
    bins: list[tuple[str | int, int]]
    positives: Integers | None
    # Of the negatives and of the positives, if rows have weights.
    weights: Floats | None
    gradients: Floats
    products: Integers


class _Summands(NamedTuple):
    """What is summed by bin."""

    labels: Integers | None
    weights: Fixed | None
    # For each output.
    gradients: list[Fixed]


def guest(party: Party, rows: Rows, objective: Objective) -> Ratings:
    keys.require_room(party.job.backend, len(rows) * SCALE, "use fewer rows")
    table, hosts = ScreenedTable(rows, party.job.seed), party.hosts
    codes, own_sketches = table.codes(), table.sketches()
    baseline = Baseline(objective, rows, codes)
    labels = rows.labels.astype(np.int64) if objective.has_odds else None
    weights = None if labels is None or rows.weights is None else weights_by_class(rows)
    summands = _Summands(labels, weights, baseline.gradients)
    chosen = _choose_features(party, table)
    compared, owners = own_sketches[chosen], np.repeat(list(rows.kinds), table.features)[chosen]

    key = OwnKey(party, hosts, messages.KEY, is_renewed=False)
    key.send()
    digits = [each.digits for each in baseline.gradients]
    plan = Plan(len(chosen), labels is not None, digits, weights.digits if weights else None)
    for host in hosts:
        host.send(messages.PLAN, plan)
    outlines = {host: _receive_outlines(host, len(rows)) for host in hosts}
    bins = sum(len(each.rows) for own in outlines.values() for each in own)
    keys.prepare(
        party, key.public, encryptions=len(rows), decryptions=2 * bins, bound=len(rows) * SCALE // 8
    )
    _send_encrypted(party, key, compared.astype(np.int64), summands)

    products = (own_sketches.astype(np.float64) @ compared.T.astype(np.float64)).astype(np.int64)
    found = [
        _Sums(
            party.name,
            column.column,
            column.is_categorical,
            column.is_too_rare,
            column.missing,
            list(zip(column.ranges, column.rows, strict=True)),
            None if labels is None else np.bincount(own, labels).astype(np.int64),
            None if weights is None else _sum_by_bin(weights, own),
            np.stack([_sum_by_bin(each, own) for each in baseline.gradients], axis=1),
            its_products,
        )
        for column, own, its_products in zip(
            table.columns, codes, _split(products, table.features), strict=True
        )
    ]
    for host in hosts:
        found += _receive_sums(party, key, host, plan, summands, outlines[host])

    in_model = np.isin(owners, [table.columns[at].column for at in baseline.joined])

    def rate(sums: _Sums) -> Rating:
        sizes = sketches.correlations(sums.products, compared).max(axis=0, initial=-1)
        if sums.party == party.name:
            sizes[owners == sums.column] = -1
        rows = [count for _, count in sums.bins]
        ranks = sketches.ranks_of(rows, has_gap_bin=sums.missing == rows[-1])
        has_trend = len(rows) == 2 or not sums.is_categorical
        overlap = sizes[in_model].max(initial=0) if has_trend else 0
        return _rating(sums, baseline.gain(sums.gradients, ranks, overlap), sizes, owners)

    if rare := [f"{sums.party}'s {sums.column}" for sums in found if sums.is_too_rare]:
        party.log.note(
            f"These columns are too rare to rate, since a bin needs {MIN_BIN_ROWS} "
            f"{table.customers.noun}: {listing(rare, 10)}. They may still be worth much, which "
            "training would show."
        )
    return Ratings(explained=baseline.explained, columns=[rate(sums) for sums in found])


def _sum_by_bin(values: Fixed, codes: Codes) -> Floats:
    """As a host would. Floats hold these sums exactly."""
    return np.stack([np.bincount(codes, lane) for lane in values.pairs.T], axis=1) * values.units


def _choose_features(party: Party, table: ScreenedTable) -> Integers:
    """If they are too many, every column's first feature comes before any second one."""
    ranks = np.concatenate([np.arange(count) for count in (0, *table.features)])
    most = sketches.most_guest_features(table.customers.total)
    chosen = np.sort(np.argsort(ranks, kind="stable")[:most])
    if len(chosen) < len(ranks):
        party.log.flag(
            f"The correlations are with only {len(chosen)} of the {len(ranks)} columns and "
            f"categories of {party.name}, since more could show single rows of a host. List those "
            "that matter first, under `features`."
        )
    return chosen


def _split(values: NDArray[Any], sizes: list[int]) -> list[NDArray[Any]]:
    return np.split(values, np.cumsum(sizes, dtype=int))[:-1]


def _send_encrypted(party: Party, key: OwnKey, compared: Integers, summands: _Summands) -> None:
    engine, hosts = party.engine, party.hosts
    if len(compared):
        blocks = (compared[run].T for run in shards.cut(len(compared), SKETCHES_AT_ONCE))
        encrypted.send_shards(engine, hosts, messages.SKETCHES, map(key.encrypt, blocks))
    if summands.labels is not None:
        encrypted.send_encrypted(hosts, messages.LABELS, key, summands.labels, None)
    weights = [(messages.WEIGHTS, summands.weights)] if summands.weights else []
    for message, values in (*weights, *((messages.GRADIENTS, each) for each in summands.gradients)):
        for place in range(values.digits):
            runs = shards.cut(len(values.pairs))
            exports = (key.encrypt(values.digit(place, run), SCALE) for run in runs)
            encrypted.send_shards(engine, hosts, message, exports)


def _receive_outlines(host: Peer, rows: int) -> list[Outline]:
    outlines = host.receive(messages.OUTLINES)
    host.require(len({each.alias for each in outlines}) == len(outlines), messages.OUTLINES)
    host.require(
        all(each.missing <= sum(each.rows) == rows for each in outlines), messages.OUTLINES
    )
    return outlines


def _receive_sums(
    party: Party, key: OwnKey, host: Peer, plan: Plan, summands: _Summands, outlines: list[Outline]
) -> list[_Sums]:
    def receive(message: Message[bytes], count: int, *lanes: int) -> Integers:
        runs = shards.cut(count, SUMS_AT_ONCE)
        return encrypted.receive_sums(party.engine, host, message, key.secret, runs, True, *lanes)

    def receive_pairs(message: Message[bytes], summed: Fixed) -> Floats:
        digits = [receive(message, len(rows), 2) for _ in range(summed.digits)]
        return np.asarray(join(np.stack(digits, axis=1)) * summed.units)

    rows = np.concatenate([each.rows for each in outlines])
    sizes, features = [len(each.rows) for each in outlines], [each.features for each in outlines]
    positives: list[Any] = [None] * len(outlines)
    if plan.has_two_classes:
        counts = receive(messages.POSITIVES, len(rows))
        positives = _split(counts, sizes)
        is_possible = bool(np.all((counts >= 0) & (counts <= rows)))
        has_both = all(0 < each.sum() < sum(outlines[0].rows) for each in positives)
        host.require(is_possible and has_both, messages.POSITIVES)
    weights: list[Any] = [None] * len(outlines)
    if summands.weights is not None:
        weights = _split(receive_pairs(messages.CLASS_WEIGHTS, summands.weights), sizes)
        is_possible = all(each.min() >= 0 and each.sum(axis=0).all() for each in weights)
        host.require(is_possible, messages.CLASS_WEIGHTS)
    sums = np.stack([receive_pairs(messages.SUMS, each) for each in summands.gradients], axis=1)
    host.require(np.all(sums[:, :, 1] >= 0), messages.SUMS)
    if rare := sum(size > 1 and not count for size, count in zip(sizes, features, strict=True)):
        party.log.flag(
            f"{host.name} gives no correlation for {rare} of its columns, in which fewer than "
            f"{plan.sketches} customers differ from the rest, since it would show them. To get "
            f"one, list fewer columns of {party.name} under `features`."
        )
    products = np.zeros((sum(features), plan.sketches), np.int64)
    if products.size:
        products = receive(messages.PRODUCTS, products.size).reshape(products.shape)
    return [
        _Sums(
            host.name,
            outline.alias,
            outline.is_categorical,
            outline.is_too_rare,
            outline.missing,
            list(enumerate(outline.rows, 1)),
            *arrays,
        )
        for outline, *arrays in zip(
            outlines,
            positives,
            weights,
            _split(sums, sizes),
            _split(products, features),
            strict=True,
        )
    ]


def _rating(sums: _Sums, gain: float, correlations: NDArray[Any], owners: NDArray[Any]) -> Rating:
    """`correlations` are with the features of these `owners`, and negative where there is none."""
    rows, iv = [count for _, count in sums.bins], None
    bins = [RatedBin(bin=name, rows=count, positives=None, woe=None) for name, count in sums.bins]
    if sums.positives is not None:
        counts = np.stack([np.array(rows) - sums.positives, sums.positives], axis=1)
        weights = counts.astype(np.float64) if sums.weights is None else sums.weights
        woe, iv = _evidence(counts, weights)
        for each, count, evidence, (good, bad) in zip(
            bins, sums.positives.tolist(), woe.tolist(), weights.tolist(), strict=True
        ):
            each.positives, each.woe = count, None if sums.is_too_rare else evidence
            each.rate = bad / (good + bad) if good + bad else None
    correlation = partner = None
    if correlations.max(initial=-1) >= 0:
        correlation, partner = float(correlations.max()), str(owners[correlations.argmax()])
    return Rating(
        party=sums.party,
        column=sums.column,
        missing=sums.missing / sum(rows),
        iv=None if sums.is_too_rare else iv,
        gain=None if sums.is_too_rare else gain,
        correlation=correlation,
        correlated_with=partner,
        bins=bins,
    )


def _evidence(counts: Integers, weights: Floats) -> tuple[Floats, float]:
    """Each bin's weight of evidence, ln(share of negatives / share of positives), and the
    column's information value. The arguments have the two classes' rows and weights in each bin.

    A bin that lacks a class gets half a row of each, or its weight would be infinite. That row has
    the mean weight of its class.
    """
    lacks = (weights == 0).any(axis=1, keepdims=True)
    good, bad = (weights / weights.sum(axis=0) + 0.5 * lacks / counts.sum(axis=0)).T
    woe = np.log(good / bad)
    return woe, float(np.sum((good - bad) * woe))
