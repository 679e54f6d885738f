"""What may stand around a number: a sign, brackets, a currency or a unit."""

import re
import unicodedata
from typing import NamedTuple

# ISO 4217, with some codes that were withdrawn lately or are in common use.
_CODES = frozenset(
    re.findall(
        r"\w+",
        """AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTC
        BTN BWP BYN BZD CAD CDF CHF CLP CNH CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR
        FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD
        JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP
        MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RMB
        RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SYP SZL THB TJS TMT TND TOP
        TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG""",
    )
)
# Signs and words that mean one currency. $, ¥ and kr mean several.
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


class Affixes(NamedTuple):
    negative: bool
    # The empty text if there is none.
    unit: str
    # Only a number is written so, like -$5 or 5%.
    surely_number: bool
    # A name may well be written so, like 4G, 4WD or TOP 10.
    maybe_name: bool
    # A whole number that is written so is a code, like R123 or FR1001.
    maybe_code: bool


def _currency(text: str) -> str | None:
    word = text.lower().removesuffix(".")
    if word in _SAME_AS:
        return _SAME_AS[word]
    if text in _CODES:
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
        return last if last in _CODES else first
    return f"{first} {last}".strip()


def _credit_or_debit(before: str, after: str) -> Affixes | None:
    """DR is negative, as on a bank statement.

    A ledger marks only one side, and may mean the opposite. As the marks count as a unit, its bare
    amounts are an error.
    """
    side = re.fullmatch(r"(?i)(\S*? ?)\b([cd])r\.?", after.strip())
    currency = _unit(before.strip(), side[1].strip()) if side else None
    if side is None or currency is None or (currency and not is_currency(currency)):
        return None
    unit = f"{currency} CR/DR".strip()
    return Affixes(side[2] in "dD", unit, surely_number=False, maybe_name=False, maybe_code=False)


def read_affixes(before: str, after: str) -> Affixes | None:
    """None if a number between these is no amount."""
    # An ordinal, or a code whose last digits are masked, like 941xx.
    if re.fullmatch("(?i)st|nd|rd|th|xx+", after):
        return None
    if booked := _credit_or_debit(before, after):
        return booked
    surely_number = bool(
        re.fullmatch(r"[-+−\s]*[$€£¥%]?[-+\s]*\0\s*[$€£¥%]?", f"{before}\0{after}")
    )
    initials = bool(re.fullmatch("[a-z]|[A-Z]{1,3}", after)) and after not in _CODES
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
    return Affixes(signs not in ([], ["+"]), unit, surely_number, maybe_name, maybe_code)
