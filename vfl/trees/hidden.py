"""Hidden partitions: a host is only ever asked about sets of rows that it can compute itself.

All parties compete for a tree's root. Below a host's split only that host and the guest compete,
and below a split of the guest's the guest grows alone. So a tree is one host's splits, its top,
with the guest's beneath, and an order names its node by the path. That costs accuracy where a host
matters mainly through an interaction with the guest's columns, since it may then win no root.

A host's sums are exact, and the guest knows each row's gradient. So it can search for the rows by
which two sums differ, as with a rare value, a sparse bin or a small node beside a large one, and
learn their side of a candidate. Keeping small nodes from the hosts makes that harder, but does not
prevent it, and rows without weight count toward a node's size. If two of a host's candidates tie,
the rows between them add nothing, which with GOSS names a few rows that the model scores well.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from vfl.arrays import Bits, Positions
from vfl.data.rules import Sides
from vfl.exposure.trees import COLUMNS_HIDDEN, LABELS_HIDDEN, SetsAtHosts
from vfl.model.parts import ModelPart
from vfl.role.answers import Prediction, answers_message
from vfl.role.messages import Message
from vfl.role.peer import Peer
from vfl.role.protocol import Variant
from vfl.role.shuffling import secret_order
from vfl.trees import messages as sent
from vfl.trees.growth import Node
from vfl.trees.messages import CANDIDATES, FROM_SUMS, ORDER, ROWS, SAMPLE, SIDES, Build, Divide
from vfl.trees.model import ROOT_PATH, GuestTrees, HostSplits, children_of
from vfl.trees.params import TreeParams
from vfl.trees.partitions import HostNode, HostNodes, Partitions, receive_told
from vfl.trees.prediction import PLAYERS, WIDTH, TreeScorer, answer
from vfl.trees.sampling import Sample

# The sums of fewer customers can be solved for their order.
_MIN_NODE_CUSTOMERS = 64

_WHEN_HIDDEN: dict[Message[Any], Message[Any]] = {
    SAMPLE: replace(SAMPLE, reveals=None, holds="The rows of a tree, which follow from the seed."),
    ORDER: replace(
        ORDER, holds="To sum or to split a node below its own splits alone, or to end the tree."
    ),
    CANDIDATES: replace(
        CANDIDATES,
        reveals="The sums of the gradients for each of a host's candidate splits, under opaque "
        f"ids, at the root and in nodes of {_MIN_NODE_CUSTOMERS} customers or more below that "
        "host's own splits. " + FROM_SUMS,
    ),
    SIDES: replace(
        SIDES,
        reveals="Each row's side of the host splits that it reaches, but not their columns or "
        "thresholds. " + sent.OF_GAPS,
    ),
}
_REACHED_SIDES = answers_message(
    "sides",
    "Which rows go left at each of its splits, among those that reach it.",
    reveals="Each scored row's side of the host splits that it reaches, but not their columns or "
    "thresholds.",
)
_FURTHER_SIDES = answers_message(
    "further sides",
    "With `disclose` and `--reasons`, in place of `sides`: all that the reasons depend on.",
    reveals="Each scored row's side of the host splits that it reaches, or would reach if only "
    "splits of other names had sent it elsewhere, but not their thresholds.",
    is_optional=True,
)


class TreesBelowTops(GuestTrees):
    def fits(self, part: ModelPart) -> bool:
        in_tops = sum(len(top) for host in part.parties[1:] for top in self.tops(host))
        return super().fits(part) and len(self.own_splits()) + in_tops == self.count_splits()


class Tops(HostSplits):
    def fits(self, part: ModelPart) -> bool:
        return super().fits(part) and sum(map(len, self.tops())) == len(self.splits)


class _OwnNodes(HostNodes):
    def __init__(self, guest: Peer, root: HostNode, is_large: Callable[[Positions], bool]) -> None:
        self._guest, self._is_large = guest, is_large
        # By path, those that it may sum or split.
        self._open: dict[int | None, HostNode] = {}
        if is_large(root.rows):
            self._open[ROOT_PATH] = replace(root, path=ROOT_PATH)

    def receive_node(self, order: Build | Divide) -> HostNode:
        self._guest.require(order.path in self._open, ORDER)
        return self._open[order.path]

    def go_on_in(self, parent: HostNode, children: list[HostNode]) -> list[HostNode]:
        assert parent.path is not None
        large = [
            replace(child, path=path)
            for path, child in zip(children_of(parent.path), children, strict=True)
            if self._is_large(child.rows)
        ]
        if len(large) == 1:
            # In its parent's order, plain subtraction would give the small child's sums.
            large = [replace(large[0], order=secret_order(len(parent.order)))]
        del self._open[parent.path]
        self._open |= {child.path: child for child in large}
        return large


class Hidden(Partitions):
    variant = Variant(
        "hidden partitions",
        lambda job: isinstance(job.params, TreeParams) and job.params.partitions == "hidden",
        setting=("params.partitions", "hidden"),
        benefit="with shown ones, hosts can infer the labels",
        otherwise="shown",
    )
    messages = tuple(_WHEN_HIDDEN.get(each, each) for each in sent.ALL if each is not ROWS)
    prediction = Prediction(
        guest_model=TreesBelowTops,
        host_model=Tops,
        answer=answer,
        scorer=TreeScorer,
        answers=_REACHED_SIDES,
        named_answers=_FURTHER_SIDES,
        players=PLAYERS,
        width=WIDTH,
        column_risk=COLUMNS_HIDDEN,
        shows_columns=True,
        has_thresholds=True,
    )
    label_risk, column_risk = LABELS_HIDDEN, COLUMNS_HIDDEN
    shows_labels = False
    min_node_customers = _MIN_NODE_CUSTOMERS
    hides_goss = True

    def hosts_below(self, hosts: list[str], owner: str | None) -> list[str]:
        return [] if owner is None else [owner]

    def send_orders(
        self,
        orders: Mapping[Peer, Build | Divide],
        node: Node,
        sample: Sample,
        seen: SetsAtHosts,
        known_to: str | None,
    ) -> None:
        for host, order in orders.items():
            host.send(ORDER, order.model_copy(update={"path": node.path}))

    def receive_sides(
        self, host: Peer, node: Node, sample: Sample, seen: SetsAtHosts, has_gaps: bool
    ) -> tuple[Bits, Sides]:
        left, others = receive_told(host, len(node.rows), len(node.others), has_gaps)
        rows = np.concatenate([sample.rows[node.rows], sample.others[node.others]])
        sides = np.concatenate([left, others.left])
        seen.note_chosen(host.name, rows.compress(sides))
        seen.note_chosen(host.name, rows.compress(~sides))
        return left, others

    def host_nodes(self, guest: Peer, root: HostNode, sample: Sample, digits: int) -> HostNodes:
        return _OwnNodes(guest, root, lambda rows: self.is_for_hosts(sample, rows, digits))
