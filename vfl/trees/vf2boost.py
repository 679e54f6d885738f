"""VF²Boost (Fu et al., 2021): the same trees, with less waiting.

Gradients travel in chunks, so that encrypting, sending and summing overlap. While the hosts work on
a node, the guest splits it on its own best candidate and orders the children. If a host then wins
the node, the guess is rolled back. Guesses go one level ahead, since deeper ones are mostly wasted.
With hidden partitions a guess orders nothing, so it stays with the guest.
"""

import math
from dataclasses import replace

from vfl.trees import messages
from vfl.trees.declaration import tree_protocol
from vfl.trees.exchange import TreeExchange
from vfl.trees.growth import Node
from vfl.trees.guest import Guesses, Schedule
from vfl.trees.hidden import Hidden
from vfl.trees.packing import Packing
from vfl.trees.shown import Shown


def grow(exchange: TreeExchange, guesses: Guesses) -> None:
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
                if _order_true_split(exchange, node, guesses):
                    decided.append(node)
        elif divided:
            for node in divided:
                decided.remove(node)
                undecided += [child for child in node.children if child.is_open]
        elif unguessed:
            for node in unguessed:
                guessed.add(node)
                _order_guess(exchange, node, guesses)
        else:
            exchange.receive_reply_and_order_children()


def _guessing_pays(guesses: Guesses) -> bool:
    """A wrong guess delays the hosts, so the guest must win about one split in four."""
    return 3 * (guesses.won + 1) > guesses.lost


def _order_guess(exchange: TreeExchange, node: Node, guesses: Guesses) -> None:
    """On the last level a guess would give the hosts nothing to start on."""
    if node.depth + 1 < exchange.tree.max_depth and _guessing_pays(guesses):
        guess = exchange.tree.best_split(node, hosts=[])
        if guess is not None:
            exchange.order_split(node, guess)


def _order_true_split(exchange: TreeExchange, node: Node, guesses: Guesses) -> bool:
    """For a node that has all its sums. Tells whether it has a split at all."""
    choice = exchange.tree.best_split(node, node.hosts)
    if choice is not None and node.hosts:
        guesses.won += choice.host is None
        guesses.lost += choice.host is not None
    if node.children:
        if choice is not None and choice.host is None:
            guesses.kept += 1
            return True
        guesses.rolled_back += 1
        exchange.order_roll_back(node)
    if choice is not None:
        exchange.order_split(node, choice, eager=True)
    return choice is not None


# A guess is ordered like any split, so these two show more than they do in SecureBoost.
_WITH_GUESSES = {
    messages.ROWS: "It also sees the nodes of the guest's guesses that are then rolled back.",
    messages.CANDIDATES: "It also gets the sums of nodes that it then rolls back.",
}
_PACKING = Packing(chunk_rows=lambda rows: max(2048, math.ceil(rows / 8)), compact=True)
SCHEDULE = Schedule(grow, _PACKING, guesses=True)
_SHOWN = tree_protocol("vf2boost", SCHEDULE, Shown())
PROTOCOL = replace(
    _SHOWN,
    messages=tuple(
        replace(each, reveals=f"{each.reveals} {_WITH_GUESSES[each]}")
        if each in _WITH_GUESSES
        else each
        for each in _SHOWN.messages
    ),
)
HIDDEN = tree_protocol("vf2boost", SCHEDULE, Hidden())
