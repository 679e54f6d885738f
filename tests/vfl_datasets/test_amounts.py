"""Numbers with currencies, units and signs, and the spellings of a missing value."""

import itertools
import string
from decimal import Decimal

import pytest

from tests.tables import read, save
from vfl import InputError
from vfl_datasets.amounts import is_currency
from vfl_datasets.errors import DataError

CODES = """
AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTC BTN BWP BYN
BZD CAD CDF CHF CLP CNH CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS
GIP GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW
KSH KWD KYD KZT LAK LBP LEI LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN
NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RMB RON RSD RUB RWF SAR SBD SCR SDG SEK
SFR SGD SHP SLE SOS SRD SSP STN SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VES
VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG
"""


@pytest.mark.parametrize(
    "texts",
    [
        ("1234.50 EUR", "-7.25 EUR"),
        ("USD 1,234.50", "USD -7.25"),
        ("CHF1'234.50", "-CHF7.25"),
        ("₹1,234.50", "₹-7.25"),
        ("Rs.1,234.50", "-Rs. 7.25"),
        ("R$ 1.234,50", "-R$ 7,25"),
        ("R 1 234,50", "R -7,25"),
        ("1\u00a0234,50\u00a0zł", "−7,25\u00a0zł"),
        ("1.234,50 €", "7,25- EUR"),
        ("1,234.50", "(7.25)"),
        ("$1,234.50", "($7.25)"),
        ("$ 1,234.50", "$ (7.25)"),
        ("1234.50", "7.25-"),
        ("1234.50", "–7.25"),
        ("１２３４．５", "－７．２５"),
        ("1234.5元", "-7.25元"),
        ("1234.5 kg", "-7.25KG"),
        ("1234.5 m²", "-7.25 m²"),
        ("1234.5 km/h", "-7.25 km/h"),
        ("1234.5°C", "-7.25 °C"),
        ("1234.5 years", "-7.25 year"),
        ("123450%", "(725%)"),
        ("123450 % p.a.", "-725% APR"),
        ("1,234.50 CR", "7.25 DR"),
        ("₹1,234.50Cr", "₹7.25Dr."),
        ("1.234,50 EUR CR", "7,25 EUR DR"),
        ("1234.50+", "0007.25-"),
        ("USD $1,234.50", "USD -$7.25"),
        ("₹ 1,234.50/-", "₹ -7.25/-"),
        ("1234.5 €/m²", "-7.25 €/m²"),
        ("1234,5 Monate", "-7,25 Monat"),
        ("1234,5 meses", "-7,25 mes"),
    ],
    ids=lambda texts: texts[1],
)
def test_an_amount_in_any_spelling_is_its_number(tmp_path, texts):
    found = read(save(tmp_path, [*texts, "", "n/a"]))
    assert (found.v, found.warnings) == ([1234.5, -7.25, None, None], "")


@pytest.mark.parametrize("code", ["ANG", "BGN", "BTC", "CNH", "HRK", "KES", "SLE", "XCG", "ZWG"])
def test_a_currency_code_may_lead_an_amount(tmp_path, code):
    assert read(save(tmp_path, [f"{code} 10", f"{code} 20"])).v == [10, 20]


def test_the_currency_codes_are_the_same_with_any_babel():
    """Stored models have a column as amounts or as categories by these."""
    candidates = map("".join, itertools.product(string.ascii_uppercase, repeat=3))
    assert [code for code in candidates if is_currency(code)] == CODES.split()


def test_a_dash_for_no_cents_is_no_minus(tmp_path):
    assert read(save(tmp_path, ["12,- €", "13,50 €"])).v == [12, 13.5]


@pytest.mark.parametrize("texts", [[" $ -   ", " $ 12.50 "], ["-   €", "12,50 €"]])
def test_the_dash_of_the_accounting_format_is_zero(tmp_path, texts):
    assert read(save(tmp_path, texts)).v == [0, 12.5]


def test_money_with_three_digits_after_a_mark(tmp_path):
    path = tmp_path / "data"
    path.write_text('id,v\na,"$1,234"\nb,$950\n')
    assert (read(path).v, read(path).warnings) == ([1234, 950], "")
    path.write_text("id,v\na,Rp 1.234\nb,Rp 950\n")
    with pytest.raises(DataError, match="`decimal`"):
        read(path)
    assert read(path, decimal=",").v == [1234, 950]


