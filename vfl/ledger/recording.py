"""One run's entry, written ahead of what it tells of.

A line for each message would make the ledger larger than the models. So the bytes are counted in a
file under `running`, before each message leaves. If the party is killed, its next run takes that
count into the ledger. A power cut can lose the last seconds of those counts, and nothing else.
"""

import os
import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pydantic_core
from pydantic import ValidationError

from vfl.errors import Error, PeerError, RefusalError, public_part
from vfl.ledger.chain import RUNNING, Ledger
from vfl.ledger.lines import Facts, Outcome, Pairing, Traffic, digest_of
from vfl.storage import is_locked, lock_while_open, make_folder, open_privately


def _count_of(ledger: Ledger, entry: int) -> Path:
    return ledger.folder / RUNNING / f"{entry}.json"


def unfinished(ledger: Ledger) -> dict[int, Facts]:
    """How things stand with each entry that has no outcome."""
    found = {}
    for entry in sorted({line.entry for line in ledger.lines} - ledger.ended):
        path, counted = _count_of(ledger, entry), Facts()
        outcome = "running" if is_locked(path) else "killed"
        with suppress(FileNotFoundError, ValidationError):
            counted = Facts.model_validate_json(path.read_bytes())
        found[entry] = counted.model_copy(update={"outcome": outcome})
    return found


def _outcome_of(error: Error | None) -> Outcome:
    if isinstance(error, RefusalError):
        return "refused"
    if isinstance(error, PeerError):
        return "stopped by a peer"
    return "finished" if error is None else "failed"


class Recording:
    """Each method raises if it cannot write, and the party must then send nothing more."""

    def __init__(self, folder: Path, facts: Facts) -> None:
        """`facts` name the party, and are all that is known before it meets a peer."""
        assert facts.party is not None
        self.ledger, self._name = Ledger(folder), facts.party
        self._traffic = defaultdict[str, Counter[str]](Counter)
        self._outward = f"{self._name}->"
        self._lookups: int | None = None
        self._met: set[str] = set()
        self._counting, self._is_over = threading.Lock(), False
        with (ledger := self.ledger).held():
            for entry, state in unfinished(ledger).items():
                if state.outcome == "killed":
                    ledger.append(entry, state)
                    _count_of(ledger, entry).unlink(missing_ok=True)
            self._entry = 1 + max((line.entry for line in ledger.lines), default=0)
            make_folder(folder / RUNNING)
            self._count = open_privately(
                _count_of(ledger, self._entry), os.O_WRONLY | os.O_CREAT | os.O_TRUNC
            )
            lock_while_open(self._count)
            # The hashes of the entry's first line and of its latest, which peers are told.
            self.first_line = self.last_line = ledger.append(self._entry, facts)

    def add(self, facts: Facts) -> None:
        with self.ledger.held():
            if self._is_over:
                raise PeerError("The run is over.")
            self.last_line = self.ledger.append(self._entry, facts)

    def _pairings(self, peers: Mapping[str, Pairing]) -> dict[str, Pairing] | None:
        new = {
            name: Pairing(
                certificate=each.certificate,
                line=each.line,
                digest=each.line and digest_of({self._name: self.first_line, name: each.line}),
            )
            for name, each in peers.items()
            if name not in self._met
        }
        self._met |= new.keys()
        return new or None

    def meet(self, facts: Facts, peers: Mapping[str, Pairing]) -> None:
        """`peers` have what their greetings said."""
        with self.ledger.held():
            if new := self._pairings(peers):
                self.add(facts.model_copy(update={"peers": new}))

    def count(self, link: str, message: str, size: int, lookups: int = 0) -> None:
        """For a message that is about to be sent, or has been received."""
        with self._counting:
            self._traffic[link][message] += size
            if lookups:
                self._lookups = (self._lookups or 0) + lookups
            if link.startswith(self._outward) and not self._is_over:
                self._write_count()

    def _write_count(self) -> None:
        """It only grows, so each count covers the last. A short write fails the second time."""
        more = {"lookups": self._lookups} if self._lookups else {}
        text, done = pydantic_core.to_json({"bytes": self._traffic, **more}), 0
        try:
            while done < len(text):
                done += os.pwrite(self._count, text[done:], done)
        except OSError as error:
            raise self.ledger.explained(error) from None

    @property
    def traffic(self) -> Traffic:
        with self._counting:
            return {link: dict(messages) for link, messages in self._traffic.items()}

    @property
    def counted(self) -> Facts:
        return Facts(bytes=self.traffic, lookups=self._lookups)

    def part(self, lines: Mapping[str, str]) -> None:
        """Takes each peer's `last_line`. They must have been told this entry's."""
        closings = {
            name: Pairing(
                closing_line=line,
                closing_digest=digest_of({self._name: self.last_line, name: line}),
            )
            for name, line in lines.items()
        }
        self.add(Facts(peers=closings))

    def end(self, error: Error | None, facts: Facts | None = None) -> None:
        ending = {"outcome": _outcome_of(error), "reason": error and public_part(error)}
        try:
            with self.ledger.held():
                self.add((facts or Facts()).model_copy(update=ending | self.counted.as_json()))
                _count_of(self.ledger, self._entry).unlink(missing_ok=True)
                self._let_go()
        finally:
            self._let_go()

    def _let_go(self) -> None:
        with self._counting:
            if not self._is_over:
                self._is_over = True
                os.close(self._count)
