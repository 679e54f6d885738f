"""Reads a ledger for an auditor, and holds it against a peer's."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from vfl.errors import InputError
from vfl.ledger.chain import DamagedStateError, Ledger
from vfl.ledger.lines import Entry, Line, digest_of, merge
from vfl.ledger.recording import unfinished


class Audit(NamedTuple):
    # Up to the first fault.
    entries: list[Entry]
    fault: DamagedStateError | None


def _require_digests(ledger: Ledger) -> None:
    """Whoever writes a ledger anew must change its digests too, away from the peer's."""
    first: dict[int, tuple[str, str]] = {}
    last: dict[int, str] = {}
    for number, (line, own) in enumerate(zip(ledger.lines, ledger.hashes, strict=True), 1):
        name, opening = first.setdefault(line.entry, (line.party or "", own))
        for peer, each in (line.peers or {}).items():
            for mine, theirs, digest in (
                (opening, each.line, each.digest),
                (last.get(line.entry, ""), each.closing_line, each.closing_digest),
            ):
                if digest != (theirs and digest_of({name: mine, peer: theirs})):
                    raise DamagedStateError(
                        ledger.folder,
                        f"The ledger {ledger.path} was written anew: the digest in line {number} "
                        "is not that of the lines before it.",
                    )
        last[line.entry] = own


def audit(ledger: Ledger) -> Audit:
    fault = None
    try:
        with ledger.explaining():
            ledger.read()
            _require_digests(ledger)
            for name in (each for line in ledger.lines for each in line.told or ()):
                ledger.read_told(name)
    except DamagedStateError as error:
        fault = error
    by_entry = defaultdict[int, list[Line]](list)
    openings: dict[int, str] = {}
    for line, own in zip(ledger.lines, ledger.hashes, strict=True):
        by_entry[line.entry].append(line)
        openings.setdefault(line.entry, own)
    states = {} if fault else unfinished(ledger)
    entries = [merge(lines) for lines in by_entry.values()]
    for at, entry in enumerate(entries):
        state = states[entry.entry].as_json() if entry.entry in states else {}
        entries[at] = entry.model_copy(update=state | {"first_line": openings[entry.entry]})
    return Audit(entries, fault)


def read_entries(path: Path, name: str) -> list[Entry]:
    """What `vfl ledger --json` has printed at a peer of this party."""
    try:
        entries = TypeAdapter(list[Entry]).validate_python(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError):
        entries = []
    if len(parties := {entry.party for entry in entries}) != 1 or parties & {name, None}:
        raise InputError(
            f"{path} has no entries of one peer. Ask that for the output of vfl ledger --json."
        )
    return entries


def _with(peer: str, entries: list[Entry]) -> dict[str, Entry]:
    """By their digests."""
    pairings = ((entry, (entry.peers or {}).get(peer)) for entry in entries)
    return {each.digest: entry for entry, each in pairings if each and each.digest}


def _was_cut_short(entry: Entry, peer: str, theirs: list[Entry]) -> bool:
    """One of two services writes the digest first, and no message passes until both have."""
    opening = (entry.peers or {})[peer].line
    is_theirs = any(each.first_line == opening for each in theirs)
    return entry.command == "serve" and not entry.bytes and is_theirs


def differences(name: str, own: list[Entry], theirs: list[Entry]) -> Iterator[str]:
    """A sentence for each run of these two that their ledgers do not have alike."""
    peer = str(theirs[0].party)
    mine, others = _with(peer, own), _with(name, theirs)
    for party, entries, other, lacks, every in (
        (name, mine, peer, others, theirs),
        (peer, others, name, mine, own),
    ):
        for digest, entry in entries.items():
            if digest not in lacks and not _was_cut_short(entry, other, every):
                yield f"{other} has no entry with the digest of entry {entry.entry} of {party}."
    for digest, entry in mine.items():
        if (twin := others.get(digest)) is not None:
            closings = {
                (each.peers or {})[other].closing_digest
                for each, other in ((entry, peer), (twin, name))
            }
            # Only the one that was killed at the very end lacks a digest that the other has.
            if len(closings) > 1 and (None not in closings or entry.outcome == twin.outcome):
                yield f"Entry {entry.entry} of {name} ends unlike entry {twin.entry} of {peer}."
