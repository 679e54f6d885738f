"""All that a role sees of its surroundings."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from vfl.engine.seam import Engine, LocalEngine
from vfl.job.schema import Job
from vfl.party.checkpoints import Checkpoints, State
from vfl.party.task import Emit
from vfl.transport.link import Link, Switchboard
from vfl.transport.meter import Meter
from vfl.transport.peer import Peer


class Party:
    def __init__(
        self,
        job: Job,
        name: str,
        links: dict[str, Link],
        board: Switchboard,
        emit: Emit,
        meter: Meter,
    ) -> None:
        self.job, self.name, self.emit, self.meter, self._board = job, name, emit, meter, board
        self.peers = {peer: Peer(name, link, meter) for peer, link in links.items()}
        self.hosts = [self.peers[host] for host in job.hosts if host in self.peers]
        # Warnings that go into the report, so they name no column and no value.
        self.flags: list[str] = []
        self.checkpoints: Checkpoints | None = None
        self.engine: Engine = LocalEngine()
        self.rounds_done = 0
        self.restored: State | None = None

    @property
    def guest(self) -> Peer:
        return self.peers[self.job.guest]

    @property
    def coordinator(self) -> Peer:
        return self.peers[self.job.named("coordinator")[0]]

    def alone(self) -> Party:
        """This party with no peers, no progress and no checkpoints."""
        party = Party(self.job, self.name, {}, self._board, lambda _: None, Meter())
        party.engine = self.engine
        return party

    def random(self, *purpose: int) -> np.random.Generator:
        """For splits and sampling only. The seed is public, so no secret may come from it."""
        return np.random.default_rng([self.job.seed, *purpose])

    def enter(self, phase: str) -> None:
        self.meter.round = None
        self.meter.enter(phase)
        self.emit({"phase": phase})

    def flag(self, text: str) -> None:
        self.flags.append(text)
        self.emit({"warning": text})

    def rounds(self) -> Iterator[int]:
        """The training rounds that are left. They start together, once every party is set up."""
        if self.name == self.job.guest:
            for peer in self.peers.values():
                peer.receive("ready")
            for peer in self.peers.values():
                peer.send("start", None)
        else:
            self.guest.send("ready", None)
            self.guest.receive("start")
        self.enter("train")
        finished = self.restored is not None and self.restored["finished"]
        for number in range(self.rounds_done, 0 if finished else self.job.params.rounds):
            self.meter.round = number
            yield number

    def end_round(self, state: dict[str, Any], finished: bool) -> None:
        self.rounds_done += 1
        if self.checkpoints is not None:
            self.checkpoints.save(self.rounds_done, {**state, "finished": finished})
        self.emit({"round": self.rounds_done, "rounds": self.job.params.rounds})

    def wait_for_any(self, peers: list[Peer]) -> Peer:
        with self.meter.waiting():
            self._board.wait(lambda: any(peer.has_message for peer in peers))
        return next(peer for peer in peers if peer.has_message)
