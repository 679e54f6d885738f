"""Makes all that a long-running command prints a part of its log, whoever prints it."""

import logging
import sys
import traceback
import warnings
from itertools import pairwise
from typing import Any

from typer.core import TyperCommand

from vfl.commands import console, relay
from vfl.commands.log import Format, Level
from vfl.errors import InputError
from vfl.job.databases import cut_at_url, require_no_url


class Command(TyperCommand):
    """Keeps a database's URL, given in the wrong place, out of every error."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as cause:
            if isinstance(message := getattr(cause, "message", None), str):
                vars(cause)["message"] = cut_at_url(message)
            raise

    def invoke(self, ctx: Any) -> Any:
        for option in self.params:
            if option.param_type_name == "option" and option.name != "settings":
                given = ctx.params.get(option.name)
                for each in given if isinstance(given, list | tuple) else [given]:
                    require_no_url(option.opts[0], each)
        return super().invoke(ctx)


class LoggedCommand(Command):
    """A command with `--log-format`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # A usage error may stop the parser before it has come to the option.
        as_json = "--log-format=json" in args or ("--log-format", "json") in pairwise(args)
        try:
            return super().parse_args(ctx, args)
        except Exception as cause:
            # Typer has no public name for the class of usage errors.
            if as_json and hasattr(cause, "format_message"):
                console.errors.format = Format.json
                raise InputError(cause.format_message()) from None
            raise

    def invoke(self, ctx: Any) -> Any:
        chosen, party = Format(ctx.params["log_format"]), ctx.params.get("name")
        is_deployed = party is not None or self.name == "serve"
        is_watched = chosen is Format.text and console.errors.rich.is_terminal and not is_deployed
        # The launcher of a container logs what its party says.
        if not (is_watched or ctx.params.get("events")):
            begin(chosen, party)
        return super().invoke(ctx)


class _Records(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level: Level = "error" if record.levelno >= logging.ERROR else "warning"
        try:
            console.errors.print(self.format(record), level, logger=record.name)
        except Exception:
            self.handleError(record)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    console.errors.print(f"{category.__name__}: {message}", "warning")


def _show_traceback(*raised: Any) -> None:
    console.errors.print("".join(traceback.format_exception(*raised)).rstrip(), "error")


def begin(chosen: Format, party: str | None) -> None:
    """For the rest of the process, which must not have started a thread yet."""
    taken = [(console.errors, sys.stderr)]
    if chosen is Format.json:
        taken.append((console.results, sys.stdout))
    # Python has None for a stream that is closed.
    taken = [(printer, stream) for printer, stream in taken if stream is not None]
    for printer, stream in taken:
        printer.rich.file = relay.duplicate(stream)
        printer.format, printer.party = chosen, party
    if taken:
        relay.divert([stream for _, stream in taken], console.errors.pass_on)
    # A handler on the root would also show what libraries have chosen to keep quiet.
    logging.lastResort = _Records(logging.WARNING)
    warnings.showwarning = _show_warning
    sys.excepthook = _show_traceback