@pytest.mark.parametrize(
    "texts",
    [
        ["z1", "z22", "z333"],
        ["3G", "4G", "5G"],
        ["2WD", "4WD"],
        ["4K", "8K"],
        ["401k", "403b"],
        ["$10K", "$50K", "$100K+"] * 2,
        [f"Branch {number}" for number in range(80)] * 2,
        [f"{area}xx" for area in range(900, 930)] * 2,
        ["R1", "R2"],
        [f"FR{number}" for number in range(100, 130)] * 2,
        [f"r{number:04}" for number in range(30)] * 2,
        ["01067 Dresden", "01069 Dresden"],
        ["1 - Low", "2 - Low"],
        ["Top 10", "Top 20"],
        ["SKU 10", "SKU 20"],
        ["TOP 10", "TOP 20"],
        ["ALL 5", "ALL 6"],
        # Babel has these as withdrawn currencies, metals or funds.
        *([f"{code} 10", f"{code} 20"] for code in ("DEM", "MTL", "SLL", "XAU", "USN", "XXX")),
        ["1 Elm Dr", "2 Elm Dr", "Flat 3"] * 2,
        ["30+", "60+"],
        ["1st", "2nd", "3rd"],
        ["5-year", "10-year"],
        ["1-", "1", "1+"] * 2,
        ["< 1 year", "1 year", "2 years", "3 years", "10+ years"] * 2,
    ],
    ids=lambda texts: texts[0],
)
def test_names_that_resemble_amounts_stay_names(tmp_path, texts):
    found = read(save(tmp_path, texts))
    assert (found.v, found.warnings) == (texts, "")


@pytest.mark.parametrize(
    "texts",
    [
        ["$5", "$6", "€7"],
        ["5 EUR", "6 EUR", "7 USD"],
        ["5 kg", "6 kg", "7 lb"],
        ["5 kg", "6 kg", "heavy"],
        ["5", "6", "7a"],
        ["5", "6", "(-7)"],
        ["5", "6", "7 CR"],
    ],
    ids=lambda texts: texts[2],
)
def test_an_odd_cell_among_amounts_is_named(tmp_path, texts):
    with pytest.raises(DataError, match="row 4, column 'v'"):
        read(save(tmp_path, texts))


def test_mixed_units_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"several units.*`categorical`"):
        read(save(tmp_path, ["5 kg", "6 lb", "7 oz"]))


@pytest.mark.parametrize(("form", "bare"), [("csv", 7), ("csv", 1), ("csv", 0.5), ("xlsx", 7)])
def test_a_bare_number_among_percentages_needs_the_key(tmp_path, form, bare):
    path = save(tmp_path, ["5%", "6%", bare, 0], form)
    with pytest.raises(DataError, match=r"row 4.*lacks the %.*`percent`"):
        read(path)
    trained = read(path, percent="V")
    assert (trained.v, trained.warnings) == ([0.05, 0.06, bare / 100, 0], "")
    later = read(save(tmp_path, [8, None], "parquet"), trained)
    assert (later.v, later.warnings) == ([0.08, None], "")


def test_a_fraction_may_stand_among_percentages(tmp_path):
    assert read(save(tmp_path, ["5%", "9%", "0.07"])).v == [0.05, 0.09, 0.07]


def test_a_key_by_column_must_name_one(tmp_path):
    for keys in ({"percent": "w"}, {"date_format": {"w": "%d/%m/%Y"}}):
        with pytest.raises(DataError, match="no column 'w'"):
            read(save(tmp_path, [1]), **keys)


