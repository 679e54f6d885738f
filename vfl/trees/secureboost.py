"""SecureBoost (Cheng et al., 2019): a level at a time, each waiting for all hosts."""

from vfl.trees.declaration import tree_protocol
from vfl.trees.exchange import TreeExchange
from vfl.trees.guest import Guesses, Schedule
from vfl.trees.hidden import Hidden
from vfl.trees.packing import Packing
from vfl.trees.shown import Shown


def grow(exchange: TreeExchange, guesses: Guesses) -> None:
    level = [exchange.tree.root]
    exchange.receive_all_and_order_children()
    while level:
        for node in level:
            if node.is_open and (choice := exchange.tree.best_split(node, node.hosts)):
                exchange.order_split(node, choice)
        exchange.receive_all_and_order_children()
        level = [child for node in level for child in node.children]


SCHEDULE = Schedule(grow, Packing(chunk_rows=lambda rows: rows, compact=False), guesses=False)
PROTOCOL = tree_protocol("secureboost", SCHEDULE, Shown())
HIDDEN = tree_protocol("secureboost", SCHEDULE, Hidden())
