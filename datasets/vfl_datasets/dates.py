"""A column of dates or times, as the numbers that a spreadsheet keeps for them.

General parsers guess for each cell: they swap day and month where that fits, and fill gaps from
today's date. A column needs one reading for all its cells, the same in any year. So each text is
parsed in every order of day, month and year, and the column as a whole settles the order.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vfl_datasets import cells
from vfl_datasets.cells import Written, mask
from vfl_datasets.errors import DataError
from vfl_datasets.scale import Floats, Mask, Measured, Scale, Warn
from vfl_datasets.table import Stored, Table, fold

# The day from which spreadsheets count, so that a date and its serial number are the same value.
EPOCH = datetime(1899, 12, 30)
_UNIX_EPOCH = (datetime(1970, 1, 1) - EPOCH).days
_SECOND, _DAY = 1_000_000, 86_400_000_000
# The years 1910 to 2119.
_SERIALS = (3654, 80_354)
# As in spreadsheets, 29 is 2029 and 30 is 1930.
_LAST_SHORT_YEAR = 2029
_CENTURY = 36_525
# What databases write for "never".
_NEVER = (1, 2999, 3000, 4712, 9999)
# Texts that are tried before all are.
_SAMPLE = 50
_LONGEST = 60

_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = _ORDERS = ("%d/%m/%Y", "%m/%d/%Y", "%y/%m/%d")
# The formats of what `_normalise` gives, each with the orders under which it holds.
_FORMATS = {
    "%Y/%m/%d": _ORDERS,
    "%d/%m/%Y": (_DAY_FIRST,),
    "%d/%m/%y": (_DAY_FIRST,),
    "%m/%d/%Y": (_MONTH_FIRST,),
    "%m/%d/%y": (_MONTH_FIRST,),
    "%y/%m/%d": (_YEAR_FIRST,),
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


def serial(moment: datetime) -> float:
    return (moment - EPOCH) / timedelta(days=1)


def _order_of(date_format: str | None) -> str | None:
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


def _strptime(texts: pa.Array, form: str) -> Floats:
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
        serials[years > _LAST_SHORT_YEAR] -= _CENTURY
    return np.where(mask(is_real) & _is_plausible(years), serials, np.nan)


def _by_date_format(text: str, date_format: str) -> float | None:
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
            if "%y" in form and moment.year > _LAST_SHORT_YEAR:
                moment = moment.replace(year=moment.year - 100)
            if _is_plausible(np.array(moment.year)):
                return serial(moment)
    return None


def _read_days(texts: list[str], date_format: str | None) -> dict[str, Floats]:
    """Serial numbers or NaN, under each order."""
    stated = np.full(len(texts), np.nan)
    if date_format:
        stated[:] = [_by_date_format(text, date_format) if text else None for text in texts]
    days = dict.fromkeys(_ORDERS, stated)
    normalised = pa.array(map(_normalise, texts), pa.string())
    if normalised.null_count < len(texts):
        for form, orders in _FORMATS.items():
            found = _strptime(normalised, form)
            for order in orders:
                days[order] = np.where(np.isnan(days[order]), found, days[order])
    return days


def read_typed(table: Table, name: str) -> Measured | None:
    """None unless Arrow has the column as dates, times or durations."""
    column = table.columns[name]
    stored = column.type
    if pa.types.is_timestamp(stored) or pa.types.is_date(stored):
        moments = column.cast(pa.timestamp("us", getattr(stored, "tz", None)), safe=False)
        return Measured(_in_days(moments, _UNIX_EPOCH), Scale("date"))
    if pa.types.is_time(stored) or pa.types.is_duration(stored):
        fine = pa.time64("us") if pa.types.is_time(stored) else pa.duration("us")
        return Measured(_in_days(column.cast(fine, safe=False), 0), Scale("time"))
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


class _Moments:
    """Texts as dates under each of the orders of day, month and year, and as times."""

    def __init__(self, texts: pa.Array, date_format: str | None) -> None:
        self.times = np.full(len(texts), np.nan)
        iso = None if date_format else self._read_iso(texts)
        self.dates = dict.fromkeys(_ORDERS, self.times if iso is None else iso)
        if iso is None:
            self._read(texts, date_format)

    @staticmethod
    def _read_iso(texts: pa.Array) -> Floats | None:
        filled = pc.if_else(pc.equal(texts, ""), None, texts)
        if pc.all(pc.match_substring_regex(filled, r"^(19|20)\d\d-")).as_py():
            for zone in (None, "UTC"):
                with suppress(pa.ArrowInvalid):
                    return _in_days(filled.cast(pa.timestamp("us", zone)), _UNIX_EPOCH)
        return None

    def _read(self, texts: pa.Array, date_format: str | None) -> None:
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
        for order, start in _read_days(days, date_format).items():
            micros = np.rint(start[which] * _DAY) + np.nan_to_num(clocks) - offsets[which]
            for zone_name, positions in places.items():
                there = np.isin(which, positions)
                micros[there] = _local_to_utc(micros[there], zone_name)
            self.dates[order] = micros / _DAY

    def are_dates(self) -> Mask:
        return np.asarray(~np.isnan(list(self.dates.values())).all(axis=0))


def guess_dates(
    table: Table, name: str, written: Written, cure: str, warn: Warn
) -> Measured | None:
    """None unless at least half of the filled cells are dates, or are times."""
    typed_dates, typed_times = (table.stored_as(name, kind) for kind in (Stored.DATE, Stored.TIME))
    if not (typed_dates.any() or typed_times.any()):
        start = written.texts[:_SAMPLE]
        if not pc.any(pc.match_substring_regex(start, r"\d")).as_py():
            return None
        sample = _Moments(start, table.date_format)
        if not sample.are_dates().any() and np.isnan(sample.times).all():
            return None
    moments = _Moments(written.texts, table.date_format)
    dates = int((moments.are_dates()[written.rows] | typed_dates).sum())
    times = int((~np.isnan(moments.times)[written.rows] | typed_times).sum())
    most, filled = max(dates, times), written.filled.sum()
    if most < filled / 2 or (most < filled and written.are_choices()):
        return None
    scale = Scale("date" if dates >= times else "time", date_format=table.date_format)
    return _read_text(table, name, written, moments, scale, cure, warn)


def read_dates(table: Table, name: str, trained: Scale, warn: Warn) -> Measured:
    if typed := read_typed(table, name):
        if typed.scale.kind != trained.kind:
            raise DataError(
                f"{table.source}, column {name!r} has {typed.scale.kind}s, but had "
                f"{trained.kind}s in training. Export it as in training."
            )
        return typed
    scale = Scale(trained.kind, date_format=table.date_format or trained.date_format)
    written = cells.written(table, name)
    moments = _Moments(written.texts, scale.date_format)
    cure = "It was one in training, so mend the cell."
    return _read_text(table, name, written, moments, scale, cure, warn)


def _read_text(
    table: Table,
    name: str,
    written: Written,
    moments: _Moments,
    scale: Scale,
    cure: str,
    warn: Warn,
) -> Measured:
    order = None
    if scale.kind == "time":
        values = moments.times[written.rows]
    else:
        order = _order_of(scale.date_format) or _find_order(table, name, written, moments)
        values = moments.dates[order or _DAY_FIRST][written.rows]
        _check_centuries(table, name, written, values, warn)
    typed = table.stored_as(name, Stored.TIME if scale.kind == "time" else Stored.DATE)
    if typed.any():
        values = np.where(typed & written.filled, table.typed[name].values, values)
        if order:
            _check_swaps(table, name, values, typed, warn)
    if (unread := written.filled & np.isnan(values)).any():
        values = np.where(unread, _bare_numbers(written, scale.kind), values)
        if (wrong := unread & np.isnan(values)).any():
            row = int(wrong.argmax())
            problem = f"is not a {scale.kind}. {cure}"
            if order and moments.are_dates()[written.rows[row]]:
                problem = f"is not a date like {order}. Write all alike, or set `date_format`."
            raise table.error(row, name, f"{written.cell(row)} {problem}")
        row = int(unread.argmax())
        if not re.fullmatch(r"\d{8}", written.texts[written.rows[row]].as_py()):
            problem = f"{written.cell(row)} is taken as a spreadsheet's serial number for a"
            warn(str(table.error(row, name, f"{problem} {scale.kind}. Export it as one.")))
    settled = scale.date_format if _order_of(scale.date_format) else order or scale.date_format
    return Measured(values, Scale(scale.kind, date_format=settled))


def _bare_numbers(written: Written, kind: str) -> Floats:
    """Serial numbers, which a cell shows once it has lost its format, and dates like 20240105."""
    texts = pc.replace_substring(written.texts, ",", ".")
    numbers = _floats(pc.if_else(pc.match_substring_regex(texts, r"^\d+(\.\d+)?$"), texts, None))
    least, most = (0, 1) if kind == "time" else _SERIALS
    found = np.where((least <= numbers) & (numbers <= most), numbers, np.nan)
    if kind == "date":
        compact = pc.replace_substring_regex(texts, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
        eight_digits = pc.if_else(pc.equal(compact, texts), "", compact)
        found = np.fmax(found, _Moments(eight_digits, None).dates[_DAY_FIRST])
    return np.asarray(found[written.rows])


def _find_order(table: Table, name: str, written: Written, moments: _Moments) -> str | None:
    """The order that reads the most cells. None if the cells leave no room for one."""
    counts = {order: (~np.isnan(each[written.rows])).sum() for order, each in moments.dates.items()}
    best = {
        order: moments.dates[order] for order in counts if counts[order] == max(counts.values())
    }
    if not any(counts.values()):
        return None
    # 25/01/24 could start with the year. That is rare, so it is in doubt only where it would put
    # the dates closer together.
    spans = {order: np.nanmax(each) - np.nanmin(each) for order, each in best.items()}
    others = [span for order, span in spans.items() if order != _YEAR_FIRST]
    if others and spans.get(_YEAR_FIRST, np.inf) >= min(others) / 2:
        best.pop(_YEAR_FIRST, None)
    (order, first), *rest = best.items()
    for other, second in rest:
        if (differ := np.nan_to_num(first) != np.nan_to_num(second)).any():
            row = int(differ[written.rows].argmax())
            problem = (
                f"the date {written.cell(row)} can be read in two ways. Set `date_format` in the "
                f'job, to "{order}" or "{other}", or list the column under `categorical`.'
            )
            raise table.error(row, name, problem)
    return None if rest else order


def _check_swaps(table: Table, name: str, values: Floats, typed: Mask, warn: Warn) -> None:
    """A spreadsheet that expects the other order converts 05/09/2024, and leaves 31/01/2024."""
    known = ~np.isnan(values)
    moments = np.datetime64(EPOCH, "D") + values[known].astype(np.int64)
    could_be_month = (moments - moments.astype("datetime64[M]")).astype(np.int64) < 12
    if not could_be_month.all() and np.array_equal(could_be_month, typed[known]):
        problem = (
            "only the days up to the 12th are stored as dates, so a spreadsheet has probably "
            "swapped their day and month. Use the file from before it was opened there."
        )
        warn(str(table.error(int(typed.argmax()), name, problem)))


def _check_centuries(table: Table, name: str, written: Written, values: Floats, warn: Warn) -> None:
    """1930 to 1949 are as likely births as 2030 to 2049 are ends of loans."""
    early = (serial(datetime(1930, 1, 1)) <= values) & (values < serial(datetime(1950, 1, 1)))
    if early.any():
        early &= ~mask(pc.match_substring_regex(written.texts, r"19\d\d"))[written.rows]
    if early.any():
        row = int(early.argmax())
        problem = f"{written.cell(row)} is taken to lie before 1950. Export years with four digits."
        warn(str(table.error(row, name, problem)))


def checked(table: Table, name: str, found: Measured, warn: Warn) -> Measured:
    """Leaves out the dates that `missing` lists, and points to those that stand for "never"."""
    values = found.values
    if found.scale.kind != "date":
        return found
    if table.missing:
        listed = _Moments(pa.array(table.missing, pa.string()), table.date_format)
        order = _order_of(found.scale.date_format) or _DAY_FIRST
        values = np.where(np.isin(np.floor(values), listed.dates[order]), np.nan, values)
    first, last = (serial(datetime(year, 1, 1)) for year in (1755, 2900))
    if (far := (values < first) | (values > last)).any():
        problem = (
            "the date is centuries away, which dwarfs the others in a regression. If it stands for "
            "no date, list it in `missing`."
        )
        warn(str(table.error(int(far.argmax()), name, problem)))
    return Measured(values, found.scale)
