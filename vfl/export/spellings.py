"""Regular expressions, in RE2's syntax, for the texts that vfl reads as one category.

vfl compares texts by a key, such as their small letters. ONNX cannot compute such a key. But the
key of a text is that of its characters in a row, so an expression can list, for each piece of a
key, the characters that give it.

It misses a few rare respellings: mathematical or squared letters, a letter with two accents of
which only one is composed, and a number with an exponent.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain

from vfl_datasets.categories import canonical
from vfl_datasets.cells import MISSING
from vfl_datasets.spellings import Spellings
from vfl_datasets.table import plain_text

# In characters of an expression. RE2 compiles one of this size in its default memory.
_LONGEST = 100_000
# Without the letters of formulas and those in squares, which would double each expression.
_CODE_POINTS = range(0x1D400), range(0x1D800, 0x1EE00), range(0x20000, 0x30000)


class TooLongError(ValueError):
    """A text has more spellings than an expression can hold."""


def _literal(text: str) -> str:
    return "".join(each if each.isalnum() else rf"\x{{{ord(each):x}}}" for each in text)


def _any_character(characters: Iterable[str]) -> str:
    return f"[{_literal(''.join(characters))}]"


def _any_of(patterns: Sequence[str]) -> str:
    pattern = patterns[0] if len(patterns) == 1 else f"(?:{'|'.join(patterns)})"
    if len(pattern) > _LONGEST:
        raise TooLongError
    return pattern


@cache
def _changeable() -> list[str]:
    """The characters that a key may write otherwise."""
    return [
        each
        for each in map(chr, chain(*_CODE_POINTS))
        if unicodedata.normalize("NFKD", each).casefold() != each
        or each.upper() != each
        or each.isspace()
        or unicodedata.category(each) == "Cf"
    ]


class _Inverse:
    """Of a key."""

    def __init__(self, key: Callable[[str], str]) -> None:
        self._of_plain_text = key
        self._sources = defaultdict[str, list[str]](list)
        for each in _changeable():
            self._sources[self._key(f"|{each}|")[1:-1]].append(each)
        unseen = self._sources.pop("")
        self._unseen = f"{_any_character(unseen)}*"
        self.margin = f"{_any_character([*filter(str.isspace, _changeable()), *unseen])}*"
        self._longest = max(map(len, self._sources))
        self._joins_spaces = self._key("|  |") == "| |"

    def _key(self, text: str) -> str:
        return unicodedata.normalize("NFD", self._of_plain_text(plain_text(text)))

    def _as_one_character(self, piece: str) -> list[str]:
        """An expression for the characters whose key is this piece, if there are any."""
        sources = [piece] * (len(piece) == 1) + self._sources.get(piece, [])
        if not sources:
            return []
        pattern = _any_character(dict.fromkeys(sources)) + self._unseen
        if piece == "i" == self._key("i\u0307"):
            # That is how a Turkish İ is made small.
            pattern += r"\x{307}?"
        return [f"(?:{pattern})+" if piece == " " and self._joins_spaces else pattern]

    def _spanning(self, key: str, cut: int) -> list[tuple[int, int]]:
        """The pieces across a cut that one character can give, as ß gives ss."""
        starts = range(max(0, cut - self._longest), cut)
        ends = range(cut + 1, min(len(key), cut + self._longest) + 1)
        return [(start, end) for start in starts for end in ends if key[start:end] in self._sources]

    def _spell(self, key: str) -> str:
        if len(key) < 2:
            return "".join(self._as_one_character(key))
        # Near the middle, where it parts as few characters as may be.
        cuts = sorted(range(1, len(key)), key=lambda cut: abs(2 * cut - len(key)))[:4]
        cut, spanning = min(((at, self._spanning(key, at)) for at in cuts), key=lambda c: len(c[1]))
        ways = [self._spell(key[:cut]) + self._spell(key[cut:])]
        for start, end in spanning:
            [across] = self._as_one_character(key[start:end])
            ways.append(self._spell(key[:start]) + across + self._spell(key[end:]))
        return _any_of(ways)

    def pattern(self, text: str) -> str:
        """For all texts with the key of this one, once they are trimmed."""
        return _any_of([_literal(text), self._spell(self._key(text))])


@cache
def _inverse(key: Callable[[str], str]) -> _Inverse:
    return _Inverse(key)


_EXACT, _LOWER = str, str.lower
_BY_CASE = {has_case: Spellings((), has_case).key_of for has_case in (False, True)}


def _trimmed(patterns: Sequence[str]) -> str:
    margin = _inverse(_EXACT).margin
    return margin + _any_of(patterns) + margin


def _canonical_forms(name: str) -> list[str]:
    """Those of the other texts that `canonical` turns into this one."""
    if name in ("true", "false"):
        return [_inverse(_LOWER).pattern(name)]
    if re.fullmatch(r"-?\d+", name):
        return [rf"\+?{name}(?:[.,](?:0|00|0000+))?"]
    return []


def of_gaps(missing: Sequence[str] | None) -> str:
    """`missing` is the job's list."""
    words = [_inverse(_LOWER).pattern(each) for each in (MISSING if missing is None else missing)]
    listed = [form for each in missing or () for form in _canonical_forms(canonical(each))]
    return _trimmed(["", *words, *listed])


def of_category(name: str, known: Spellings | None) -> str:
    """Without `known` spellings, case and spacing count."""
    key = _EXACT if known is None else _BY_CASE[known.has_case]
    return _trimmed([_inverse(key).pattern(name), *_canonical_forms(name)])


def of_equal_numbers(name: str) -> str | None:
    """The same number with more or fewer last zeros, if the name is one."""
    if not re.fullmatch(r"-?\d+(\.\d+)?", name):
        return None
    whole, _, fraction = name.partition(".")
    if fraction := fraction.rstrip("0"):
        return _trimmed([rf"{whole}\.{fraction}0*"])
    return _trimmed([*_canonical_forms(whole), rf"{whole}\.0+", *[r"0E-\d+"] * (whole == "0")])
