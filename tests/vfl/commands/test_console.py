import pytest

from vfl import InputError
from vfl.commands import console
from vfl.results import ExposedColumns, Exposure


def test_no_control_character_of_a_name_reaches_the_terminal(capsys):
    name = "a\x1b]0;title\x9b2J\u202eb"
    console.print_event("bank", {"note": name})
    console.print_event("bank", {"warning": name})
    console.print_error(InputError(name))
    console.print_table([name], [[name]])
    console.results.print(name)
    assert "".join(capsys.readouterr()).count(r"a\x1b]0;title\x9b2J\u202eb") == 6


@pytest.mark.parametrize(
    ("r2", "is_printed"), [([0.1, 0.5, 0.9, None], True), ([0.4, 0.49, 1], False), ([None], False)]
)
def test_the_cure_is_printed_where_the_median_column_is_exposed(capsys, r2, is_printed):
    words = {"finding": "Found.", "attack": "", "cure": "The cure.", "limits": ""}
    columns = ExposedColumns(r2=dict(zip("abcd", r2, strict=False)), **words)
    console._print_exposure(Exposure(columns={"host1": columns, "host2": columns}))
    assert capsys.readouterr().out.count("The cure.") == is_printed
