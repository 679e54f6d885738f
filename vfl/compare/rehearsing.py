"""A party's process in a rehearsal. Only here is the rehearsal backend known."""

from typing import Any

from fastahe import plugin
from vfl.compare.rehearsal import Rehearsal, take_charges
from vfl.launch.child import Parent
from vfl.launch.local import Processes, RunParty
from vfl.results import Measurements
from vfl.transport.frames import Packet
from vfl.transport.meter import Meter


class _TracingMeter(Meter):
    """Notes the real backend's seconds and extra bytes before each message of the rounds."""

    def __init__(self) -> None:
        self._trace: list[tuple[str, float, int]] = []
        super().__init__()

    def _charge(self, link: str) -> None:
        charges = take_charges()
        if self.phase == "train":
            self._trace.append((link, *charges))

    def enter(self, phase: str) -> None:
        self._charge("")
        super().enter(phase)

    def count(self, link: str, message: Packet) -> None:
        self._charge(link)
        super().count(link, message)

    def summary(self) -> Measurements:
        return super().summary().model_copy(update={"trace": self._trace})


class RehearseParty(RunParty, frozen=True):
    def new_meter(self) -> Meter:
        return _TracingMeter()

    def carry_out(self, parent: Parent) -> dict[str, Any]:
        plugin.register(Rehearsal)
        return super().carry_out(parent)


class RehearsingProcesses(Processes):
    order = RehearseParty
