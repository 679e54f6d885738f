"""A party's part of boosted trees. The guest has the trees, and a host the rules of its splits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, TypeAlias

from pydantic import Discriminator, Field, NonNegativeInt, PositiveInt, Tag

from vfl.data.rows import is_category
from vfl.data.rules import Rule
from vfl.data.target import objective_of
from vfl.model.parts import Model, ModelPart, Stored

# A node is named by its path: the root is 1, and the children of n are 2n and 2n + 1.
ROOT_PATH = 1
# The numbers of those of a host's splits in one tree that have only its own above them, by path.
Top: TypeAlias = dict[int, int]


def children_of(path: int) -> tuple[int, int]:
    return 2 * path, 2 * path + 1


class _Node(Stored):
    # The sum of h over the node's training rows, if it is known.
    cover: float | None = None


class Leaf(_Node):
    leaf: float


class _Branch(_Node):
    gain: float
    left: Tree
    right: Tree
    # The share of the node's training rows that went left, by their weights, if it is known.
    left_share: Annotated[float, Field(ge=0, le=1)] | None = None

    @property
    def share(self) -> float:
        """How much of a neutral gap goes left. The covers come close to the rows' share."""
        if self.left_share is not None:
            return self.left_share
        return self.left.cover / self.cover if self.left.cover and self.cover else 0.0


class GuestSplit(_Branch):
    rule: Rule


class HostSplit(_Branch):
    party: str
    # Its place among that host's `splits`.
    split: NonNegativeInt


def _kind_of(node: Any) -> str | None:
    fields = node if isinstance(node, dict) else getattr(node, "__dict__", ())
    return next((key for key in ("leaf", "rule", "party") if key in fields), None)


Branch: TypeAlias = GuestSplit | HostSplit
Tree: TypeAlias = Annotated[
    Annotated[Leaf, Tag("leaf")]
    | Annotated[GuestSplit, Tag("rule")]
    | Annotated[HostSplit, Tag("party")],
    Discriminator(_kind_of),
]


def splits_of(tree: Tree) -> Iterator[Branch]:
    if not isinstance(tree, Leaf):
        yield tree
        yield from splits_of(tree.left)
        yield from splits_of(tree.right)


def mean_of(tree: Tree) -> float:
    """Over the training rows, which is what a neutral gap gets."""
    if isinstance(tree, Leaf):
        return tree.leaf
    return tree.share * mean_of(tree.left) + (1 - tree.share) * mean_of(tree.right)


def top_of(tree: Tree, host: str, path: int = ROOT_PATH) -> Top:
    if not isinstance(tree, HostSplit) or tree.party != host:
        return {}
    left, right = children_of(path)
    return {path: tree.split} | top_of(tree.left, host, left) | top_of(tree.right, host, right)


def reads_own_column(rule: Rule, part: ModelPart) -> bool:
    kind = part.columns.get(rule.column)
    if is_category(kind):
        return rule.threshold is None
    return kind is not None and rule.category is None


class GuestTrees(Model):
    base_margins: list[float]
    # In each round, one for each output.
    trees: list[Tree]
    # With `scale_pos_weight`, it is added to every margin last, and restores the true rate.
    correction: float = 0.0

    @property
    def is_additive(self) -> bool:
        return all(len(list(splits_of(tree))) <= 1 for tree in self.trees)

    def own_splits(self) -> list[GuestSplit]:
        splits = (split for tree in self.trees for split in splits_of(tree))
        return [split for split in splits if isinstance(split, GuestSplit)]

    def host_splits(self, host: str) -> list[HostSplit]:
        """In the order of that host's part."""
        splits = (split for tree in self.trees for split in splits_of(tree))
        own = [split for split in splits if isinstance(split, HostSplit) and split.party == host]
        return sorted(own, key=lambda split: split.split)

    def tops(self, host: str) -> list[Top]:
        """Of the trees whose root is that host's."""
        return [top for tree in self.trees if (top := top_of(tree, host))]

    @property
    def rounds(self) -> int:
        return len(self.trees) // len(self.base_margins)

    def gain_shares(self, hosts: list[str]) -> tuple[dict[str, float], dict[str, list[float]]]:
        """The shares of all gain: of each of the guest's columns, and of each host's splits."""
        total = sum(split.gain for tree in self.trees for split in splits_of(tree))
        own: dict[str, float] = {}
        for split in self.own_splits():
            own[split.rule.column] = own.get(split.rule.column, 0) + split.gain / total
        return own, {
            host: [split.gain / total for split in self.host_splits(host)] for host in hosts
        }

    def used_columns(self) -> set[str]:
        return {split.rule.column for split in self.own_splits()}

    def count_splits(self) -> int:
        return sum(1 for tree in self.trees for _ in splits_of(tree))

    def fits(self, part: ModelPart) -> bool:
        assert part.target is not None
        own = self.own_splits()
        numbers = [[each.split for each in self.host_splits(host)] for host in part.parties[1:]]
        return (
            len(self.base_margins) == objective_of(part.target).outputs
            and all(reads_own_column(split.rule, part) for split in own)
            and all(each == list(range(len(each))) for each in numbers)
            and len(own) + sum(map(len, numbers)) == self.count_splits()
        )

    def why_no_reasons(self) -> str | None:
        splits = (split for tree in self.trees for split in splits_of(tree))
        if all(node.cover for split in splits for node in (split, split.left, split.right)):
            return None
        return (
            "Reasons need each node's cover, and this model has trees that were stored "
            "without. Train it anew, or predict without reasons."
        )


class HostSplits(Model):
    splits: list[Rule]
    # Each split's tree and its path in that tree, if the host knows them.
    places: list[tuple[NonNegativeInt, PositiveInt]] | None = None

    def tops(self) -> list[Top]:
        """Of the trees that have any of its splits."""
        tops: dict[int, Top] = {}
        for number, (tree, path) in enumerate(self.places or ()):
            tops.setdefault(tree, {})[path] = number
        return [tops[tree] for tree in sorted(tops)]

    def fits(self, part: ModelPart) -> bool:
        tops = self.tops()
        return all(reads_own_column(rule, part) for rule in self.splits) and all(
            path == ROOT_PATH or path // 2 in top for top in tops for path in top
        )

    def used_columns(self) -> set[str]:
        return {rule.column for rule in self.splits}
