"""The list of commands in `vfl --help`, in which the researchers' own stand apart."""

import inspect
from typing import Any

from typer.core import TyperGroup

SECTIONS = {
    "Commands": (
        "init",
        "check",
        "screen",
        "train",
        "predict",
        "certs",
        "party",
        "host",
        "serve",
        "export",
        "ledger",
        "simulate",
    ),
    "Commands for researchers": ("bench", "compare", "table"),
}


def summary(command: Any) -> str:
    """The first paragraph of its help."""
    return " ".join(inspect.cleandoc(command.help).partition("\n\n")[0].split())


class SectionedGroup(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, summary(self.commands[name])) for name in names])
