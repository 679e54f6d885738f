"""Texts as numbers, in either decimal convention, and with a sign, a currency or a unit."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vfl_datasets.cells import mask
from vfl_datasets.scale import Floats, Mask

_GROUPING = "[ '’]"
# The point of Rs.500 belongs to the currency.
_PARTS = (
    r"(?s)^(?P<before>\D*\pL\.|\D*?)"
    r"(?P<number>[.,]?\d(?:[\d.,'’ ]*\d)?[.,]?(?:[eE][+-]?\d+)?)(?P<after>.*)$"
)
# The ISO 4217 codes that were in use on this day. With withdrawn or later ones, a column of names
# like MTL 5 would have amounts, and whether it did would depend on the version of Babel.
_CODES_AS_OF = (2025, 4, 1)
_OTHER_CODES = ("BTC", "CNH", "HRK", "RMB")
# Signs and words that mean one currency. $, ¥ and kr mean several. Models store the code as a
# column's unit, so this cannot follow the symbols of Babel, which change with its versions.
_SAME_AS = {
    word: code
    for code, words in {
        "AUD": "a$ au$",
        "BRL": "r$",
        "CAD": "ca$",
        "CHF": "chf",
        "CNY": "rmb",
        "CZK": "kč",
        "EUR": "€ eur euro euros",
        "GBP": "£ gbp",
        "HKD": "hk$",
        "ILS": "₪",
        "INR": "₹ inr",
        "JPY": "円 jpy",
        "KRW": "₩ 원",
        "NGN": "₦",
        "NZD": "nz$",
        "PLN": "zł",
        "RUB": "₽ руб",
        "SGD": "s$",
        "THB": "฿",
        "TRY": "₺",
        "UAH": "₴",
        "USD": "us$ usd",
        "VND": "₫",
    }.items()
    for word in words.split()
}
_LOCAL = ("kr", "rs", "fr", "sfr", "rp", "rm", "tl", "lei", "ksh", "tk", "dh", "s/", "元", "r")
_SHARED_SIGNS = {
    "$": ("USD", "CAD", "AUD", "NZD", "HKD", "SGD", "MXN"),
    "¥": ("JPY", "CNY"),
    "kr": ("SEK", "NOK", "DKK", "ISK"),
    "rs": ("INR", "PKR", "LKR", "NPR"),
    "fr": ("CHF",),
}
# These start names as often as amounts: R1, TOP 10.
_ALSO_NAMES = ("R", "RM", "RS", "RP", "FR", "KR", "TL", "TK", "DH", "ALL", "TOP", "CUP", "PHP")
_LONGEST_AFFIXES = 100
_MINUS = "-−–‒‐‑"
_WORD = r"(?:[^\W\d_]|[°‰/]|[$€£]/)(?:[^\W\d_]|[°/.·$€£])*[23]?"
# The plurals that do not just add an s.
_SINGULARS = {
    plural: singular
    for singular, plurals in {
        "anno": "anni",
        "child": "children",
        "dag": "dagen",
        "giorno": "giorni",
        "jaar": "jaren",
        "jahr": "jahre jahren",
        "maand": "maanden",
        "mes": "mes meses mese mesi mês",
        "monat": "monate monaten",
        "person": "people personen",
        "tag": "tage tagen",
        "woche": "wochen",
    }.items()
    for plural in plurals.split()
}


class _Affixes(NamedTuple):
    negative: bool
    # The empty text if there is none.
    unit: str
    # Only a number is written so, like -$5 or 5%.
    surely_number: bool
    # A name may well be written so, like 4G, 4WD or TOP 10.
    maybe_name: bool
    # A whole number that is written so is a code, like R123 or FR1001.
    maybe_code: bool


_NO_AFFIXES = _Affixes(
    negative=False, unit="", surely_number=True, maybe_name=False, maybe_code=False
)


@cache
def _currency_codes() -> frozenset[str]:
    # Imported here, since most files have no such codes.
    from babel.core import get_global

    in_use = {
        code
        for history in get_global("territory_currencies").values()
        for code, first, last, is_tender in history
        if is_tender and (first or _CODES_AS_OF) <= _CODES_AS_OF <= (last or _CODES_AS_OF)
    }
    return frozenset({*in_use, *_OTHER_CODES})


def _is_code(text: str) -> bool:
    return re.fullmatch("[A-Z]{3}", text) is not None and text in _currency_codes()


def _currency(text: str) -> str | None:
    word = text.lower().removesuffix(".")
    if word in _SAME_AS:
        return _SAME_AS[word]
    if _is_code(text):
        return text
    code, _, sign = text.partition(" ")
    if code in _SHARED_SIGNS.get(sign, ()):
        return code
    signs = "".join(each for each in word if not (each.isascii() and each.isalpha()))
    has_sign = len(signs) == 1 and unicodedata.category(signs) == "Sc"
    return word if word in _LOCAL or (has_sign and len(word) <= 4) else None


def is_currency(unit: str) -> bool:
    return _currency(unit) is not None


def may_be_same(one: str, other: str) -> bool:
    return one in _SHARED_SIGNS.get(other, ()) or other in _SHARED_SIGNS.get(one, ())


def _unit(before: str, after: str) -> str | None:
    first = before if before in ("", "%") else _currency(before)
    last = after if after in ("", "%") else _currency(after)
    if last is None and re.fullmatch(rf"{_WORD}( {_WORD}){{0,2}}", after):
        # 1 year and 2 years have one unit, but m and ms are two.
        word = after.lower().removesuffix(".")
        last = _SINGULARS.get(word) or re.sub(r"(?<=\w\w)s$", "", word)
    if first is None or last is None:
        return None
    if first == last or may_be_same(first, last):
        return last if _is_code(last) else first
    return f"{first} {last}".strip()


def _credit_or_debit(before: str, after: str) -> _Affixes | None:
    """DR is negative, as on a bank statement.

    A ledger marks only one side, and may mean the opposite. As the marks count as a unit, its bare
    amounts are an error.
    """
    side = re.fullmatch(r"(?i)(\S*? ?)\b([cd])r\.?", after.strip())
    currency = _unit(before.strip(), side[1].strip()) if side else None
    if side is None or currency is None or (currency and not is_currency(currency)):
        return None
    unit = f"{currency} CR/DR".strip()
    return _Affixes(side[2] in "dD", unit, surely_number=False, maybe_name=False, maybe_code=False)


def _read_affixes(before: str, after: str) -> _Affixes | None:
    """None if a number between these is no amount."""
    # The patterns below take quadratic time on a long text.
    if len(before) + len(after) > _LONGEST_AFFIXES:
        return None
    # An ordinal, or a code whose last digits are masked, like 941xx.
    if re.fullmatch("(?i)st|nd|rd|th|xx+", after):
        return None
    if booked := _credit_or_debit(before, after):
        return booked
    surely_number = bool(
        re.fullmatch(r"[-+−\s]*[$€£¥%]?[-+\s]*\0\s*[$€£¥%]?", f"{before}\0{after}")
    )
    initials = bool(re.fullmatch("[a-z]|[A-Z]{1,3}", after)) and not _is_code(after)
    maybe_name = initials or before.strip(" -").upper() in _ALSO_NAMES
    maybe_code = before.rstrip("-").upper() in _ALSO_NAMES and before not in ("Rs", "Rp", "kr")
    signs = []
    if "(" in before and ")" in after:
        signs.append("-")
        before, after = before.replace("(", "", 1), after.replace(")", "", 1)
    leading = rf"[+{re.escape(_MINUS)}]"
    # The hyphens of 5-year and of 1 - Low are no minus.
    trailing = rf"^[{re.escape(_MINUS)}](?![^\W\d_])|[{re.escape(_MINUS)}]$"
    signs += re.findall(leading, before) + re.findall(trailing, after)
    unit = _unit(re.sub(leading, "", before).strip(), re.sub(trailing, "", after).strip())
    if unit is None or len(signs) > 1:
        return None
    return _Affixes(signs not in ([], ["+"]), unit, surely_number, maybe_name, maybe_code)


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


def _take_apart(texts: pa.Array) -> tuple[pa.Array, list[_Affixes | None], pa.Array]:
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
    affixes = [_read_affixes(*pair.split("0", 1)) for pair in pairs.dictionary.to_pylist()]
    return numbers, affixes, pairs.indices


class Amounts:
    """Each attribute has an entry for each text."""

    def __init__(self, texts: pa.Array) -> None:
        self.fits, self._numbers = _fits(texts), texts
        affixes: list[_Affixes | None] = [_NO_AFFIXES]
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
