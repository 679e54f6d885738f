"""Texts as numbers, in either decimal convention and with what stands around them."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vfl_datasets.cells import mask
from vfl_datasets.scale import Floats, Mask
from vfl_datasets.units import Affixes, read_affixes

_GROUPING = "[ '’]"
# The point of Rs.500 belongs to the currency.
_PARTS = (
    r"(?s)^(?P<before>\D*\pL\.|\D*?)"
    r"(?P<number>[.,]?\d(?:[\d.,'’ ]*\d)?[.,]?(?:[eE][+-]?\d+)?)(?P<after>.*)$"
)
_NO_AFFIXES = Affixes(
    negative=False, unit="", surely_number=True, maybe_name=False, maybe_code=False
)


def _pattern(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    # Groups of two are the Indian lakh and crore.
    grouped = rf"[1-9]\d{{0,2}}(({group}\d{{2,3}})*{group}\d{{3}}|({_GROUPING}\d{{3}})+)"
    return rf"^[+-]?((\d+|{grouped})({point}\d*)?|{point}\d+)([eE][+-]?\d+)?$"


def _fits(texts: pa.Array) -> dict[str, Mask]:
    return {mark: mask(pc.match_substring_regex(texts, _pattern(mark))) for mark in ".,"}


def _narrow(character: str) -> str:
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    wide = unicodedata.east_asian_width(character) == "F"
    return unicodedata.normalize("NFKC", character) if wide else character


def _with_ascii_digits(texts: pa.Array) -> pa.Array:
    if not pc.any(pc.match_substring_regex(texts, r"[^\P{Nd}0-9]|[！-～￠-￦]")).as_py():
        return texts
    return pa.array(["".join(map(_narrow, text)) for text in texts.to_pylist()], pa.string())


def _take_apart(texts: pa.Array) -> tuple[pa.Array, list[Affixes | None], pa.Array]:
    """The bare numbers, the distinct affixes, and which of those each text has."""
    for pattern, plain in (
        ("(?i)^true$", "1"),
        ("(?i)^false$", "0"),
        # 12,- is twelve and no cents.
        (r"(\d)[.,][-–—]{1,2}($|\s)", r"\1\2"),
        (r"(\d) ?/-$", r"\1"),
        # The accounting format of a spreadsheet writes zero as $ - or as - €.
        (r"^([A-Z]{0,2}\p{Sc}) *-$|^- +(\p{Sc})$", r"\1 0 \2"),
        # Only with cents, since 30+ is a range.
        (r"([.,]\d\d)\+$", r"\1"),
        (r"(?i)% ?(p\.? ?a\.?|apr)$", "%"),
    ):
        texts = pc.replace_substring_regex(texts, pattern, plain)
    parts = pc.extract_regex(_with_ascii_digits(texts), _PARTS)
    before, numbers, after = (part.fill_null("") for part in parts.flatten())
    # No digit stands before the number, so the first one divides the pair.
    pairs = pc.binary_join_element_wise(before, after, "0").dictionary_encode()
    affixes = [read_affixes(*pair.split("0", 1)) for pair in pairs.dictionary.to_pylist()]
    return numbers, affixes, pairs.indices


class Amounts:
    """Each attribute has an entry for each text."""

    def __init__(self, texts: pa.Array) -> None:
        self.fits, self._numbers = _fits(texts), texts
        affixes: list[Affixes | None] = [_NO_AFFIXES]
        which = np.zeros(len(texts), np.int32)
        if (others := ~self.fits_either()).any():
            numbers, found, positions = _take_apart(texts.filter(pa.array(others)))
            self._numbers = pc.replace_with_mask(texts, pa.array(others), numbers)
            affixes += found
            which[others] = positions.to_numpy() + 1
            is_amount = np.array([each is not None for each in affixes])[which[others]]
            for mark, fits in _fits(numbers).items():
                self.fits[mark][others] = fits & is_amount
        known = [each or _NO_AFFIXES for each in affixes]
        # The empty text comes first.
        self.unit_names = sorted({each.unit for each in known})
        places = {name: place for place, name in enumerate(self.unit_names)}
        self.units = np.array([places[each.unit] for each in known], np.int32)[which]
        self._negative = np.array([each.negative for each in known])[which]
        self.surely_number = np.array([each.surely_number for each in known])[which]
        self.maybe_name = np.array([each.maybe_name for each in known])[which]
        self._maybe_code = np.array([each.maybe_code for each in known])[which]

    def fits_either(self) -> Mask:
        return self.fits["."] | self.fits[","]

    def only(self, mark: str) -> Mask:
        """The texts that the other convention cannot read."""
        return self.fits[mark] & ~self.fits["," if mark == "." else "."]

    def has(self, mark: str) -> Mask:
        return mask(pc.match_substring(self._numbers, mark)) & self.fits["."]

    def are_codes(self) -> Mask:
        """Whole numbers beside letters, with a zero in front or a prefix that many codes have."""
        whole = mask(pc.match_substring_regex(self._numbers, r"^\d+$"))
        padded = mask(pc.starts_with(self._numbers, "0")) & ~self.is_zero() & (self.units > 0)
        return np.asarray(whole & (self._maybe_code | padded))

    def is_zero(self) -> Mask:
        return mask(pc.match_substring_regex(self._numbers, "^[0.,]+$"))

    def values(self, decimal: str) -> Floats:
        """NaN where the text is no number."""
        cells = pc.if_else(self.fits[decimal], self._numbers, None)
        group = "," if decimal == "." else r"\."
        cells = pc.replace_substring_regex(cells, rf"^\+|{group}|{_GROUPING}", "")
        parsed = (
            pc.replace_substring(cells, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
        )
        divisors = np.array([100 if name == "%" else 1 for name in self.unit_names])[self.units]
        return np.asarray(np.where(self._negative, -parsed, parsed) / divisors, np.float64)