@pytest.mark.parametrize(
    "texts",
    [
        ("$850K", "$1.1M", "-$2B"),
        ("$850,000", "$1.1MM", "($2bn)"),
        ("£850k", "£1.1m", "-£2b"),
        ("850K", "1.1M", "-2B"),
        ("850000", "1.1 million", "-2 billion"),
        ("USD 850 K", "USD 1.1 M", "USD -2 B"),
        ("850K EUR", "1.1M EUR", "-2000M EUR"),
        ("850 Tsd. €", "1,1 Mio. €", "-2 Mrd. €"),
        ("850 k€", "1,1 M€", "-2000 M€"),
        ("₹8.5 lakh", "₹11 lakhs", "-₹200 crore"),
        ("85万円", "110万円", "-20億円"),
    ],
    ids=lambda texts: texts[1],
)
def test_thousands_and_millions_are_written_out(tmp_path, texts):
    trained = read(save(tmp_path, texts))
    assert (trained.v, trained.warnings) == ([850e3, 1.1e6, -2e9], "")
    for text, value in zip(texts, trained.v, strict=True):
        later = read(save(tmp_path, [text]), trained)
        assert (later.v, later.warnings) == ([value], "")


def test_a_letter_is_no_multiple_without_a_sign_of_it(tmp_path):
    assert read(save(tmp_path, ["1.8m", "1.65m"])).v == [1.8, 1.65]
    with pytest.raises(DataError, match="has the unit 'm'"):
        read(save(tmp_path, ["1.8m"]), read(save(tmp_path, [1.7], name="bare")))
    with pytest.raises(DataError, match=r"'\$850M' is not a number"):
        read(save(tmp_path, ["$1.2MM", "$3MM", "$850M"]))


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (("3yrs 4mon", "0yrs 0mon", "1yrs 11mon"), [40, 0, 23]),
        (("3 years, 4 months", "5 months", "1 Year"), [40, 5, 12]),
        (("3 years and 4 months", "0", "1.5 years"), [40, 0, 18]),
        (("3y4m", "5m", "1y"), [40, 5, 12]),
        (("3 Jahre 4 Monate", "1 Monat", "1,5 Jahre"), [40, 1, 18]),
        (("P3Y4M", "P5M", "P1Y"), [40, 5, 12]),
        (("1h 30m", "5m", "1d 2h"), [90, 5, 1560]),
        (("PT1H30M", "PT30S", "P1D"), [90, 0.5, 1440]),
        (("2 weeks 3 days", "1 day", "-1 wk"), [17, 1, -7]),
        (("1 yr", "2 years", "3 yrs"), [1, 2, 3]),
    ],
    ids=str,
)
def test_a_duration_in_several_units_is_counted_in_one(tmp_path, texts, values):
    trained = read(save(tmp_path, [*texts, ""]))
    assert (trained.v, trained.warnings) == ([*values, None], "")
    for text, value in zip(texts, values, strict=True):
        later = read(save(tmp_path, [text]), trained)
        assert (later.v, later.warnings) == ([value], "")


@pytest.mark.parametrize("odd", ["a long time", "4mon 3yrs", "3yrs 4kg"])
def test_an_odd_cell_among_durations_is_named(tmp_path, odd):
    with pytest.raises(DataError, match=r"row 4.*not a length of time"):
        read(save(tmp_path, ["1yrs 2mon", "2yrs 0mon", odd]))


@pytest.mark.parametrize(
    "form", ["{} ft {} in", "{}/{}0", "B{}0{}", "{}-{}00 staff", "9{}{}xx", "approximately {}{}0"]
)
def test_many_texts_of_digits_are_categories_only_by_the_key(tmp_path, form):
    texts = [form.format(*divmod(at, 10)) for at in range(10, 90)] * 3
    with pytest.raises(DataError, match=r"column 'v' has 80 different texts.*`categorical`"):
        read(save(tmp_path, texts))
    assert read(save(tmp_path, texts), categorical="v").v == texts


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_zeros_in_front_may_tell_codes_apart(tmp_path, form):
    assert read(save(tmp_path, ["007", "7", "012"], form)).v == ["007", "7", "012"]
    assert read(save(tmp_path, ["007", "000", "0", "012"], form)).v == [7, 0, 0, 12]


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ("5 EUR", "€5", None),
        ("5 years", "1 Year", None),
        ("5 EUR", "", None),
        ("5%", "5", "warning"),
        ("5", "5%", "warning"),
        ("5 kg", "5", "warning"),
        ("$5", "5 USD", "warning"),
        ("5 EUR", "5 USD", "error"),
        ("$5", "£5", "error"),
        ("5 kg", "5 lb", "error"),
        ("5", "5 kg", "error"),
    ],
)
def test_another_unit_than_in_training_never_passes_in_silence(tmp_path, before, after, said):
    trained, later = read(save(tmp_path, [before])), save(tmp_path, [after], name="later")
    if said == "error":
        with pytest.raises(DataError, match=r"column 'v' has the unit.*in training"):
            read(later, trained)
    else:
        assert ("in training" in read(later, trained).warnings) == (said == "warning")


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_file_with_decimal_commas_has_no_decimal_points(tmp_path, delimiter):
    (tmp_path / "data").write_text('id|v|w\na|2.345|"1,5"\nb|17|"2,25"\n'.replace("|", delimiter))
    assert read(tmp_path / "data").columns == {"v": [2345, 17], "w": [1.5, 2.25]}


