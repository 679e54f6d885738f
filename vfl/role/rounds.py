"""The rounds of training: where they start, and what is kept after each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar, cast

from vfl.model.parts import ModelPart
from vfl.model.state import S, State, Values, restore
from vfl.role.contents import Json
from vfl.role.context import Party
from vfl.role.messages import Message, Route

T = TypeVar("T", bound=State)
_TO_OTHERS = Route(("guest",), ("host", "coordinator"))
READY = Message[None]("ready", _TO_OTHERS.back(), Json(None), "That it is set up.", reveals=None)
START = Message[None]("start", _TO_OTHERS, Json(None), "That the rounds begin.", reveals=None)


@dataclass(frozen=True)
class Start:
    """Where a party takes up a run. A new run starts with no round done, and no state."""

    rounds_done: int = 0
    # Whether the last round that was done ended the training.
    finished: bool = False
    values: Values | None = None
    # This party's part of the model that the run goes on from.
    earlier: ModelPart | None = None


class Rounds:
    """Iterates over the numbers of the rounds that are left. A role ends each with `end`."""

    def __init__(
        self,
        party: Party,
        start: Start,
        save: Callable[[int, bool, State], None] | None,
        phase: str,
    ) -> None:
        self.start, self._phase = start, phase
        self._party, self._save, self._finished = party, save, start.finished
        self.done = start.rounds_done

    def restore(self, kind: type[S]) -> S | None:
        """The state that the role passed to `end`, unless the run is new."""
        return None if self.start.values is None else restore(kind, self.start.values)

    def restore_either(self, first: type[S], second: type[T]) -> S | T | None:
        """For a role that has two kinds of state, with different fields."""
        return self.restore(cast("type[S | T]", first | second))

    def exchange_start_signal(self) -> None:
        """The rounds begin together, once every party is set up."""
        party = self._party
        if party.is_guest:
            for peer in party.peers.values():
                peer.receive(READY)
            for peer in party.peers.values():
                peer.send(START, None)
        else:
            party.guest.send(READY, None)
            party.guest.receive(START)
        party.enter(self._phase)

    def __iter__(self) -> Iterator[int]:
        while not self._finished and self.done < self._party.job.params.rounds:
            self._party.meter.round = self.done
            yield self.done

    def end(self, state: State, *, stop: bool) -> None:
        """Saves what the role needs in order to go on from here."""
        self.done += 1
        self._finished = stop
        if self._save is not None:
            self._save(self.done, stop, state)
        params = self._party.job.params
        planned = None if params.is_open_ended else params.rounds
        self._party.log.emit({"round": self.done, "rounds": planned, "unit": params.round_name})
