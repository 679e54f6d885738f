"""All that a role sees of its surroundings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from vfl.engine.base import Engine
from vfl.events import Log
from vfl.job.params import Params
from vfl.job.schema import Job
from vfl.ledger.lines import Facts
from vfl.ledger.recording import Recording
from vfl.role.peer import Peer
from vfl.terms.host import Terms
from vfl.transport.link import Switchboard
from vfl.transport.meter import Meter

P = TypeVar("P", bound=Params)


@dataclass(frozen=True)
class Site:
    """A party within its own walls. Whatever takes one of these cannot send anything."""

    job: Job
    name: str
    engine: Engine
    log: Log

    @property
    def is_guest(self) -> bool:
        return self.name == self.job.guest

    def params(self, family: type[P]) -> P:
        assert isinstance(self.job.params, family)
        return self.job.params

    def random(self, *purpose: int) -> np.random.Generator:
        """For splits and sampling only. The seed is public, so no secret may come from it."""
        return np.random.default_rng([self.job.seed, *purpose])


@dataclass(frozen=True)
class Party(Site):
    """A party with its peers."""

    peers: Mapping[str, Peer]
    meter: Meter
    board: Switchboard
    # The run's id.
    run: str = ""
    # Only a party that runs alone has an entry in a ledger, and only such a host has terms.
    recording: Recording | None = None
    terms: Terms = field(default_factory=Terms)

    @property
    def guest(self) -> Peer:
        return self.peers[self.job.guest]

    @property
    def hosts(self) -> list[Peer]:
        """In the job's order. Hosts have no links to each other."""
        return [peer for peer in self.peers.values() if peer.role == "host"]

    @property
    def coordinator(self) -> Peer:
        return self.peers[self.job.named("coordinator")[0]]

    def enter(self, phase: str) -> None:
        self.meter.enter(phase)
        self.log.emit({"phase": phase})

    def record(self, facts: Facts) -> None:
        if self.recording is not None:
            self.recording.add(facts)

    def wait_for_any(self, peers: list[Peer]) -> Peer:
        """The first of them that has sent something, or has ended."""
        with self.meter.waiting():
            self.board.wait(lambda: any(peer.is_ready for peer in peers))
        return next(peer for peer in peers if peer.is_ready)
