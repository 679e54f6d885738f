"""The commands of a party that runs alone for long: `vfl host` and `vfl ledger`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vfl.commands import console
from vfl.commands.options import (
    TEXT,
    AcceptChanges,
    AllowPlain,
    Insecure,
    JobFile,
    LogFormat,
    OwnName,
    Settings,
)
from vfl.errors import RunError
from vfl.launch.hangups import Hangups
from vfl.report import wording

if TYPE_CHECKING:
    from vfl.ledger.lines import Entry

# The digits of a hash that a person compares.
_DIGITS = 16


def host(
    job: JobFile,
    name: OwnName,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Each run goes to a folder here, named by its id.")
    ],
    settings: Settings = None,
    insecure: Insecure = False,
    allow_plain: AllowPlain = False,
    accept_changes: AcceptChanges = False,
    log_format: LogFormat = TEXT,
) -> None:
    """Stand by as a host, for the guest's runs and requests.

    It screens, trains and predicts whenever the guest asks and the host's terms allow, and serves
    the models of those runs. The host's entry in the job needs `state`.
    """
    hangups = Hangups.from_signals()
    from vfl.run.loading import load_job
    from vfl.serving.start import stand_by

    loaded = load_job(job, settings or ()).with_insecure_clusters(insecure)
    show = console.print_event
    with suppress(KeyboardInterrupt):
        stand_by(loaded, name, out, show, insecure, allow_plain, accept_changes, hangups)
    show(name, {"note": "It has stopped."})


def _describe(entry: Entry) -> Iterator[str]:
    time, run = entry.time[:19].replace("T", " "), f"run {entry.run or 'unknown'}"
    if entry.command == "serve":
        run = f"model {entry.model}" + (f", table {entry.table[:_DIGITS]}" if entry.table else "")
    command, outcome = entry.command or "command unknown", entry.outcome or "outcome unknown"
    yield f"{entry.entry}. {time} UTC, {command}, {run}: {outcome}"
    for peer, pairing in (entry.peers or {}).items():
        hashes = {"certificate": pairing.certificate, "digest": pairing.digest}
        shown = [f"{title} {each[:_DIGITS]}" for title, each in hashes.items() if each]
        yield f"   {', '.join([f'with {peer}', *shown])}"
    counts = {"ids asked": entry.asked, "matched": entry.matched, "lookups": entry.lookups}
    figures = [f"{count:,} {title}" for title, count in counts.items() if count is not None]
    sent = (own for link, own in (entry.bytes or {}).items() if link.startswith(f"{entry.party}->"))
    figures.append(f"{wording.size(sum(sum(own.values()) for own in sent))} sent")
    figures += [f"exposure {each:.2f} ({title})" for title, each in (entry.exposure or {}).items()]
    yield f"   {', '.join(figures)}"
    if entry.reason:
        yield f"   {entry.reason}"


def ledger(
    job: JobFile,
    name: OwnName,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the entries as a JSON list.")
    ] = False,
    peer: Annotated[
        str | None,
        typer.Option("--for", metavar="PEER", help="Print as JSON only what that peer may see."),
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Compare the ledger with what a peer's --for has printed."
        ),
    ] = None,
    settings: Settings = None,
) -> None:
    """Check and print a party's record of its runs.

    Only a party that runs alone, with --name, keeps such a ledger. The exit status is 1 if it is
    broken, or if it differs from --against.
    """
    from vfl.launch.deployed import spec_of
    from vfl.ledger.audit import audit
    from vfl.ledger.chain import Ledger
    from vfl.ledger.pairing import differences, read_entries, shown_to
    from vfl.run.loading import load_job

    loaded = load_job(job, settings or ())
    for each in filter(None, (name, peer)):
        spec_of(loaded, each)
    theirs = None if against is None else read_entries(against, name)
    entries, fault = audit(book := Ledger(loaded.state_of(name)))
    if as_json or peer is not None:
        shown = entries if peer is None else shown_to(peer, entries)
        print(json.dumps([entry.as_json() for entry in shown], indent=1))
    else:
        for entry in entries:
            console.results.print("\n".join(_describe(entry)))
    if fault is not None:
        raise RunError(str(fault))
    if theirs is not None and (found := list(differences(name, entries, theirs))):
        raise RunError("\n  ".join(["The two ledgers differ.", *found]))
    if not entries:
        console.errors.print(f"{book.path} has no entry. Only a party that runs alone writes any.")
    else:
        agrees = "" if against is None else f", and its digests agree with {against}"
        console.errors.print(f"{book.path} is sound{agrees}.")
