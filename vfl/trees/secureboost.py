"""SecureBoost (Cheng et al., 2019): a level at a time, each waiting for all hosts."""

from vfl.trees.growth import Growth
from vfl.trees.schedule import Schedule


def grow(growth: Growth) -> None:
    level = [growth.root]
    growth.hear_all()
    while level:
        for node in level:
            if node.is_open and (choice := growth.choose(node)):
                growth.split(node, choice)
        growth.hear_all()
        level = [child for node in level for child in node.children]


SCHEDULE = Schedule(grow, chunk_rows=lambda rows: rows, compact=False)
