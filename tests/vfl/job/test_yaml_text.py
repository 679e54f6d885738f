import pytest

from vfl import InputError
from vfl.job.yaml_text import parse

TEXT = "a:\n  run: x # why\n  drop: [b, c]\n  list:\n    - 'd' \n"


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u3000", " \u200b"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_odd_spaces_read_as_plain_ones(space, encoding):
    text = TEXT.replace("# why", "#why").replace(" ", space).encode(encoding)
    assert parse(text, "job") == {"a": {"run": "x", "drop": ["b", "c"], "list": ["d"]}}


def test_a_name_keeps_an_odd_space_between_its_words():
    assert parse("data: a\u3000b.csv", "job") == {"data": "a\u3000b.csv"}


def test_a_date_format_needs_quotes_only_in_a_file():
    assert parse("%d/%m/%Y", "--set") == "%d/%m/%Y"
    with pytest.raises(InputError, match=r"line 1.*in quotes"):
        parse("date_format: %d/%m/%Y", "job")


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("a: [x, “n/a”]", "“ .left double quotation mark"),
        ("a: ‘?’", "‘ .left single"),
        ("a: „x, y“", "„ .double low-9"),
        ("“a”: b", "“ .left double"),
        ("a: “b: c”", "“ .left double"),
        ('a: "b”', "” .right double"),
        ("a: [–999]", "– .en dash.*plain -"),
        ("a: −1.5", "− .minus sign"),
        ("a: • x", "• .bullet"),
        ("– a", "– .en dash"),
    ],
)
def test_a_word_processors_quote_or_dash_is_named_with_its_line(line, named):
    with pytest.raises(InputError, match=f"job, line 2: {named}"):
        parse(f"first: x\n{line}\nlast: y\n", "job")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a: Bank’s “new” loans – 2024, –1.csv", "Bank’s “new” loans – 2024, –1.csv"),
        ("a: ['x, “y”, z', \"“y”\", –] # “why”", ["x, “y”, z", "“y”", "–"]),
    ],
)
def test_a_value_may_hold_such_characters(text, value):
    assert parse(text, "job") == {"a": value}


@pytest.mark.parametrize(
    ("content", "cure"),
    [
        (b"a:\n\tb: c", "with spaces"),
        (rb'a: "C:\Users\x.csv"', "single quotes"),
        ("a: Köln".encode("cp1252"), "Save it as"),
    ],
)
def test_an_editors_habit_is_refused_with_its_cure(content, cure):
    with pytest.raises(InputError, match=cure):
        parse(content, "job")
