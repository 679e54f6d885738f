"""Which texts of a column are spellings of one category."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from vfl_datasets.table import fold

# A category with fewer rows is not stored, since it may point to a person.
_KNOWN_ROWS = 2
# Slips of the shift key are rarer than this, and a category would have some if this many were due.
_MOST_SLIPS, _SLIPS_DUE = 0.25, 10
_ANSWERS = ({"y", "n"}, {"yes", "no"}, {"m", "f"}, {"t", "f"})
# With one for "unknown" and one for "other".
_MOST_ANSWERS = 4


def _spaced(name: str) -> str:
    return " ".join(name.split())


def _caseless(name: str) -> str:
    """Turkish has an i with a dot and one without, and each has its own capital."""
    return fold(name).replace("i\u0307", "i").replace("\u0131", "i")


def _without_last_zeros(name: str) -> str:
    if re.fullmatch(r"0E-\d+", name):
        return "0"
    return name.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d+", name) else name


def _groups(rows: Mapping[str, int], has_case: bool) -> list[list[str]]:
    """The spellings of each category, the most common first."""
    groups = defaultdict(list)
    for name in sorted(rows, key=lambda name: (-rows[name], name)):
        groups[_spaced(name) if has_case else _caseless(name)].append(name)
    return list(groups.values())


def _is_code(spellings: list[str]) -> bool:
    """Like Aa, Baa, x12B or kQzt, and unlike a word such as Red or USA."""
    return any(
        " " not in each
        and (
            (len(each) <= 3 and len(set(each.lower())) < 3)
            or re.search(r"\d", each) is not None
            or each not in (each.lower(), each.upper(), each.title(), each.capitalize())
        )
        for each in spellings
    )


def _has_slips_only(spellings: list[str], rows: Mapping[str, int]) -> bool:
    """Whether these are initials like NY, which far fewer rows have as ny."""
    usual, *others = spellings
    are_initials = re.fullmatch(r"([A-Z])(?!\1)[A-Z]", usual) is not None
    return are_initials and others == [usual.lower()] and rows[usual] >= 2 * rows[others[0]]


def _case_tells_codes_apart(written: Mapping[str, int]) -> bool:
    """Careless typing changes the case of few rows, and in all categories alike."""
    rows = Counter[str]()
    for name, count in written.items():
        rows[_spaced(name)] += count
    groups = _groups(rows, has_case=False)
    twins = [group for group in groups if len(group) > 1]
    words = set(map(fold, rows))
    if not twins or any(both <= words and len(words) <= _MOST_ANSWERS for both in _ANSWERS):
        return False
    if all(_has_slips_only(group, rows) for group in twins):
        return False
    if not all(map(_is_code, twins)) or 2 * sum(map(_is_code, groups)) < len(groups):
        return False
    in_twins = sum(rows[name] for group in twins for name in group)
    slips = 1 - sum(rows[group[0]] for group in twins) / in_twins
    spared = [rows[name] for name, *others in groups if not others and name != name.swapcase()]
    return len(groups) == 1 or slips >= _MOST_SLIPS or slips * max(spared, default=0) >= _SLIPS_DUE


@dataclass(frozen=True)
class Spellings:
    """What training settles about a column of categories."""

    # Each as most of its rows had it.
    names: tuple[str, ...]
    # Whether Aa and AA are two.
    has_case: bool
    kind: Literal["category"] = "category"

    @classmethod
    def of(cls, names: Iterable[str]) -> Spellings:
        """For names that are known to differ."""
        own = tuple(names)
        return cls(own, has_case=len(set(map(_caseless, own))) < len(own))

    @classmethod
    def none_yet(cls, rows: Mapping[str, int]) -> Spellings:
        """For a column that has these texts in so many rows."""
        return cls((), _case_tells_codes_apart(rows))

    def key_of(self, name: str) -> str:
        return _spaced(name) if self.has_case else _caseless(name)

    def match(self, names: Iterable[str]) -> dict[str, str]:
        """The known spelling of those that have one. No text has a say in how another is read."""
        known = {self.key_of(name): name for name in self.names}
        numbers = {_without_last_zeros(name): name for name in self.names}
        exact = set(self.names)
        found = (
            (name, known.get(self.key_of(name)) or numbers.get(_without_last_zeros(name)))
            for name in names
        )
        return {name: name if name in exact else own for name, own in found if own is not None}

    def learn(self, rows: Mapping[str, int]) -> tuple[dict[str, str], Spellings]:
        """One spelling for each of these texts, and what is known after them."""
        spelt, names = self.match(rows), list(self.names)
        new = {name: count for name, count in rows.items() if name not in spelt}
        for group in _groups(new, self.has_case):
            spelt |= dict.fromkeys(group, usual := _spaced(group[0]))
            if sum(new[name] for name in group) >= _KNOWN_ROWS:
                names.append(usual)
        return spelt, Spellings(tuple(sorted(names)), self.has_case)
