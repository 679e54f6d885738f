"""Lengths of time in words, like 3yrs 4mon, 1 year and 2 months, 1h 30m or P3Y4M."""

import re
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from vfl_datasets.scale import Floats

# The longest first. A month is a twelfth of a year of 365¼ days.
_SECONDS = {
    "year": 31_557_600,
    "month": 2_629_800,
    "week": 604_800,
    "day": 86_400,
    "hour": 3600,
    "minute": 60,
    "second": 1,
}
_UNITS = {
    word: unit
    for unit, words in {
        "year": "y yr year jahr jahre jahren an année año ano anno anni jaar jaren 年",
        "month": "mo mon mos mth mnth month monat monate monaten mois mes mês meses mese mesi "
        "maand maanden mnd 个月 ヶ月 か月",
        "week": "w wk week woche wochen semaine semana settimana settimane weken",
        "day": "d day tag tage tagen jour día dia giorno giorni dag dagen 天",
        "hour": "h hr hour std stunde stunden heure hora ora ore uur",
        "minute": "min minute minuten minuto minuti minuut",
        "second": "s sec second sek sekunde sekunden seconde segundo secondi seconden",
    }.items()
    for stem in words.split()
    for word in (stem, f"{stem}s" if len(stem) > 1 else stem)
}
# What these letters stand for, in a column that is counted in each unit. French days and Dutch
# years are both j.
_LETTERS = {
    **{unit: {"m": "month"} for unit in ("year", "month")},
    **{unit: {"j": "day"} for unit in ("week", "day")},
    **{unit: {"m": "minute", "j": "day"} for unit in ("hour", "minute", "second")},
}
_PART = r"(\d{1,9}(?:[.,]\d\d?)?) ?([^\W\d_]+)(?:\(s\))?\.?"
_WHOLE = re.compile(rf"-?{_PART}(?:[ ,:/-]*(?:(?:and|und|et|y|e|en|&) )?{_PART}){{0,6}}")


def unit_named(word: str | None) -> str | None:
    return _UNITS.get(word or "")


def _parts(text: str) -> list[tuple[str, str]]:
    """Each number with its unit, or with m or j where nothing in the text tells which that is."""
    text = re.sub(r" (ago|old)$", "", re.sub(r"(?<![^\d ])J\b", "y", text).lower())
    if iso := re.fullmatch(r"p([\d.,ymwd]*)(?:t([\d.,hms]+))?", text):
        text = iso[1].replace("m", "mo") + (iso[2] or "").replace("m", "min")
    if not _WHOLE.fullmatch(text):
        return []
    parts = [(number, _UNITS.get(word, word)) for number, word in re.findall(_PART, text)]
    units = [unit for _, unit in parts]
    if not {*units} <= {*_SECONDS, "m", "j", "a"}:
        return []
    if len(parts) == 1:
        return [] if units == ["a"] else parts
    starts_with_years = units[0] in ("j", "a") and units[1] in ("m", "month")
    if starts_with_years:
        units[0] = "year"
    if "a" in units:
        return []
    units = ["day" if unit == "j" else unit for unit in units]
    is_month = units[0] == "year" or (units[0] == "m" and units[1] in ("week", "day"))
    m = "month" if is_month else "minute"
    parts = [(part[0], m if unit == "m" else unit) for part, unit in zip(parts, units, strict=True)]
    lengths = [_SECONDS[unit] for _, unit in parts]
    return parts if lengths == sorted(set(lengths), reverse=True) else []


def read_durations(texts: Sequence[str], unit: str | None) -> tuple[Floats, str] | None:
    """In `unit`, or else in one that suits the texts, with NaN for a text that is no duration.

    None if none is.
    """
    parts = [_parts(text) for text in texts]
    used = {each for own in parts for _, each in own}
    if not used:
        return None
    if unit is None and len(used) == 1 and used <= {*_SECONDS}:
        [unit] = used
    elif unit is None:
        has_clock = not used.isdisjoint(("hour", "minute", "second"))
        unit = "month" if used & {"year", "month"} else "minute" if has_clock else "day"
    seconds = _SECONDS | {letter: _SECONDS[own] for letter, own in _LETTERS[unit].items()}
    values = np.full(len(texts), np.nan)
    for at, own in enumerate(parts):
        if own and all(each in seconds for _, each in own):
            total = sum(Fraction(number.replace(",", ".")) * seconds[each] for number, each in own)
            values[at] = (-total if texts[at].startswith("-") else total) / _SECONDS[unit]
    return values, unit
