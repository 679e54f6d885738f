"""What a host gets to know of the rows in a tree's nodes, which `params.partitions` chooses.

`vfl.trees.shown` and `vfl.trees.hidden` each hold all that one kind does differently.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from vfl.arrays import Bits, Positions
from vfl.data.rules import Sides
from vfl.exposure.findings import Risk
from vfl.exposure.trees import SetsAtHosts
from vfl.role.answers import Prediction
from vfl.role.messages import Message
from vfl.role.peer import Peer
from vfl.role.protocol import Variant
from vfl.trees.messages import SIDES, Build, Divide

if TYPE_CHECKING:
    from vfl.trees.growth import Node
    from vfl.trees.sampling import Sample


@dataclass(frozen=True)
class HostNode:
    """A node, as a host knows it."""

    # Within the tree's sample.
    rows: Positions
    # The rows outside the sample whose sides the guest is told, among training and validation rows.
    others: Positions
    # The candidate behind each opaque id.
    order: Positions
    path: int | None = None


class HostNodes(ABC):
    """The nodes of one tree that a host may be asked about."""

    @abstractmethod
    def receive_node(self, order: Build | Divide) -> HostNode:
        """The one that the order is about."""

    @abstractmethod
    def go_on_in(self, parent: HostNode, children: list[HostNode]) -> list[HostNode]:
        """Of the children of its own split, those in which the host competes."""


class Partitions(ABC):
    variant: ClassVar[Variant | None]
    # All that the roles send while trees grow.
    messages: ClassVar[tuple[Message[Any], ...]]
    prediction: ClassVar[Prediction[Any, Any]]
    label_risk: ClassVar[Risk]
    column_risk: ClassVar[Risk]
    shows_labels: ClassVar[bool]
    # With one digit, a smaller node is the guest's alone.
    min_node_customers: ClassVar[int]
    # Whether the rows that `goss` leaves out travel too, as zeros.
    hides_goss: ClassVar[bool]

    def is_for_hosts(self, sample: Sample, rows: Positions, digits: int) -> bool:
        """Whether hosts may sum these rows of the sample. Longer sums can be solved for more."""
        least = self.min_node_customers * digits
        return not least or sample.customers.among(rows) >= least

    @abstractmethod
    def hosts_below(self, hosts: list[str], owner: str | None) -> list[str]:
        """Of a node's hosts, those that compete below a split of this owner. None is the guest."""

    @abstractmethod
    def send_orders(
        self,
        orders: Mapping[Peer, Build | Divide],
        node: Node,
        sample: Sample,
        seen: SetsAtHosts,
        known_to: str | None,
    ) -> None:
        """With what names the node. One host, or with None every host, then knows the node."""

    @abstractmethod
    def receive_sides(
        self, host: Peer, node: Node, sample: Sample, seen: SetsAtHosts, has_gaps: bool
    ) -> tuple[Bits, Sides]:
        """Which of the node's `rows` go left at the host's split, and the sides of its `others`."""

    @abstractmethod
    def host_nodes(self, guest: Peer, root: HostNode, sample: Sample, digits: int) -> HostNodes: ...


def receive_told(host: Peer, rows: int, others: int, has_gaps: bool) -> tuple[Bits, Sides]:
    """The `SIDES` of so many rows of the sample, and of so many outside it."""
    bits = host.receive(SIDES, rows + others * (1 + has_gaps))
    left, others_left, gaps = np.split(bits, [rows, rows + others])
    return left, Sides.of(others_left, gaps)
