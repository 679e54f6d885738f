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
def test_a_year_of_two_digits_lies_between_1950_and_2029(tmp_path, form):
    days = [datetime(year, 2, 28) + timedelta(1) for year in range(1950, 2030)]
    assert read(save(tmp_path, [day.strftime(form) for day in days])).v == serials(days)


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d-%b-%y", "%y%m%d"])
@pytest.mark.parametrize(
    ("first", "last"), [(1925, 2006), (1945, 2024), (1935, 1960), (2024, 2060), (1995, 2035)]
)
def test_a_doubtful_century_is_refused_until_the_format_has_it(tmp_path, form, first, last):
    days = [datetime(year, 6, 13 + year % 17) for year in range(first, last + 1)]
    texts = [day.strftime(form) for day in days]
    with pytest.raises(DataError, match=r"may lie in 19\d\d or in 20.*`date_format`.*19%y.*20%y"):
        read(path := save(tmp_path, texts), date_format=form)
    trained = read(path, date_format=form.replace("%y", "19%y" if first < 1950 else "20%y"))
    assert (trained.v, trained.warnings) == (serials(days), "")
    for at in (0, -1):
        assert read(save(tmp_path, [texts[at]]), trained).v == [trained.v[at]]


def test_each_column_may_have_its_own_format(tmp_path):
    path = tmp_path / "data"
    path.write_text("id,born,ends,opened\na,15/06/35,15/06/35,24/02/01\nb,15/06/04,15/06/55,\n")
    formats = {"Born": "%d/%m/19%y", "ends": "%d/%m/20%y", "opened": "%y/%m/%d"}
    assert read(path, date_format=formats).columns == {
        "born": serials([datetime(1935, 6, 15), datetime(2004, 6, 15)]),
        "ends": serials([datetime(2035, 6, 15), datetime(2055, 6, 15)]),
        "opened": [*serials([datetime(2024, 2, 1)]), None],
    }


def each_month(years, day):
    """Day 0 is the last of the month before."""
    starts = (datetime(year, month, 1) for year in years for month in range(2, 13))
    return [start + timedelta(day - 1) for start in starts]


def every_few_days(start, count, step):
    return [start + timedelta(step * at) for at in range(count)]


@pytest.mark.parametrize(
    "days",
    [
        each_month(range(2023, 2026), 1),
        each_month(range(2001, 2029), 1),
        each_month(range(2015, 2025), 15),
        each_month([2024], 28),
        each_month(range(2021, 2025), 0),
        every_few_days(datetime(2013, 1, 1), 200, 19),
        every_few_days(datetime(2024, 2, 15), 1, 1),
    ],
)
def test_dates_that_start_with_the_year_are_not_read_day_first(tmp_path, days):
    path = save(tmp_path, [day.strftime("%y/%m/%d") for day in days])
    with pytest.raises(DataError, match=r"`date_format`.*%y/%m/%d"):
        read(path)
    assert read(path, date_format="%y/%m/%d").v == serials(days)


@pytest.mark.parametrize(
    "days",
    [
        every_few_days(datetime(2023, 1, 1), 200, 3),
        every_few_days(datetime(2002, 1, 1), 200, 41),
        every_few_days(datetime(2024, 1, 2), 18, 1),
        each_month(range(2019, 2025), 0),
        each_month([2023, 2024], 5) + each_month([2023, 2024], 20),
    ],
)
def test_days_in_front_of_short_years_need_no_key(tmp_path, days):
    assert read(save(tmp_path, [day.strftime("%d/%m/%y") for day in days])).v == serials(days)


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


def test_digits_that_end_in_the_year_are_dates_only_by_the_key(tmp_path):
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


def test_dates_that_a_spreadsheet_has_half_converted_are_refused(tmp_path):
    texts = ["31/01/2024", "13/02/2024"]
    with pytest.raises(DataError, match=r"row 2.*swapped"):
        read(save(tmp_path, [date(2024, 5, 12), *texts], "xlsx"))
    assert not read(save(tmp_path, [date(2024, 5, 13), *texts], "xlsx")).warnings


RECENT = every_few_days(datetime(2023, 1, 13), 12, 40)


