"""VF²Boost (Fu et al., 2021): the same trees, with less waiting.

Gradients travel in chunks, so that encrypting, sending and summing overlap. While the hosts work on
a node, the guest splits it on its own best candidate and orders the children. If a host then wins
the node, the guess is rolled back. Guesses go one level ahead, since deeper ones are mostly wasted.
With hidden partitions a guess orders nothing, so it stays with the guest.
"""

import math
from collections import Counter
from dataclasses import replace

from vfl.trees import messages
from vfl.trees.declaration import tree_protocol, with_hidden_partitions
from vfl.trees.growth import Node
from vfl.trees.guest import Schedule, TreeExchange
from vfl.trees.packing import Packing


def grow(exchange: TreeExchange) -> None:
    root = exchange.tree.root
    # Nodes that are sure to exist. Some wait for sums, and the others for their children.
    undecided = [root] if root.is_open else []
    decided: list[Node] = []
    guessed: set[Node] = set()
    while undecided or decided:
        complete = [node for node in undecided if node.has_all_sums]
        divided = [node for node in decided if node.children]
        unguessed = [node for node in undecided if node not in guessed]
        if complete:
            for node in complete:
                undecided.remove(node)
                if _order_true_split(exchange, node):
                    decided.append(node)
        elif divided:
            for node in divided:
                decided.remove(node)
                undecided += [child for child in node.children if child.is_open]
        elif unguessed:
            for node in unguessed:
                guessed.add(node)
                _order_guess(exchange, node)
        else:
            exchange.receive_reply_and_order_children()


def _guessing_pays(counts: Counter[str]) -> bool:
    """A wrong guess delays the hosts, so the guest must win about one split in four."""
    return 3 * (counts["won"] + 1) > counts["lost"]


def _order_guess(exchange: TreeExchange, node: Node) -> None:
    """On the last level a guess would give the hosts nothing to start on."""
    if node.depth + 1 < exchange.tree.max_depth and _guessing_pays(exchange.counts):
        guess = exchange.tree.best_split(node, hosts=[])
        if guess is not None:
            exchange.order_split(node, guess)


def _order_true_split(exchange: TreeExchange, node: Node) -> bool:
    """For a node that has all its sums. Tells whether it has a split at all."""
    choice = exchange.tree.best_split(node, node.hosts)
    if choice is not None and node.hosts:
        exchange.counts["won" if choice.host is None else "lost"] += 1
    if node.children:
        if choice is not None and choice.host is None:
            exchange.counts["kept"] += 1
            return True
        exchange.counts["rolled_back"] += 1
        exchange.order_roll_back(node)
    if choice is not None:
        exchange.order_split(node, choice, eager=True)
    return choice is not None


def _report(counts: Counter[str]) -> dict[str, int]:
    return {name: counts[name] for name in ("kept", "rolled_back")}


# A guess is ordered like any split, so these two show more than they do in SecureBoost.
_WITH_GUESSES = {
    messages.ROWS: "It also sees the nodes of the guest's guesses that are then rolled back.",
    messages.CANDIDATES: "It also gets the sums of nodes that it then rolls back.",
}
_MESSAGES = tuple(
    replace(each, reveals=f"{each.reveals} {_WITH_GUESSES[each]}")
    if each in _WITH_GUESSES
    else each
    for each in messages.WITH_SHOWN_PARTITIONS
)
PACKING = Packing(chunk_rows=lambda rows: max(2048, math.ceil(rows / 8)), compact=True)
PROTOCOL = tree_protocol("vf2boost", Schedule(grow, _report), PACKING, _MESSAGES)
HIDDEN = with_hidden_partitions(PROTOCOL)
