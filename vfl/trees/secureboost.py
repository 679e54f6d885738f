"""SecureBoost (Cheng et al., 2019): a level at a time, each waiting for all hosts."""

from vfl.trees import messages
from vfl.trees.declaration import tree_protocol, with_hidden_partitions
from vfl.trees.guest import Schedule, TreeExchange
from vfl.trees.packing import Packing


def grow(exchange: TreeExchange) -> None:
    level = [exchange.tree.root]
    exchange.receive_all_and_order_children()
    while level:
        for node in level:
            if node.is_open and (choice := exchange.tree.best_split(node, node.hosts)):
                exchange.order_split(node, choice)
        exchange.receive_all_and_order_children()
        level = [child for node in level for child in node.children]


PACKING = Packing(chunk_rows=lambda rows: rows, compact=False)
PROTOCOL = tree_protocol(
    "secureboost",
    Schedule(grow, report=lambda counts: None),
    PACKING,
    messages.WITH_SHOWN_PARTITIONS,
)
HIDDEN = with_hidden_partitions(PROTOCOL)
