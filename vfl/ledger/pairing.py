"""Holds two parties' ledgers against each other. Each needs only what the other knows already.

The parties exchange the hashes of their last lines when they meet and when they part. So a change
to anything before their last meeting, or to the last run that they finished, gives other digests
than the peer has. What a party learns only after parting, such as the matches of a prediction, is
covered from its next run on. Of what a peer is shown, only the number of runs that broke off is new
to it.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from vfl.errors import InputError
from vfl.ledger.lines import Entry, Pairing


def _pairing(entry: Entry, peer: str) -> Pairing:
    return (entry.peers or {}).get(peer, Pairing())


def shown_to(peer: str, entries: list[Entry]) -> list[Entry]:
    """Without the matches of a prediction, how and when a run ended, or anything of other peers.

    A run may have broken off before it recorded the peer, which then has its first line's hash.
    """
    shown: list[dict[str, Any]] = []
    for entry in entries:
        facts = {"party": entry.party, "first_line": entry.first_line, "time": "", "last_time": ""}
        if (pairing := _pairing(entry, peer)).digest:
            links = f"{entry.party}->{peer}", f"{peer}->{entry.party}"
            traffic = {link: own for link, own in (entry.bytes or {}).items() if link in links}
            shown.append(
                facts
                | {"command": entry.command, "run": entry.run, "peers": {peer: pairing}}
                | {"bytes": traffic, "outcome": "running" if entry.outcome == "running" else None}
            )
        elif entry.outcome != "finished":
            shown.append(facts)
    return [Entry.model_validate(each | {"entry": at}) for at, each in enumerate(shown, 1)]


def read_entries(path: Path, name: str) -> list[Entry]:
    """What `vfl ledger` has printed as JSON at a peer of this party."""
    try:
        entries = TypeAdapter(list[Entry]).validate_python(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError):
        entries = []
    if len(parties := {entry.party for entry in entries}) != 1 or parties & {name, None}:
        raise InputError(
            f"{path} has no entries of one peer. Ask that for what vfl ledger --for {name} prints, "
            "and leave it as it is."
        )
    return entries


def _received(entry: Entry, peer: str) -> dict[str, int]:
    return (entry.bytes or {}).get(f"{peer}->{entry.party}", {})


def _fault(entry: Entry, peer: str, theirs: list[Entry]) -> str | None:
    """What the peer's entries lack of this one, as the rest of a sentence."""
    name, own = str(entry.party), _pairing(entry, peer)
    twin = next((each for each in theirs if _pairing(each, name).digest == own.digest), None)
    if twin is None:
        # No message leaves a party before it has recorded whom it has met.
        was_cut_short = any(each.first_line == own.line for each in theirs)
        return (
            None if was_cut_short and not _received(entry, peer) else "has no entry with the digest"
        )
    # No party finishes before its peers have written their closing digests.
    closing = _pairing(twin, name).closing_digest
    if closing != own.closing_digest and (
        entry.outcome == "finished" or (closing and own.closing_digest)
    ):
        return "has another end"
    if closing and (twin.run, twin.command) != (entry.run, entry.command):
        return "names another run"
    sent = (twin.bytes or {}).get(f"{peer}->{name}", {})
    lacks_bytes = any(sent.get(each, 0) < size for each, size in _received(entry, peer).items())
    return "lacks some of what it sent" if lacks_bytes and twin.outcome != "running" else None


def differences(name: str, own: list[Entry], theirs: list[Entry]) -> Iterator[str]:
    """A sentence for each run of these two that their ledgers do not have alike."""
    peer = str(theirs[0].party)
    for party, entries, other, others in ((name, own, peer, theirs), (peer, theirs, name, own)):
        for entry in entries:
            if _pairing(entry, other).digest and (fault := _fault(entry, other, others)):
                run = f"run {entry.run}" if entry.run else entry.command
                yield f"For entry {entry.entry} of {party} ({run}), {other} {fault}."