@pytest.mark.parametrize(
    ("form", "texts"),
    [
        ("%Y-%m-%d", ["9999-12-31", "0001-01-01", "1753-01-01", "1900-01-01", "1970-01-01"]),
        ("%Y-%m-%d", ["0000-00-00", "8888-12-31", "2099-12-31", "1601-01-01", "infinity"]),
        ("%Y-%m-%d %H:%M", ["9999-12-31 23:59:59.997", "0000-00-00 00:00:00", "2262-04-11 23:47"]),
        ("%d.%m.%Y", ["31.12.9999", "00.00.0000", "30.12.1899", "31.12.4000", "00.01.1900"]),
        ("%d-%b-%Y", ["31-DEC-4712", "31-Dec-5999"]),
        ("%Y%m%d", ["99991231", "0", "99999999", "19000101"]),
    ],
)
def test_a_placeholder_is_no_date(tmp_path, form, texts):
    real = [day.strftime(form) for day in RECENT]
    found = read(save(tmp_path, [*real, *texts * 9]))
    assert (found.v, found.warnings) == ([*serials(RECENT), *[None] * 9 * len(texts)], "")
    later = read(save(tmp_path, texts), read(save(tmp_path, real, name="clean")))
    assert (later.v, later.warnings) == ([None] * len(texts), "")


@pytest.mark.parametrize("form", ["xlsx", "parquet"])
def test_a_typed_placeholder_is_no_date(tmp_path, form):
    never = [datetime(9999, 12, 31), datetime(1970, 1, 1), datetime(2999, 1, 1)]
    assert read(save(tmp_path, [*RECENT, *never], form)).v == [*serials(RECENT), *[None] * 3]


def test_never_is_missing_among_serial_numbers_only(tmp_path):
    [never] = serials([datetime(9999, 12, 31)])
    trained = read(save(tmp_path, [45000, never]))
    assert trained.v == read(save(tmp_path, [45000, never], "xlsx"), trained).v == [45000, None]
    assert read(save(tmp_path, [1_500_000, never])).v == [1_500_000, never]


def test_months_in_digits_are_dates_unless_they_may_be_running_numbers(tmp_path):
    months = each_month([2023, 2024], 1)
    trained = read(save(tmp_path, [*(f"{each:%Y%m}" for each in months), 999912, 999999]))
    assert (trained.v, trained.warnings) == ([*serials(months), None, None], "")
    later = read(save(tmp_path, [202302.0, 999912, 999999]), trained)
    assert (later.v, later.warnings) == ([trained.v[0], None, None], "")
    for numbers in (range(200001, 200010), range(200001, 200500, 7), range(200000, 900000, 10**5)):
        assert read(save(tmp_path, numbers)).v == list(numbers)


def test_a_year_may_stand_before_the_name_of_a_month(tmp_path):
    for days in (each_month([2023, 2024], 1), every_few_days(datetime(2023, 1, 1), 100, 7)):
        path = save(tmp_path, [f"{day:%y-%b-%d}" for day in days])
        with pytest.raises(DataError, match=r"`date_format`.*%y-%b-%d"):
            read(path)
        assert read(path, date_format="%y-%b-%d").v == serials(days)
        assert read(save(tmp_path, [f"{day:%d-%b-%y}" for day in days])).v == serials(days)


def test_training_settles_which_days_are_real(tmp_path):
    births, zero = every_few_days(datetime(1950, 1, 13), 40, 400), datetime(1970, 1, 1)
    for others, day, rows, is_real in [
        (births, zero, 2, True),
        (births, zero, 30, False),
        (RECENT, datetime(1999, 12, 31), 5, False),
        (RECENT, datetime(1999, 5, 20), 5, True),
    ]:
        trained = read(save(tmp_path, [*others, *[day] * rows], "parquet"))
        later = read(save(tmp_path, [day.date()]), trained)
        assert trained.v[-1:] == later.v == (serials([day]) if is_real else [None])


def test_any_date_may_be_listed_as_missing(tmp_path):
    for form in ("csv", "parquet"):
        path = save(tmp_path, [date(2024, 1, 31), date(2025, 6, 30)], form)
        assert read(path, missing="2025-06-30").v == [*serials([datetime(2024, 1, 31)]), None]


@pytest.mark.parametrize("groups", [(2001, 2002), (2201, 2202), (220101, 220102)])
def test_codes_that_fit_the_form_of_a_date_stay_numbers(tmp_path, groups):
    codes = [100 * group + item for group in groups for item in range(1, 6)]
    assert read(save(tmp_path, codes)).v == codes


@pytest.mark.parametrize("unknown", ["-1", "00010101"])
def test_one_year_of_dates_in_digits_may_have_a_warehouses_placeholder(tmp_path, unknown):
    found = read(path := save(tmp_path, [unknown, *range(20240101, 20240106)]))
    assert found.v == read(path, found).v == [None, *range(45292, 45297)]
