import pytest

from vfl import InputError
from vfl.job.yaml_text import parse

TEXT = "a:\n  run: x # why\n  drop: [b, c]\n  list:\n    - 'd' \n"


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u3000", " \u200b"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_odd_spaces_read_as_plain_ones(space, encoding):
    text = TEXT.replace("# why", "#why").replace(" ", space).encode(encoding)
    assert parse(text, "job") == {"a": {"run": "x", "drop": ["b", "c"], "list": ["d"]}}


def test_a_name_keeps_an_odd_space_between_its_words():
    assert parse("data: a\u3000b.csv", "job") == {"data": "a\u3000b.csv"}


def test_a_date_format_needs_quotes_only_in_a_file():
    assert parse("%d/%m/%Y", "--set") == "%d/%m/%Y"
    with pytest.raises(InputError, match=r"line 1.*in quotes"):
        parse("date_format: %d/%m/%Y", "job")
