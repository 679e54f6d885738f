"""Which of two words is the positive label."""

import re

_YES = ("1", "true", "t", "yes", "y", "positive", "pos", "j", "evet")
_NEGATIONS = {
    *("no", "non", "not", "never", "without", "none", "didn't", "doesn't", "isn't", "wasn't"),
    *("didnt", "doesnt", "isnt", "wasnt"),
    *("nein", "nicht", "kein", "keine", "ohne", "pas", "sans", "sin", "não", "nao", "sem"),
    *("niet", "geen", "nee", "nej", "nie", "не", "нет"),
}
_NEGATING_SIGNS = ("非", "不", "未", "无", "無", "否")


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


def by_rule(first: str, second: str) -> str | None:
    """A word like yes, or the one that the other negates. None if no rule settles it."""
    for is_positive in (
        (first.lower() in _YES, second.lower() in _YES),
        (_negates(second, first), _negates(first, second)),
    ):
        if is_positive[0] != is_positive[1]:
            return first if is_positive[0] else second
    return None
