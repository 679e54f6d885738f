"""The text of a day, and of a time zone.

General parsers guess for each cell: they swap day and month where that fits, and fill gaps from
today's date. A column needs one reading for all its cells, the same in any year.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, timedelta

from vfl_datasets.table import fold

# The day from which spreadsheets count, so that a date and its serial number are the same value.
EPOCH = datetime(1899, 12, 30)
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = ORDERS = ("%d/%m/%Y", "%m/%d/%Y", "%y/%m/%d")
# As in spreadsheets, 29 is 2029 and 30 is 1930.
_CENTURY_ENDS = 30
_LONGEST = 60

# English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz maerz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, 5, None)
    if name[:length] != "jui"
}
_WEEKDAYS = (
    "monday tuesday wednesday thursday friday saturday sunday montag dienstag mittwoch donnerstag "
    "freitag samstag sonntag lundi mardi mercredi jeudi vendredi samedi dimanche lunes martes "
    "miercoles jueves viernes sabado domingo"
)
_FILLERS = {name[:length] for name in _WEEKDAYS.split() for length in (2, 3, 4, 5, None)} | {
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


def serial(moment: datetime) -> float:
    return (moment - EPOCH) / timedelta(days=1)


def order_of(date_format: str | None) -> str | None:
    """Which of ORDERS a format settles, if any."""
    first = re.search("%[dmyY]", re.sub("%[bB]", "%m", date_format or ""))
    return {"%d": DAY_FIRST, "%m": MONTH_FIRST, "%y": YEAR_FIRST}.get(first[0]) if first else None


def read_zone(text: str) -> float | str | None:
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


def _year(digits: str) -> int:
    if len(digits) == 2:
        return int(digits) + (2000 if int(digits) < _CENTURY_ENDS else 1900)
    # The others are what databases write for "never".
    plausible = 1750 <= int(digits) <= 2300 or digits in ("0001", "2999", "3000", "4712", "9999")
    return int(digits) if len(digits) == 4 and plausible else 0


def _day(year: str, month: str | int, day: str = "1") -> float | None:
    with suppress(ValueError):
        if len(str(month)) <= 2 and len(day) <= 2:
            return serial(datetime(_year(year), int(month), int(day)))
    return None


def _by_format(text: str, date_format: str) -> float | None:
    for form in (date_format, re.sub(r"[\sT]*%[HI].*", "", date_format)):
        if text.isdigit():
            # A number loses the zero of a day or month in front.
            width = len(EPOCH.strftime(form))
            if len(text) + form.startswith(("%d", "%m")) < width:
                continue
            text = text.zfill(width)
        with suppress(ValueError):
            moment = datetime.strptime(text, form)
            year = f"{moment.year % 100:02}" if "%y" in form else f"{moment.year:04}"
            return serial(moment.replace(year=_year(year)))
    return None


def _period(text: str) -> float | None:
    """The first day of a month, a quarter or a week."""
    if found := re.fullmatch(r"(\d{4}) ?(?:-m|[-/m年년]) ?(\d\d?)[月월]?", text):
        return _day(found[1], found[2])
    if found := re.fullmatch(r"(\d\d?)[-/](\d{4})", text):
        return _day(found[2], found[1])
    if found := re.fullmatch(r"(\d{4})[-/ ]?q([1-4])", text):
        return _day(found[1], 3 * int(found[2]) - 2)
    if found := re.fullmatch(r"(q[1-4]|[1-4]q)(?:[-/ ]?(\d{4})|(?:[-/ ]| ?')(\d\d))", text):
        return _day(found[2] or found[3], 3 * int(found[1].strip("q")) - 2)
    if found := re.fullmatch(r"(\d{4})-?w(\d\d)(?:-?([1-7]))?", text):
        with suppress(ValueError):
            day = date.fromisocalendar(_year(found[1]), int(found[2]), int(found[3] or 1))
            return float((day - EPOCH.date()).days)
    return None


def _with_month_name(text: str, month: int, numbers: list[str]) -> float | None:
    if len(numbers) == 2:
        day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
        return _day(year, month, day)
    # Jan-24 is how a spreadsheet shows a month.
    if len(numbers) == 1 and (len(numbers[0]) == 4 or re.fullmatch(r"\D+[-']\d\d", text)):
        return _day(numbers[0], month)
    return None


def read_day(text: str, date_format: str | None) -> tuple[float | None, ...]:
    """The day's serial number under each of ORDERS."""
    if len(text) > _LONGEST:
        return (None,) * 3
    if date_format and (stated := _by_format(text, date_format)) is not None:
        return (stated,) * 3
    letters = unicodedata.normalize("NFD", fold(text))
    text = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", letters))
    numbers = re.findall("[0-9]+", text)
    words = re.findall(r"[^0-9\s,./'()_-]+", text)
    if (period := _period(text)) is not None:
        return (period,) * 3
    months = [_MONTHS[word] for word in words if word in _MONTHS]
    if any(word not in _MONTHS and word not in _FILLERS for word in words):
        return (None,) * 3
    if months:
        # The last one, since mar is also short for Tuesday.
        return (_with_month_name(text, months[-1], numbers),) * 3
    if len(numbers) != 3:
        return (None,) * 3
    first, second, third = numbers
    if len(first) == 4:
        return (_day(first, second, third),) * 3
    # 1.2.10 is a version.
    if len(third) != 4 and not re.search(r"\d([-/])\d\d?\1\d|\d\d\.\d\d\.\d\d", text):
        return (None,) * 3
    return _day(third, second, first), _day(third, first, second), _day(first, second, third)
