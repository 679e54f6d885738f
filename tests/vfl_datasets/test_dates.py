"""Dates and times in any spelling, against Python's own arithmetic."""

from datetime import date, datetime, time, timedelta, timezone

import pyarrow as pa
import pytest

from tests.tables import read, save
from vfl import InputError
from vfl_datasets.errors import DataError

DAYS = [datetime(2023, 12, 31), datetime(2024, 2, 29), datetime(1987, 3, 4)]
MOMENTS = [
    day + timedelta(hours=hours, minutes=7, seconds=9)
    for day, hours in zip(DAYS, (0, 12, 23), strict=True)
]


def serials(moments):
    return [(each - datetime(1899, 12, 30)) / timedelta(days=1) for each in moments]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y"),
        *("%d.%m.%y", "%m/%d/%y", "%d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%Y-%b-%d"),
        *("%A, %B %dth, %Y", "%Y年%m月%d日", "%Y. %m. %d.", "%d\u00a0%B\u00a0%Y", "%G-W%V-%u"),
        *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.000Z", "%d/%m/%Y %H:%M:%S", "%Y%m%dT%H%M%SZ"),
        *("%m/%d/%Y %I:%M:%S %p", "%d%b%Y:%H:%M:%S", "%a, %d %b %Y %H:%M:%S GMT"),
        *("%a %b %d %H:%M:%S UTC %Y", "%Y-%m-%d-%H.%M.%S.000000", "%b %d, %Y, %I:%M:%S\u202f%p"),
        *("%Y-%m-%d %H:%M:%S,000", "%Y-%m-%d %H:%M:%S.000000000 +0000"),
        *("%Y\u2011%m\u2011%d", "%d.%m.%Y г.", "%H:%M:%S %d/%m/%Y", "%Y-%m-%d_%H-%M-%S"),
    ],
)
def test_a_date_in_any_spelling_is_its_serial_number(tmp_path, form):
    moments = MOMENTS if "%S" in form else DAYS
    found = read(save(tmp_path, [*(each.strftime(form) for each in moments), "", "NA"]))
    assert (found.v, found.warnings) == ([*serials(moments), None, None], "")
    assert "Dates: v" in found.notes


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("4. März 2021", datetime(2021, 3, 4)),
        ("1er août 2021", datetime(2021, 8, 1)),
        ("9 de diciembre de 2021", datetime(2021, 12, 9)),
        ("Sept. 9, 2021", datetime(2021, 9, 9)),
        ("04-MAR-21 01.30.00.000000 PM", datetime(2021, 3, 4, 13, 30)),
        ("2021年3月4日 13時30分", datetime(2021, 3, 4, 13, 30)),
        ("2021-03-04+01:00", datetime(2021, 3, 3, 23)),
        ("2021-07", datetime(2021, 7, 1)),
        ("07/2021", datetime(2021, 7, 1)),
        ("Jul-21", datetime(2021, 7, 1)),
        ("July 2021", datetime(2021, 7, 1)),
        *((text, datetime(2021, 7, 1)) for text in ("2021Q3", "3Q2021", "Q3/21", "2021-M07")),
        ("2021-07-01T01:00:00+05:30", datetime(2021, 6, 30, 19, 30)),
        ("2021-07-01 01:00 -03", datetime(2021, 7, 1, 4)),
        ("13.07.2021 14:00 CEST", datetime(2021, 7, 13, 12)),
        ("2021-07-01 14:00:00 America/New_York", datetime(2021, 7, 1, 18)),
        ("2021-07-01T14:00+02:00[Europe/Paris]", datetime(2021, 7, 1, 12)),
        ("Thu Jul 01 2021 14:00:00 GMT+0200 (Central European Time)", datetime(2021, 7, 1, 12)),
    ],
)
def test_other_languages_periods_and_zones(tmp_path, text, moment):
    assert read(save(tmp_path, [text, "2020-01-02"])).v == serials([moment, datetime(2020, 1, 2)])


MONTHS = [
    "January February March April May June July August September October November December",
    "Jänner Februar Maerz April Mai Juni Juli August September Oktober November Dezember",
    "Jan Feb Mrz Apr Mai Jun Jul Aug Sep Okt Nov Dez",
    "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gen feb mar apr mag giu lug ago set ott nov dic",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari mrt april mei juni juli augustus september oktober november december",
]


@pytest.mark.parametrize("names", MONTHS, ids=lambda names: names[:24])
def test_the_months_of_each_language(tmp_path, names):
    found = read(save(tmp_path, [f"9 {name} 2021" for name in names.split()]))
    assert found.v == serials(datetime(2021, month, 9) for month in range(1, 13))


@pytest.mark.parametrize("form", ["%d.%m.%y", "%d-%b-%y"])
def test_a_year_of_two_digits_lies_between_1930_and_2029(tmp_path, form):
    days = [datetime(year, 2, 28) + timedelta(1) for year in range(1930, 2030)]
    assert read(save(tmp_path, [day.strftime(form) for day in days])).v == serials(days)


@pytest.mark.parametrize(
    "text", ["31.02.2024", "29.02.23", "31 Apr 2024", "2100/02/29", "0.1.2024", "1.1.1024", "1/2/3"]
)
def test_a_day_that_does_not_exist_is_not_moved_to_another(tmp_path, text):
    with pytest.raises(DataError, match=r"row 4.*is not a date"):
        read(save(tmp_path, ["30.01.2024", "30.03.2024", text]))


