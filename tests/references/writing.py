"""What the pages share."""

import math


class UndescribedError(Exception):
    pass


def described(text, what):
    if not text:
        raise UndescribedError(f"{what} has no description. Write one where it is declared.")
    return text


def one_line(text):
    return " ".join(text.split())


def table(titles, rows):
    def line(cells):
        return "| " + " | ".join(one_line(cell).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(titles), "|" + "---|" * len(titles), *map(line, rows)])


def series(words, conjunction="or"):
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def code(words):
    return [f"`{word}`" for word in words]


def number(value):
    """One with many zeros or digits is shown as the power of 10 or 2 that it is."""
    if value and not 1e-3 <= abs(value) < 1e6:
        for base, exponent in ((10, math.log10(abs(value))), (2, math.log2(abs(value)))):
            if math.isclose(exponent, round(exponent)):
                raised = str(round(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
                return f"{'−' * (value < 0)}{base}{raised}"
    return f"{value:,.12g}"


def size(count):
    return f"{count >> 30} GiB" if count >= 1 << 30 else f"{count >> 20} MiB"
