"""A host's role in screening: it sums the guest's ciphertexts by its own bins."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastahe import EncryptedArray
from vfl.data import shards
from vfl.data.rows import Rows
from vfl.engine.base import Held
from vfl.role import encrypted, keys
from vfl.role.aliases import aliases_of
from vfl.role.context import Party
from vfl.role.digits import SCALE
from vfl.role.messages import Message
from vfl.role.round_keys import PeersKey
from vfl.screening import messages, sketches
from vfl.screening.bins import Bins
from vfl.screening.messages import SKETCHES_AT_ONCE, SUMS_AT_ONCE, Outline
from vfl.screening.table import ScreenedTable


class Listed(NamedTuple):
    """A column, and what the guest calls it."""

    public_name: str
    bins: Bins


def host(party: Party, rows: Rows, token: str | None) -> list[Listed]:
    """An unchanged repeat has the same `token`."""
    guest, table = party.guest, ScreenedTable(rows, party.job.seed)
    key = PeersKey.receive(party, guest, messages.KEY, is_renewed=False)
    plan = guest.receive(messages.PLAN)
    guest.require(
        plan.sketches <= sketches.most_guest_features(rows.count_customers()), messages.PLAN
    )

    pairs = sum(plan.digits) + (plan.weight_digits or 0)
    party.terms.admit_sums(rows, plan.has_two_classes + 2 * pairs, token)

    aliases, places = (
        aliases_of(party, rows.kinds),
        {name: at for at, name in enumerate(rows.kinds)},
    )
    order = [places[column] for column in aliases]
    columns = [table.columns[at] for at in order]
    common = table.are_common(plan.sketches)
    outlines = [
        Outline(
            aliases[column.column],
            column.is_categorical,
            column.rows,
            column.missing_to_tell,
            int(common[at].sum()),
            column.is_too_rare,
        )
        for at, column in zip(order, columns, strict=True)
    ]
    guest.send(messages.OUTLINES, outlines)
    keys.prepare(party, key.public)

    def receive(message: Message[bytes], *lanes: int) -> Iterator[Held[EncryptedArray]]:
        for run in shards.cut(len(rows)):
            yield encrypted.receive_shard(guest, message, key, [run], *lanes)

    whole = [slice(0, sketches.length(len(rows)))]
    theirs = [
        encrypted.receive_shard(guest, messages.SKETCHES, key, whole, run.stop - run.start)
        for run in shards.cut(plan.sketches, SKETCHES_AT_ONCE)
        if plan.sketches
    ]
    # The guest reads nothing until it has sent everything.
    positives = table.sum_by_bin(receive(messages.LABELS)) if plan.has_two_classes else None
    weights = [
        table.sum_by_bin(receive(messages.WEIGHTS, 2)) for _ in range(plan.weight_digits or 0)
    ]
    sums = [table.sum_by_bin(receive(messages.GRADIENTS, 2)) for _ in range(sum(plan.digits))]

    sizes = [len(column.rows) for column in columns]
    bins = np.repeat(order, sizes), np.concatenate([np.arange(size) for size in sizes])
    largest = max(max(column.rows) for column in columns)
    if positives is not None:
        _send(party, messages.POSITIVES, positives[bins], largest)
    for own in weights:
        _send(party, messages.CLASS_WEIGHTS, own[bins], largest * SCALE)
    for own in sums:
        _send(party, messages.SUMS, own[bins], largest * SCALE)
    if theirs and any(outline.features for outline in outlines):
        firsts = np.cumsum([0, *table.features])
        features = np.concatenate([firsts[at] + np.flatnonzero(common[at]) for at in order])
        products = table.products(theirs)[features].reshape(-1)
        _send(party, messages.PRODUCTS, products, sketches.product_bound(len(rows)))
    return list(map(Listed, aliases.values(), columns))


def _send(party: Party, message: Message[bytes], sums: EncryptedArray, bound: int) -> None:
    engine, runs = party.engine, shards.cut(len(sums), SUMS_AT_ONCE)
    exports = (engine.submit(encrypted.export_sums, sums[run], bound, True) for run in runs)
    encrypted.send_shards(engine, [party.guest], message, exports)
