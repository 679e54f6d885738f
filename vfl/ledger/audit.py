"""Reads a ledger for an auditor."""

from collections import defaultdict
from typing import NamedTuple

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
