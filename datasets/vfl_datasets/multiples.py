"""Thousands, millions and billions in short, like $850K or 1,2 Mio. €."""

import pyarrow as pa
import pyarrow.compute as pc

# By the power of ten.
_WORDS = {
    3: "k|thousand|tsd|tausend|tys|тыс",
    4: "万|萬",
    5: "lakhs?|lacs?",
    6: "mn|mln|mio|mill|mill?ions?|millionen|millones|milioni|miljoen|млн",
    7: "crores?",
    8: "億|亿",
    9: "bn|bln|mrd|mld|billion|milliarden?|milliards?|млрд",
    12: "tn|trn|trillion",
}
# These also stand for metres, months, bytes and tonnes. T€ is a thousand euros.
_LETTERS = {6: "mm?", 9: "b", 12: "(?-i:T)$"}
_CURRENCY = r"\p{Sc}|(?-i:\b[A-Z]{3}\b|^[A-Z]{3})"

# Reports join the letter to the currency, as in TEUR and Mkr, or follow a rupee sign with L and Cr.
_JOINED = "(EUR|USD|GBP|CHF|SEK|NOK|DKK|PLN|CZK|kr)"
_RUPEES = r"((?:₹|Rs\.?|INR) ?[\d.,]+) ?"
_RESPELLINGS = (
    (rf"(\d) ?[kKtT]{_JOINED}$", r"\1 k \2"),
    (rf"(\d) ?[mM]{_JOINED}$", r"\1 mn \2"),
    (rf"{_RUPEES}L$", r"\1 lakh"),
    (rf"{_RUPEES}Cr$", r"\1 crore"),
)


def _pattern(names: str) -> str:
    return rf"(?i)(\d) ?(?:{names})\.?($|[ )円元-]|\p{{Sc}})"


def _has(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def with_words(texts: pa.Array, has_lakhs: bool) -> pa.Array:
    """850 TEUR as 850 k EUR. Cr also marks a credit, so it is a crore only among lakhs."""
    has_lakhs = has_lakhs or _has(texts, rf"{_RUPEES}(L|(?i:lakhs?|lacs?))$")
    for pattern, words in _RESPELLINGS if has_lakhs else _RESPELLINGS[:2]:
        texts = pc.replace_substring_regex(texts, pattern, words)
    return texts


def are_among(texts: pa.Array) -> bool:
    return _has(texts, _pattern("|".join([*_WORDS.values(), *_LETTERS.values()])))


def letters_are_multiples(texts: pa.Array) -> bool:
    """Whether a column shows that 1.2M is no length, as by 850K, by 3.4B or by 85000."""
    if _has(texts, r"^[\d.,]+ ?M$") and _has(texts, r"^(\d{5,6}|\d{2,3}[., ]\d{3})$"):
        return True
    return _has(texts, _pattern("|".join(_WORDS.values()))) or (
        _has(texts, _pattern("m")) and _has(texts, _pattern("b"))
    )


def with_exponents(texts: pa.Array, letters: bool) -> pa.Array:
    """$1.2M as $1.2e6. Without `letters`, a letter like M counts only beside a currency."""
    # Where MM is a million, M may be a thousand.
    has_both = _has(texts, _pattern("mm")) and _has(texts, _pattern("m"))
    for power, names in _WORDS.items():
        texts = pc.replace_substring_regex(texts, _pattern(names), rf"\1e{power}\2")
    spelt = texts
    for power, names in (_LETTERS | ({6: "mm"} if has_both else {})).items():
        spelt = pc.replace_substring_regex(spelt, _pattern(names), rf"\1e{power}\2")
    return (
        spelt if letters else pc.if_else(pc.match_substring_regex(texts, _CURRENCY), spelt, texts)
    )
