"""Counts a party's time and bytes."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from vfl.results import Measurements
from vfl.transport.frames import Packet

# With the fields of `Phase`, and of `Traffic` for each link.
_Phases: TypeAlias = list[dict[str, Any]]
_Links: TypeAlias = dict[str, dict[str, Any]]


def _no_traffic() -> _Links:
    return defaultdict(
        lambda: {
            "total": 0,
            "train": 0,
            "messages": Counter(),
            "rounds": Counter(),
            "waiting": Counter(),
        }
    )


def _add_traffic(links: _Links, more: _Links) -> None:
    for link, counts in more.items():
        for key in ("total", "train"):
            links[link][key] += counts[key]
        for key in ("messages", "rounds", "waiting"):
            links[link][key].update(counts[key])


def _add_phases(phases: _Phases, more: _Phases) -> None:
    """A phase that was cut by the end of a lap becomes whole again."""
    for phase in more:
        if phases and phases[-1]["phase"] == phase["phase"]:
            for key in ("seconds", "computing", "waiting", "cpu"):
                phases[-1][key] += phase[key]
        else:
            phases.append(dict(phase))


class Meter:
    def __init__(self) -> None:
        self.round: int | None = None
        self._origin = time.perf_counter()
        self._started_at = time.time()
        # The lap in progress.
        self._phases: _Phases = []
        self._links = _no_traffic()
        # The laps that are over, and those from before the run was resumed.
        self._past_phases: _Phases = []
        self._earlier_phases: _Phases = []
        self._past_links = _no_traffic()
        self.enter("connect")

    def _now(self) -> float:
        return time.perf_counter() - self._origin

    @property
    def phase(self) -> str | None:
        return self._phases[-1]["phase"] if self._phases else None

    def _beginning(self, phase: str | None) -> dict[str, Any]:
        return {"phase": phase, "start": self._now(), "waiting": 0.0, "cpu": time.process_time()}

    def enter(self, phase: str) -> None:
        """Ends the phase before."""
        self.round = None
        self._phases.append(self._beginning(phase))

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

    def lap(self) -> dict[str, Any]:
        """What was measured since the last call, with the fields of `Measurements`."""
        rest = self._beginning(self.phase)
        phases = [
            {
                "phase": phase["phase"],
                "start": self._started_at + phase["start"],
                "seconds": end["start"] - phase["start"],
                "computing": max(0.0, end["start"] - phase["start"] - phase["waiting"]),
                "waiting": phase["waiting"],
                "cpu": end["cpu"] - phase["cpu"],
            }
            for phase, end in zip(self._phases, [*self._phases[1:], rest], strict=True)
        ]
        links, self._phases, self._links = self._links, [rest], _no_traffic()
        _add_phases(self._past_phases, phases)
        _add_traffic(self._past_links, links)
        return {"phases": phases, "links": links}

    def add_earlier(self, lap: Measurements) -> None:
        """A lap from before the run was resumed."""
        _add_phases(self._earlier_phases, [dict(phase) for phase in lap.phases])
        _add_traffic(self._past_links, {link: dict(each) for link, each in lap.links.items()})

    def summary(self) -> Measurements:
        """The pause of a resumed run is left out: its earlier phases end where this one starts."""
        self.lap()
        start = self._started_at
        for phase in reversed(self._earlier_phases):
            phase["start"] = start = start - phase["seconds"]
        phases = self._earlier_phases + self._past_phases
        return Measurements.model_validate({"phases": phases, "links": self._past_links})
