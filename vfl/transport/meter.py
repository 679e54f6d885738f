"""Counts a party's time and bytes."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vfl.results import Measurements
from vfl.transport.frames import Packet


class Meter:
    def __init__(self) -> None:
        self.round: int | None = None
        self._origin = time.perf_counter()
        self._started_at = time.time()
        self._phases: list[dict[str, Any]] = []
        self._links: dict[str, dict[str, Any]] = defaultdict(
            lambda: {
                "total": 0,
                "train": 0,
                "messages": Counter(),
                "rounds": Counter(),
                "waiting": Counter(),
            }
        )
        self.enter("connect")

    def _now(self) -> float:
        return time.perf_counter() - self._origin

    @property
    def phase(self) -> str | None:
        return self._phases[-1]["phase"] if self._phases else None

    def enter(self, phase: str) -> None:
        """Ends the phase before."""
        self.round = None
        self._phases.append(
            {"phase": phase, "start": self._now(), "waiting": 0.0, "cpu": time.process_time()}
        )

    @contextmanager
    def waiting(self, link: str | None = None, message: str = "") -> Iterator[None]:
        start = self._now()
        try:
            yield
        finally:
            self._phases[-1]["waiting"] += self._now() - start
            if link is not None:
                self._links[link]["waiting"][message] += self._now() - start

    def count(self, link: str, message: Packet) -> None:
        counts = self._links[link]
        counts["total"] += message.size
        counts["messages"][message.name.rpartition("/")[2]] += message.size
        if self.phase == "train":
            counts["train"] += message.size
            counts["rounds"][str(self.round)] += message.size

    def summary(self) -> Measurements:
        ends = [*self._phases[1:], {"start": self._now(), "cpu": time.process_time()}]
        phases = [
            {
                "phase": phase["phase"],
                "start": self._started_at + phase["start"],
                "seconds": end["start"] - phase["start"],
                "computing": max(0.0, end["start"] - phase["start"] - phase["waiting"]),
                "waiting": phase["waiting"],
                "cpu": end["cpu"] - phase["cpu"],
            }
            for phase, end in zip(self._phases, ends, strict=True)
        ]
        return Measurements.model_validate({"phases": phases, "links": self._links})
