"""Shown partitions, as in the papers: every host competes in every node, and is sent its rows."""

from collections.abc import Mapping

import numpy as np

from vfl.arrays import Bits, as_bits
from vfl.data.rules import Sides
from vfl.exposure.trees import COLUMNS_SHOWN, LABELS_SHOWN, SetsAtHosts
from vfl.role.answers import Prediction, answers_message
from vfl.role.peer import Peer
from vfl.trees import messages as sent
from vfl.trees.growth import Node
from vfl.trees.messages import Build, Divide
from vfl.trees.model import GuestTrees, HostSplits
from vfl.trees.partitions import HostNode, HostNodes, Partitions, receive_told
from vfl.trees.prediction import PLAYERS, WIDTH, TreeScorer, answer
from vfl.trees.sampling import Sample

_SIDES = answers_message(
    "sides",
    "Which rows go left at each of its splits.",
    reveals="Each scored row's side of every host split, even of those that the row does not "
    "reach, but not the split's column or threshold.",
)


class _SentNodes(HostNodes):
    def __init__(self, guest: Peer, root: HostNode) -> None:
        self._guest, self._root = guest, root

    def receive_node(self, order: Build | Divide) -> HostNode:
        """The host cannot tell which rows outside the sample reach it, so it takes all of them."""
        rows = np.flatnonzero(self._guest.receive(sent.ROWS, len(self._root.rows)))
        return HostNode(rows, self._root.others, self._root.order)

    def go_on_in(self, parent: HostNode, children: list[HostNode]) -> list[HostNode]:
        return children


class Shown(Partitions):
    variant = None
    messages = sent.ALL
    prediction = Prediction(
        guest_model=GuestTrees,
        host_model=HostSplits,
        answer=answer,
        scorer=TreeScorer,
        answers=_SIDES,
        named_answers=_SIDES,
        players=PLAYERS,
        width=WIDTH,
        column_risk=COLUMNS_SHOWN,
        shows_columns=True,
        has_thresholds=True,
    )
    label_risk, column_risk = LABELS_SHOWN, COLUMNS_SHOWN
    shows_labels = True
    min_node_customers = 0
    hides_goss = False

    def hosts_below(self, hosts: list[str], owner: str | None) -> list[str]:
        return hosts

    def send_orders(
        self,
        orders: Mapping[Peer, Build | Divide],
        node: Node,
        sample: Sample,
        seen: SetsAtHosts,
        known_to: str | None,
    ) -> None:
        for host, order in orders.items():
            host.send(sent.ORDER, order)
            host.send(sent.ROWS, as_bits(node.rows, len(sample)))
        seen.note_sent(known_to, sample.rows[node.rows])

    def receive_sides(
        self, host: Peer, node: Node, sample: Sample, seen: SetsAtHosts, has_gaps: bool
    ) -> tuple[Bits, Sides]:
        left, of_all_others = receive_told(host, len(node.rows), len(sample.others), has_gaps)
        # The node's own rows were noted as they were sent.
        seen.note_chosen(host.name, sample.rows[node.rows.compress(left)])
        return left, of_all_others.take(node.others)

    def host_nodes(self, guest: Peer, root: HostNode, sample: Sample, digits: int) -> HostNodes:
        return _SentNodes(guest, root)