def test_a_format_may_have_any_directive_of_python(tmp_path):
    for form in ("%Y+%j", "%G %V %u"):
        path = save(tmp_path, [day.strftime(form) for day in DAYS])
        assert read(path, date_format=form).v == serials(DAYS)


def test_typed_dates_are_the_same_numbers(tmp_path):
    east = [each.replace(tzinfo=timezone.utc) for each in MOMENTS]
    for form, values, moments in [
        ("xlsx", MOMENTS, MOMENTS),
        ("xlsx", [DAYS[0], DAYS[1].date(), "4 March 1987"], DAYS),
        ("parquet", [day.date() for day in DAYS], DAYS),
        ("parquet", pa.array(MOMENTS, pa.timestamp("ns")), MOMENTS),
        ("parquet", pa.array(east, pa.timestamp("ms", "Asia/Tokyo")), MOMENTS),
    ]:
        assert read(save(tmp_path, values, form)).v == serials(moments)


def test_times_and_durations_are_parts_of_a_day(tmp_path):
    spans = [timedelta(hours=6), timedelta(hours=18)]
    for form, values in [
        ("csv", ["06:00", "18:00:00"]),
        ("csv", ["6 AM", "6:00 p.m."]),
        ("csv", ["0 days 06:00:00", "0 days 18:00:00"]),
        *((form, each) for form in ("xlsx", "parquet") for each in (spans, [time(6), time(18)])),
    ]:
        assert read(save(tmp_path, values, form)).v == [0.25, 0.75], values


@pytest.mark.parametrize(
    "texts",
    [
        ["Jan", "May", "Dec"],
        ["1.2.10", "2.1.11", "10.1.12"],
        ["10-20", "20-30", "30-40"],
        ["2010-11", "2011-12", "2012-13"] * 3,
        ["16:9", "4:3"],
        ["jui 2021", "jui 2022"],
        ["maj 2021", "lis 2021"],
    ],
)
def test_names_that_resemble_dates_stay_names(tmp_path, texts):
    assert read(save(tmp_path, texts)).v == texts


def test_day_against_month_is_never_guessed(tmp_path):
    path = save(tmp_path, ["01/02/2024", "03/04/2024"])
    with pytest.raises(DataError, match=r"row 2, column 'v'.*two ways.*`date_format`"):
        read(path)
    assert read(path, date_format="%d/%m/%Y").v[0] == serials([datetime(2024, 2, 1)])[0]
    assert read(path, date_format="%m-%d-%y").v[0] == serials([datetime(2024, 1, 2)])[0]
    with pytest.raises(DataError, match="`date_format`"):
        read(save(tmp_path, ["24/01/05", "23/12/28", "24/03/17"]))
    with pytest.raises(DataError, match=r"row 4.*`date_format`"):
        read(save(tmp_path, ["13/01/2024", "14/01/2024", "01/15/2024"]))
    with pytest.raises(InputError, match=r"date_format.*%d/%m/%Y"):
        read(path, date_format="DD/MM/YYYY")


def test_digits_are_dates_only_by_the_key(tmp_path):
    path = save(tmp_path, [31122023, 29022024, 4031987])
    assert read(path).v == [31122023, 29022024, 4031987]
    assert read(path, date_format="%d%m%Y").v == serials(DAYS)


def test_a_later_file_is_read_as_training_settled(tmp_path):
    trained = read(save(tmp_path, ["13/01/2024", "01/02/2024"]))
    for form, value in [
        ("csv", "01/02/2024"),
        ("csv", "2024-02-01"),
        ("csv", 20240201),
        ("xlsx", date(2024, 2, 1)),
        ("parquet", date(2024, 2, 1)),
    ]:
        found = read(save(tmp_path, [value], form), trained)
        assert (found.v, found.warnings) == (trained.v[1:], "")
    serial = read(save(tmp_path, [45323]), trained)
    assert (serial.v, "serial number" in serial.warnings) == (trained.v[1:], True)
    assert read(save(tmp_path, [""]), trained).v == [None]
    for wrong in ("01/13/2024", "7", "10:30"):
        with pytest.raises(DataError, match="row 2, column 'v'"):
            read(save(tmp_path, [wrong]), trained)
    with pytest.raises(DataError, match="`date_format`"):
        read(save(tmp_path, ["01/02/2024"]), read(save(tmp_path, ["2024-02-01"], name="iso")))


def test_dates_that_a_spreadsheet_has_half_converted_are_named(tmp_path):
    texts = ["31/01/2024", "13/02/2024"]
    assert "swapped" in read(save(tmp_path, [date(2024, 5, 12), *texts], "xlsx")).warnings
    assert not read(save(tmp_path, [date(2024, 5, 13), *texts], "xlsx")).warnings


def test_doubtful_dates_are_named(tmp_path):
    assert "four digits" in read(save(tmp_path, ["31/12/45", "30/11/99"])).warnings
    path = save(tmp_path, ["2024-01-31", "9999-12-31"])
    assert "`missing`" in read(path).warnings
    assert read(path, missing="9999-12-31").v[1] is None
    typed = save(tmp_path, [date(2024, 1, 31), date(9999, 12, 31)], "parquet")
    assert read(typed, missing="9999-12-31").v[1] is None
    with pytest.raises(DataError, match=r"row 4.*'2023-02-30' is not a date"):
        read(save(tmp_path, ["2023-01-30", "2023-03-30", "2023-02-30"]))
