"""What a model itself tells about the columns that it uses. It stands in for a missing profile."""

from dataclasses import dataclass
from typing import TypeAlias

from vfl.data.rules import Rule


@dataclass(frozen=True)
class Moments:
    mean: float
    deviation: float


@dataclass(frozen=True)
class Frequencies:
    # Of all rows, by category. The empty text stands for a gap.
    shares: dict[str, float]


@dataclass(frozen=True)
class Cuts:
    """Training had rows on both sides of each."""

    thresholds: frozenset[float]
    categories: frozenset[str]
    # Whether a split shows that there were gaps.
    had_gaps: bool


Clue: TypeAlias = Moments | Frequencies | Cuts


def clues_of_rules(rules: list[Rule]) -> dict[str, Clue]:
    by_column: dict[str, list[Rule]] = {}
    for rule in rules:
        by_column.setdefault(rule.column, []).append(rule)
    return {
        name: Cuts(
            frozenset(rule.threshold for rule in own if rule.threshold is not None),
            frozenset(rule.category for rule in own if rule.category is not None),
            any(
                rule.missing_left or (rule.threshold is None and rule.category is None)
                for rule in own
            ),
        )
        for name, own in by_column.items()
    }
