"""The commands that come before a run: `vfl init`, `vfl check` and `vfl certs`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from vfl.commands import console
from vfl.commands.options import AllowPlain, Insecure, JobFile, Settings
from vfl.errors import InputError
from vfl.events import Log
from vfl.job import DEFAULT_PROTOCOL


def init(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE", help="The guest's file, which has the labels, and then each host's."
        ),
    ],
    identifier: Annotated[
        list[str] | None,
        typer.Option(
            "--id",
            metavar="COLUMN",
            help="The column on which rows match, or PARTY=COLUMN for that of one file. It may be "
            "repeated.",
        ),
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The guest's column to predict.")
    ] = None,
    protocol: Annotated[
        str, typer.Option(metavar="NAME", help="How to train. The written job lists the choices.")
    ] = DEFAULT_PROTOCOL,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The job file to write.")] = Path(
        "job.yaml"
    ),
    role: Annotated[
        str,
        typer.Option(
            metavar="guest|host",
            help="With host, write a host's own job for a deployment, from its one file.",
        ),
    ] = "guest",
) -> None:
    """Write a job file from the parties' data files.

    Each party is named after its file. The job has comments on what was found, so read it before
    you train.
    """
    from vfl.commands.drafting import draft

    if out.exists():
        raise InputError(f"{out} exists. Remove it, or name another file with --out.")
    log = Log(partial(console.print_event, "init"))
    text = draft(files, identifier or [], label, protocol, out.parent, log, role)
    # People edit and share this file, so it follows the umask as an editor's does.
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(text, encoding="utf-8")
    console.results.print(f"Wrote {out}. Read it, then run: vfl check {out}")


def check(
    job: JobFile,
    name: Annotated[
        str | None,
        typer.Option(
            metavar="PARTY",
            help="Check only this party, and say what the job would send and its terms allow.",
        ),
    ] = None,
    settings: Settings = None,
    insecure: Insecure = False,
    allow_plain: AllowPlain = False,
) -> None:
    """Check a job and its data, without contacting any party."""
    from vfl.commands.briefing import briefing
    from vfl.commands.checking import check_job
    from vfl.run.loading import load_job

    loaded = load_job(job, settings or ())
    checked = check_job(loaded, name, console.print_event, insecure, allow_plain)
    if name is not None:
        console.results.print("\n".join(briefing(loaded, name, checked[name])))
    console.results.print(f"No problem found for {', '.join(checked)}.")


def certs(
    job: JobFile,
    settings: Settings = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where they go. By default, certs/ beside the job."),
    ] = None,
) -> None:
    """Make TLS certificates for a trial across machines.

    It makes a certificate and a key for each party of the job, and ca.pem, which all of them trust.
    """
    import os

    from vfl.run.loading import load_job
    from vfl.storage import write_text
    from vfl.transport.certificates import DAYS, issue

    parties, folder = load_job(job, settings or ()).parties, out or job.parent / "certs"
    if not parties:
        raise InputError("A job with `dataset` runs on one machine, and needs no certificates.")
    if (folder / "ca.pem").exists():
        raise InputError(
            f"{folder} already holds certificates. Remove them, or choose another --out."
        )
    issued = issue([spec.tls_name or name for name, spec in parties.items()])
    console.results.print(
        f"These hold for {DAYS} days. Give each party only its own key, and this line:"
    )
    relative = os.path.relpath(folder, job.parent)
    for name, spec in parties.items():
        own = issued[spec.tls_name or name]
        write_text(folder / f"{name}.crt", own.certificate.decode())
        write_text(folder / f"{name}.key", own.key.decode())
        console.results.print(
            f"  {name}:  tls: "
            f"{{ca: {relative}/ca.pem, cert: {relative}/{name}.crt, key: {relative}/{name}.key}}"
        )
    write_text(folder / "ca.pem", own.authorities.decode())
