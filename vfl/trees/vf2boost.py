"""VF²Boost (Fu et al., 2021): the same trees, with less waiting.

Gradients travel in chunks, so that encrypting, sending and summing overlap. While the hosts work on
a node, the guest splits it on its own best candidate and orders the children. If a host then wins
the node, the guess is rolled back. Guesses go one level ahead, since deeper ones are mostly wasted.
"""

from vfl.trees.growth import Growth, Node
from vfl.trees.schedule import Schedule


def _settle(growth: Growth, node: Node) -> bool:
    """Gives a complete node its true split, and tells whether it has one."""
    choice = growth.choose(node)
    if node.children:
        kept = choice is not None and choice.host is None
        growth.counts["kept" if kept else "rolled_back"] += 1
        if kept:
            return True
        growth.roll_back(node)
    if choice is not None:
        growth.split(node, choice, eager=True)
    return choice is not None


def grow(growth: Growth) -> None:
    # Nodes that are sure to exist: those that wait for sums, and those that wait for their
    # children.
    undecided, decided = [growth.root] if growth.root.is_open else [], list[Node]()
    guessed: set[Node] = set()
    while undecided or decided:
        if complete := [node for node in undecided if growth.is_complete(node)]:
            undecided = [node for node in undecided if node not in complete]
            decided += [node for node in complete if _settle(growth, node)]
        elif divided := [node for node in decided if node.children]:
            decided = [node for node in decided if not node.children]
            undecided += [child for node in divided for child in node.children if child.is_open]
        elif fresh := [node for node in undecided if node not in guessed]:
            guessed.update(fresh)
            for node in fresh:
                if node.depth + 1 < growth.max_depth and (
                    guess := growth.choose(node, own_only=True)
                ):
                    growth.split(node, guess)
        else:
            growth.hear_hosts()


SCHEDULE = Schedule(grow, chunk_rows=lambda rows: max(2048, -(-rows // 8)), compact=True)
