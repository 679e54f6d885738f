"""Texts as dates and times, in every order of day, month and year."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vfl_datasets import short_years
from vfl_datasets.cells import mask
from vfl_datasets.scale import EPOCH, Floats, Mask, Measured, Scale, serial
from vfl_datasets.table import Table, fold

_UNIX_EPOCH = (datetime(1970, 1, 1) - EPOCH).days
_SECOND, _DAY = 1_000_000, 86_400_000_000
# The years 1910 to 2119.
_SERIALS = (3654, 80_354)
# What databases write for "never".
_NEVER = (1, 2999, 3000, 4712, 9999)
_LONGEST = 60

DAY_FIRST, _MONTH_FIRST, YEAR_FIRST = _ORDERS = ("%d/%m/%Y", "%m/%d/%Y", "%y/%m/%d")
# The formats of what `_normalise` gives, each with the orders under which it holds.
_FORMATS = {
    "%Y/%m/%d": _ORDERS,
    "%d/%m/%Y": (DAY_FIRST,),
    "%d/%m/%y": (DAY_FIRST,),
    "%m/%d/%Y": (_MONTH_FIRST,),
    "%m/%d/%y": (_MONTH_FIRST,),
    "%y/%m/%d": (YEAR_FIRST,),
    "m%m/%d/%Y": _ORDERS,
    "m%m/%d/%y": _ORDERS,
    "m%m/%Y/%d": _ORDERS,
}
_FIELDS = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r"(?P<day>\d\d?)"}
# Another language here would turn some categories of stored models into dates.
_MONTH_LOCALES = ("en", "de", "de_AT", "fr", "es", "it", "pt", "nl")
_WEEKDAY_LOCALES = ("en", "de", "fr", "es")
_FILLERS = {
    *("t", "st", "nd", "rd", "th", "of", "at", "de", "del", "er", "le", "a", "um", "г"),
    *("年", "月", "日", "년", "월", "일"),
}
# Hours east of Greenwich. CST, IST and BST are taken as American, Indian and British.
_ZONES = {
    name: hours
    for hours, names in {
        -10: "HST",
        -9: "AKST",
        -8: "PST AKDT",
        -7: "MST PDT",
        -6: "CST MDT",
        -5: "EST CDT",
        -4: "AST EDT",
        -3: "ADT BRT",
        0: "Z UT UTC GMT WET",
        1: "CET MEZ BST WEST WAT",
        2: "CEST MESZ EET SAST",
        3: "EEST MSK EAT",
        5.5: "IST",
        7: "WIB",
        8: "HKT SGT AWST",
        9: "JST KST",
        9.5: "ACST",
        10: "AEST",
        10.5: "ACDT",
        11: "AEDT",
        12: "NZST",
        13: "NZDT",
    }.items()
    for name in names.split()
}
_CLOCK = (
    r"(?i)^(?P<day>|.*?[\sT:_+-])(?P<hour>\d{1,3}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:\.\d+)?))?\s*(?:(?P<half>[ap])\.?\s?m\b\.?)?\s*(?P<rest>.*)$"
)
# Other ways to write a clock, such as 20240105T103000, 2024-01-05-10.30.00, 10h30 and 3 PM.
_RESPELLINGS = (
    (r"(\d+)[‐‑–](\w+)[‐‑–](\d+)", r"\1-\2-\3"),
    (r"^(\d\d?:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?),? (\d+[-./]\w+[-./]\d+)$", r"\2 \1"),
    (r"^(\d{4}-\d\d-\d\d)[T_ ](\d\d)-(\d\d)-(\d\d)", r"\1 \2:\3:\4"),
    (r"^(\d{4})(\d\d)(\d\d)([T ]\d\d:)", r"\1-\2-\3\4"),
    (r"^(\d{4})(\d\d)(\d\d)[T ](\d\d)(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    (r"(\d.*\d[ -]\d\d?)\.(\d\d)\.(\d\d)\b", r"\1:\2:\3"),
    (r"(:\d\d:\d\d)[,:](\d{3})", r"\1.\2"),
    (r"(\d\d?)[時时](\d\d)分(\d\d)秒", r" \1:\2:\3"),
    (r"(\d\d?)[時时](\d\d)分", r" \1:\2"),
    (r"^(\d{4}-\d\d-\d\d)(Z|[+-]\d\d:\d\d)$", r"\1 00:00\2"),
    (r"(^| )(\d\d?)h(\d\d)$", r"\1\2:\3"),
    (r"(?i)(^| )(\d\d?) ?([ap]m)$", r"\1\2:00 \3"),
)


def order_of(date_format: str | None) -> str | None:
    """Which of _ORDERS a format settles, if any."""
    first = re.search("%[dmyY]", re.sub("%[bB]", "%m", date_format or ""))
    return next((order for order in _ORDERS if first and order.startswith(first[0])), None)


def _read_zone(text: str) -> float | str | None:
    """Seconds east of Greenwich, or a name like Europe/Paris."""
    if text in ("", "Uhr"):
        return 0.0
    if offset := re.fullmatch(
        r"(?:UTC|GMT)? ?([+-])(\d\d?):?(\d\d)?(?: ?[\[(].*[\])]| [A-Za-z/_]+)?", text
    ):
        return float(f"{offset[1]}{int(offset[2]) * 3600 + int(offset[3] or 0) * 60}")
    if text.upper() in _ZONES:
        return _ZONES[text.upper()] * 3600.0
    named = re.fullmatch(r"\[?([A-Za-z]+(?:/[A-Za-z_-]+)+)\]?", text)
    return named[1] if named else None


def _floats(array: pa.Array | pa.ChunkedArray) -> Floats:
    return np.array(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _in_days(moments: pa.Array | pa.ChunkedArray, start: int) -> Floats:
    """From microseconds, so that a moment gets the same float however it was stored."""
    counts = moments.cast(pa.int64())
    micros = counts.fill_null(0).to_numpy() + start * _DAY
    return np.where(mask(counts.is_null()), np.nan, micros / _DAY)


def _without_accents(text: str) -> str:
    letters = unicodedata.normalize("NFD", fold(text))
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", letters))


@cache
def _names(kind: str, locales: tuple[str, ...], shortest: int) -> dict[str, int]:
    """The names of the "months" or the "days", whole and cut short, each with its number."""
    # Imported here, since most files have no such names.
    from babel import Locale

    return {
        _without_accents(name)[:length]: number
        for locale in locales
        for number, name in getattr(Locale.parse(locale), kind)["format"]["wide"].items()
        for length in (*range(shortest, 6), None)
    }


@cache
def _months() -> dict[str, int]:
    months = _names("months", _MONTH_LOCALES, 3)
    months = months | dict.fromkeys(("mae", "maer", "maerz", "mrz", "mrt"), 3)
    # Both juin and juillet start so.
    del months["jui"]
    return months


def _is_weekday(word: str) -> bool:
    return len(word) > 1 and word in _names("days", _WEEKDAY_LOCALES, 2) and word not in _months()


def _period(text: str) -> str | None:
    """The first day of a month, a quarter or a week."""
    if found := re.fullmatch(r"(\d{4}) ?(?:-m|[-/m年년]) ?(\d\d?)[月월]?", text):
        return f"m{int(found[2])}/1/{int(found[1]):04}"
    if found := re.fullmatch(r"(\d\d?)[-/](\d{4})", text):
        return f"m{int(found[1])}/1/{int(found[2]):04}"
    if found := re.fullmatch(r"(\d{4})[-/ ]?q([1-4])", text):
        return f"m{3 * int(found[2]) - 2}/1/{found[1]}"
    if found := re.fullmatch(r"(q[1-4]|[1-4]q)(?:[-/ ]?(\d{4})|(?:[-/ ]| ?')(\d\d))", text):
        return f"m{3 * int(found[1].strip('q')) - 2}/1/{found[2] or found[3]}"
    if found := re.fullmatch(r"(\d{4})-?w(\d\d)(?:-?([1-7]))?", text):
        with suppress(ValueError):
            day = date.fromisocalendar(int(found[1]), int(found[2]), int(found[3] or 1))
            return day.isoformat().replace("-", "/")
    return None


def _normalise(text: str) -> str | None:
    """A day's numbers between slashes. A month that cannot be the day comes first, as in m7."""
    text = _without_accents(text)
    if period := _period(text):
        return period
    numbers = re.findall("[0-9]+", text)
    words = re.findall(r"[^0-9\s,./'()_-]+", text)
    if len(numbers) == 3:
        # 1.2.10 is a version.
        has_year = len(numbers[0]) == 4 or len(numbers[2]) == 4
        if not has_year and not re.search(r"\d([-/])\d\d?\1\d|\d\d\.\d\d\.\d\d", text):
            return None
        is_date = all(word in _FILLERS or _is_weekday(word) for word in words)
        return "/".join(numbers) if is_date else None
    # Jan-24 is how a spreadsheet shows a month.
    if len(numbers) == 1 and (len(numbers[0]) == 4 or re.fullmatch(r"\D+[-']\d\d", text)):
        numbers = ["1", *numbers]
    if len(numbers) != 2:
        return None
    month = None
    for word in words:
        # The last month counts, since mar is also short for Tuesday.
        if len(word) > 2 and word in _months():
            month = _months()[word]
        elif word not in _FILLERS and not _is_weekday(word):
            return None
    return "/".join([f"m{month}", *numbers]) if month else None


