"""The command that scores over HTTP."""

import os
from pathlib import Path
from typing import Annotated

import typer

from vfl.commands import console, relay
from vfl.commands.imports import quick_imports
from vfl.commands.options import TEXT, JobFile, LogFormat, OnlyParty, Settings
from vfl.errors import as_error
from vfl.launch.hangups import Hangups


def serve(
    job: JobFile,
    models: Annotated[
        list[Path],
        typer.Option(
            "--model",
            metavar="DIR",
            help="The model: the --out of its training. It is read again on SIGHUP. A host may "
            "repeat this, or give the --out of its `vfl host`.",
        ),
    ],
    name: OnlyParty = None,
    http: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where the guest takes requests.")
    ] = "127.0.0.1:8080",
    settings: Settings = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Where sealed tables, keys and counts are kept. By default, beside the model.",
        ),
    ] = None,
    insecure: Annotated[
        bool,
        typer.Option(
            "--insecure",
            help="Take requests without TLS, need a token only if VFL_API_TOKEN is set, and let a "
            "party or a Dask cluster do without TLS.",
        ),
    ] = False,
    accept_changes: Annotated[
        bool,
        typer.Option(
            "--accept-changes",
            help="Let a host answer from its present file, although it has shrunk or a column is "
            "plainly unlike that of training.",
        ),
    ] = False,
    log_format: LogFormat = TEXT,
) -> None:
    """Score over HTTP, without telling hosts who is scored.

    The guest answers POST /v1/score. Callers need a bearer token: that of VFL_API_TOKEN, or else
    one that it makes, in a file that it names.
    """
    hangups = Hangups.from_signals()
    with quick_imports():
        from vfl.launch.deployed import spec_of
        from vfl.run.loading import load_job
        from vfl.run.session import own_the_process
        from vfl.serving import start

    loaded = load_job(job, settings or ())
    if name is not None and spec_of(loaded, name).role == "coordinator":
        console.errors.print("vfl serve needs no coordinator, so there is nothing to do.")
        return

    def main() -> int:
        try:
            show = console.print_event
            start.serve(loaded, name, models, out, http, insecure, show, accept_changes, hangups)
        except KeyboardInterrupt:
            pass
        except Exception as cause:
            if os.environ.get("VFL_DEBUG"):
                raise
            return console.print_error(as_error(cause))
        console.errors.print("It has stopped.", party=name)
        return 0

    threads = loaded.parties[name or loaded.guest].threads if loaded.parties else None
    own_the_process(threads, main, relay.finish)
