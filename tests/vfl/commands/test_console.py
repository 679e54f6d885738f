from vfl import InputError
from vfl.commands import console


def test_no_control_character_of_a_name_reaches_the_terminal(capsys):
    name = "a\x1b]0;title\x9b2J\u202eb"
    console.print_event("bank", {"note": name})
    console.print_event("bank", {"warning": name})
    console.print_error(InputError(name))
    console.print_table([name], [[name]])
    console.results.print(name)
    assert "".join(capsys.readouterr()).count(r"a\x1b]0;title\x9b2J\u202eb") == 6
