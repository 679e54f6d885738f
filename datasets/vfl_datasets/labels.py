"""Which of two labels is the positive one, where their words say so."""

import re

_YES = ("1", "true", "t", "yes", "y", "positive", "pos", "j", "evet")
_NEGATIONS = {
    *("no", "non", "not", "never", "without", "none", "didn't", "doesn't", "isn't", "wasn't"),
    *("didnt", "doesnt", "isnt", "wasnt"),
    *("nein", "nicht", "kein", "keine", "ohne", "pas", "sans", "sin", "não", "nao", "sem"),
    *("niet", "geen", "nee", "nej", "nie", "не", "нет"),
}
_NEGATING_SIGNS = ("非", "不", "未", "无", "無", "否")
_RISKS = ("default", "fraud", "churn")
_VIRTUES = (
    *("good", "paid", "repaid", "performing", "current", "creditworthy", "solvent"),
    *("legit", "legitimate", "genuine"),
)


def _words(label: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).replace("’", "'")
    return re.findall(r"(?:[^\W_]|')+", spaced.casefold())


def _negates(label: str, other: str) -> bool:
    words, stem = _words(label), "".join(_words(other))
    joined = "".join(words)
    # Non-accrual does not negate Current.
    is_about_other = any(word[:4] in joined for word in _words(other))
    return (
        joined in (*_NEGATIONS, *_NEGATING_SIGNS)
        or (is_about_other and not _NEGATIONS.isdisjoint(words))
        or (is_about_other and label.startswith(_NEGATING_SIGNS))
        or joined == f"{stem}free"
        or (len(stem) > 2 and any(joined.startswith(word + stem[:4]) for word in _NEGATIONS))
    )


def _one_of(first: str, second: str, is_first: bool, is_second: bool) -> str | None:
    return None if is_first == is_second else first if is_first else second


def affirmed(first: str, second: str) -> str | None:
    """A word like yes, or else the one that the other negates."""
    return _one_of(first, second, first.lower() in _YES, second.lower() in _YES) or _one_of(
        first, second, _negates(second, first), _negates(first, second)
    )


def _is_risk(label: str, other: str) -> bool:
    words = _words(label)
    if not _NEGATIONS.isdisjoint(words) or "".join(words).endswith("free"):
        return False
    return any(word.startswith(_RISKS) for word in words) or (
        "bad" in words and "good" in _words(other)
    )


def positive_word(first: str, second: str) -> str | None:
    """None if no rule settles it, as for `paid` beside `not paid`: people predict either."""
    if (found := affirmed(first, second)) is not None:
        is_virtue = found.lower() not in _YES and not set(_VIRTUES).isdisjoint(_words(found))
        return None if is_virtue else found
    return _one_of(first, second, _is_risk(first, second), _is_risk(second, first))
