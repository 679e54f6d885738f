"""The nodes that a host's trees have had in a stage. Both sides remember the same ones."""

from typing import TypeAlias, TypeVar

T = TypeVar("T")
# For each split above the node, the candidates that the guest chose, and whether it lies left.
Path: TypeAlias = tuple[tuple[tuple[int, ...], bool], ...]
ROOT: Path = ()
_MOST_NODES = 4096


def paths_below(path: Path, tied: list[int]) -> tuple[Path, Path]:
    return (*path, (tuple(tied), True)), (*path, (tuple(tied), False))


def forget_if_many(nodes: dict[Path, T]) -> None:
    """Between two trees. The root stays."""
    if len(nodes) > _MOST_NODES:
        for path in [each for each in nodes if each != ROOT]:
            del nodes[path]