def test_a_typed_decimal_is_the_float_that_its_text_would_be(tmp_path):
    texts = [f"{cents / 100:.10f}" for cents in range(1, 3000, 7)]
    found = read(save(tmp_path, list(map(Decimal, texts)), "parquet"), decimal=",")
    assert found.v == list(map(float, texts))


def test_spellings_for_missing_without_their_brackets_are_refused(tmp_path):
    path = save(tmp_path, [1.5, -999.0])
    with pytest.raises(InputError, match=r"in brackets: \[unknown, -999\]"):
        read(path, missing="unknown, -999")
    assert read(path, missing=["unknown", -999]).v == [1.5, None]
    assert read(save(tmp_path, [1.5, "No, never"]), missing=["No, never", ""]).v == [1.5, None]


def test_missing_replaces_the_built_in_spellings(tmp_path):
    path = save(tmp_path, ["None", "", "Rent", "?"])
    assert (read(path).v, "`missing: []`" in read(path).notes) == ([None, None, "Rent", None], True)
    assert read(path, missing=[]).v == ["None", None, "Rent", "?"]
    assert read(path, missing=["?", None]).v == ["None", None, "Rent", None]
    assert "`missing" not in read(save(tmp_path, ["None", "Rent"])).notes
    with pytest.raises(DataError, match="'NaN' is not a number"):
        read(save(tmp_path, [1.5, 2.5, "NaN"]), missing=[])


@pytest.mark.parametrize("form", ["csv", "xlsx", "parquet"])
def test_a_number_may_stand_for_a_missing_one(tmp_path, form):
    assert read(save(tmp_path, [1.5, -999.0], form), missing=-999).v == [1.5, None]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["850 TEUR", "1,2 MEUR"], [850e3, 1.2e6]),
        (["850 tkr", "1,2 Mkr"], [850e3, 1.2e6]),
        (["850 тыс.", "1,2 млн"], [850e3, 1.2e6]),
        (["₹8.5 L", "₹1.2 Cr"], [850e3, 12e6]),
        (["Rs 8.5 Dr", "Rs 1.2 Cr"], [-8.5, 1.2]),
        (["850000", "1.2M"], [850e3, 1.2e6]),
        (["850K", "2M"], [850e3, 2e6]),
        (["2j 6h", "1j 0h"], [3240, 1440]),
        (["2j 6m", "1J"], [30, 12]),
        (["2a 6m", "1y/0m"], [30, 12]),
        (["2 years ago", "5 months ago"], [24, 5]),
    ],
    ids=str,
)
def test_a_short_word_is_read_by_its_neighbours(tmp_path, texts, values):
    found = read(path := save(tmp_path, texts))
    assert found.v == read(path, found).v == values


def test_a_bare_number_that_fits_among_percentages_in_both_ways_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"may be 0.7% or 70%"):
        read(save(tmp_path, ["0.5%", "90%", "0.7"]))


@pytest.mark.parametrize("form", ["Store {}", "store_{}"])
def test_a_word_with_a_number_is_a_name_unless_it_measures(tmp_path, form):
    numbers = list(range(1000, 2000, 13)) * 2
    assert len(set(read(save(tmp_path, list(map(form.format, numbers)))).v)) == 77
    heights = [f"{feet} ft {inches} in" for feet in (5, 6) for inches in range(12)] * 2
    for texts in ([f"approx. {number % 100}" for number in numbers], heights):
        with pytest.raises(DataError, match="would lose their order"):
            read(save(tmp_path, texts))
