"""The nodes that a host's trees have had in a stage. Both sides remember the same ones."""

from typing import TypeAlias, TypeVar

T = TypeVar("T")
# For each split above the node, the candidates that the guest chose, and whether it lies left.
Path: TypeAlias = tuple[tuple[tuple[int, ...], bool], ...]
ROOT: Path = ()
_MOST_NODES = 4096


def paths_below(path: Path, tied: list[int]) -> tuple[Path, Path]:
    return (*path, (tuple(tied), True)), (*path, (tuple(tied), False))


def forget_if_many(nodes: dict[Path, T], trees: int, max_depth: int) -> None:
    """After so many trees. The root stays.

    A host also keeps nodes that it has not offered, so the sides could not agree by their number.
    """
    if trees % max(1, _MOST_NODES >> max_depth) == 0:
        for path in [each for each in nodes if each != ROOT]:
            del nodes[path]