def _is_plausible(years: NDArray[np.int64]) -> Mask:
    return np.asarray(((years >= 1750) & (years <= 2300)) | np.isin(years, _NEVER))


def _strptime(texts: pa.Array, form: str, last_year: int) -> Floats:
    """Serial numbers, or NaN where a text is no day in this format."""
    # Arrow takes 24 for %Y, and reads 31 February as a day in March. So both are checked.
    shape = re.sub("%.", lambda field: _FIELDS[field[0]], f"^{form}$")
    [written_days] = pc.extract_regex(texts, shape).flatten()
    if written_days.null_count == len(texts):
        return np.full(len(texts), np.nan)
    moments = pc.strptime(texts, form, "s", error_is_null=True)
    is_real = pc.equal(pc.day(moments), written_days.cast(pa.int64())).fill_null(False)
    years = pc.year(moments).fill_null(0).to_numpy()
    serials = _floats(moments.cast(pa.int64())) / (_DAY // _SECOND) + _UNIX_EPOCH
    if "%y" in form:
        serials = short_years.up_to(last_year, serials)
    return np.where(mask(is_real) & _is_plausible(years), serials, np.nan)


def _by_date_format(text: str, date_format: str, last_year: int) -> float | None:
    """The job may use all of Python's directives, such as %f and %V, which Arrow lacks."""
    for form in (date_format, re.sub(r"[\sT]*%[HI].*", "", date_format)):
        if text.isdigit():
            # A number loses the zero of a day or month in front.
            width = len(EPOCH.strftime(form))
            if len(text) + form.startswith(("%d", "%m")) < width:
                continue
            text = text.zfill(width)
        with suppress(ValueError):
            moment = datetime.strptime(text, form)
            if "%y" in form:
                moment = moment.replace(year=last_year - (last_year - moment.year) % 100)
            if _is_plausible(np.array(moment.year)):
                return serial(moment)
    return None


def _read_days(texts: list[str], date_format: str | None, last_year: int) -> dict[str, Floats]:
    """Serial numbers or NaN, under each order."""
    stated = np.full(len(texts), np.nan)
    if date_format:
        stated[:] = [
            _by_date_format(text, date_format, last_year) if text else None for text in texts
        ]
    days = dict.fromkeys(_ORDERS, stated)
    normalised = pa.array(map(_normalise, texts), pa.string())
    if normalised.null_count < len(texts):
        for form, orders in _FORMATS.items():
            found = _strptime(normalised, form, last_year)
            for order in orders:
                days[order] = np.where(np.isnan(days[order]), found, days[order])
    return days


def read_typed(table: Table, name: str, rules: Scale) -> Measured | None:
    """None unless Arrow has the column as dates, times or durations."""
    column = table.columns[name]
    stored = column.type
    if pa.types.is_timestamp(stored) or pa.types.is_date(stored):
        moments = column.cast(pa.timestamp("us", getattr(stored, "tz", None)), safe=False)
        return Measured(_in_days(moments, _UNIX_EPOCH), replace(rules, kind="date"))
    if pa.types.is_time(stored) or pa.types.is_duration(stored):
        fine = pa.time64("us") if pa.types.is_time(stored) else pa.duration("us")
        return Measured(_in_days(column.cast(fine, safe=False), 0), replace(rules, kind="time"))
    return None


def _clocks(texts: pa.Array) -> tuple[Floats, pa.Array, pa.Array]:
    """The microseconds on each text's clock or NaN, and what stands before and after it."""
    parts = pc.extract_regex(texts, _CLOCK)
    day, hour, minute, second, half, rest = parts.flatten()
    hours, minutes = _floats(hour), _floats(minute)
    seconds = np.nan_to_num(_floats(pc.if_else(pc.equal(second, ""), None, second)))
    half = pc.utf8_lower(half.fill_null(""))
    hours[mask(pc.equal(half, "a")) & (hours == 12)] = 0
    hours[mask(pc.equal(half, "p")) & (hours < 12)] += 12
    micros = (hours * 60 + minutes) * 60 * _SECOND + np.floor(seconds * _SECOND + 1e-4)
    return micros, pc.coalesce(day, texts), rest.fill_null("")


def _local_to_utc(micros: Floats, zone: str) -> Floats:
    known = ~np.isnan(micros)
    local = pa.array(micros[known].astype(np.int64) - _UNIX_EPOCH * _DAY, pa.timestamp("us"))
    utc = np.full(len(micros), np.nan)
    with suppress(pa.ArrowInvalid):
        moments = pc.assume_timezone(local, zone, ambiguous="earliest", nonexistent="latest")
        utc[known] = moments.cast(pa.int64()).to_numpy() + _UNIX_EPOCH * _DAY
    return utc


class Moments:
    """Texts as dates under each of the orders of day, month and year, and as times."""

    def __init__(self, texts: pa.Array, scale: Scale) -> None:
        date_format = scale.date_format
        if not scale.at_face_value:
            date_format = short_years.without_century(date_format)
        self.times = np.full(len(texts), np.nan)
        iso = None if date_format else self._read_iso(texts)
        self.dates = dict.fromkeys(_ORDERS, self.times if iso is None else iso)
        if iso is None:
            self._read(texts, date_format, scale.last_year or short_years.USUAL_LAST_YEAR)

    @staticmethod
    def _read_iso(texts: pa.Array) -> Floats | None:
        filled = pc.if_else(pc.equal(texts, ""), None, texts)
        if pc.all(pc.match_substring_regex(filled, r"^(19|20)\d\d-")).as_py():
            for zone in (None, "UTC"):
                with suppress(pa.ArrowInvalid):
                    return _in_days(filled.cast(pa.timestamp("us", zone)), _UNIX_EPOCH)
        return None

    def _read(self, texts: pa.Array, date_format: str | None, last_year: int) -> None:
        for pattern, usual in _RESPELLINGS:
            texts = pc.replace_substring_regex(texts, pattern, usual, max_replacements=1)
        clocks, before, after = _clocks(texts)
        pairs = pc.binary_join_element_wise(before, after, "\n").dictionary_encode()
        which, count = pairs.indices.to_numpy(), len(pairs.dictionary)
        days, durations, offsets = [""] * count, np.full(count, np.nan), np.zeros(count)
        places: dict[str, list[int]] = {}
        for at, pair in enumerate(pairs.dictionary.to_pylist()):
            day, _, rest = pair.rpartition("\n")
            # Unix writes the year last: Fri Jan 5 10:30:00 UTC 2024.
            if late_year := re.fullmatch(r"(|.* )(\d{4})", rest):
                day, rest = f"{day} {late_year[2]}", late_year[1].strip()
            if (zone := _read_zone(rest)) is None:
                continue
            if isinstance(zone, str):
                places.setdefault(zone, []).append(at)
            else:
                offsets[at] = zone * _SECOND
            if whole := re.fullmatch(r"(?:(-?\d{1,6}) days?,? \+?)?", day):
                durations[at] = int(whole[1] or 0)
            elif len(day) <= _LONGEST:
                days[at] = re.sub(r"(?<=\d)T$|[\s:_-]+$", "", day)
        self.times = (durations[which] * _DAY + clocks - offsets[which]) / _DAY
        for order, start in _read_days(days, date_format, last_year).items():
            micros = np.rint(start[which] * _DAY) + np.nan_to_num(clocks) - offsets[which]
            for zone_name, positions in places.items():
                there = np.isin(which, positions)
                micros[there] = _local_to_utc(micros[there], zone_name)
            self.dates[order] = micros / _DAY

    def are_dates(self) -> Mask:
        return np.asarray(~np.isnan(list(self.dates.values())).all(axis=0))


def bare_numbers(texts: pa.Array, kind: str) -> Floats:
    """Serial numbers, which a cell shows once it has lost its format, and 20240105 or 202401."""
    texts = pc.replace_substring(texts, ",", ".")
    numbers = _floats(pc.if_else(pc.match_substring_regex(texts, r"^\d+(\.\d+)?$"), texts, None))
    least, most = (0, 1) if kind == "time" else _SERIALS
    found = np.where((least <= numbers) & (numbers <= most), numbers, np.nan)
    if kind == "date":
        texts = pc.replace_substring_regex(texts, r"^(\d{6})(\.0+)?$", r"\101")
        compact = pc.replace_substring_regex(texts, r"^(\d{4})(\d\d)(\d\d)(\.0+)?$", r"\1-\2-\3")
        eight_digits = pc.if_else(pc.equal(compact, texts), "", compact)
        found = np.fmax(found, Moments(eight_digits, Scale()).dates[DAY_FIRST])
    return np.asarray(found)
