"""The `vfl` command. Each subcommand imports what it needs only when it runs."""

import inspect
import io
import os
import signal
import sys
from typing import Annotated

# Before numpy loads. Parties keep linear algebra on one thread, and idle ones would spin in forks.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# To a service SIGHUP means "read again", and it has read nothing yet. `Hangups` takes over later.
if sys.argv[1:2] in (["serve"], ["host"]):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)

import typer

from vfl.commands import bench, compare, export, hosting, preparing, running, serving, table
from vfl.commands.console import print_error
from vfl.commands.logged import Command, LoggedCommand
from vfl.commands.sections import SectionedGroup
from vfl.errors import as_error
from vfl.version import VERSION

app = typer.Typer(
    cls=SectionedGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    add_completion=False,
    rich_markup_mode=None,
)
for command in (
    preparing.init,
    preparing.check,
    preparing.certs,
    running.screen,
    running.train,
    running.predict,
    serving.serve,
    export.export,
    running.party,
    hosting.host,
    hosting.ledger,
    running.simulate,
    compare.compare,
    bench.bench,
):
    is_logged = "log_format" in inspect.signature(command).parameters
    app.command(cls=LoggedCommand if is_logged else Command)(command)
app.add_typer(table.app, name="table")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"vfl {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Train one model on columns that several parties hold apart.

    The guest is the party that has the labels, and hosts have further columns about the same
    customers. A job file says who takes part, and what to train. Start with `vfl init`, and see
    `vfl COMMAND --help` for a command's options.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # All end the parties and clean up. A shell starts background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        app(prog_name="vfl")
    except Exception as cause:
        if os.environ.get("VFL_DEBUG"):
            raise
        sys.exit(print_error(as_error(cause)))
