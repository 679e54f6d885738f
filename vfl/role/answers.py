"""The one way to score: each host answers for its rows, and the guest's `Scorer` takes the answers.

An answer is some bytes for a row, and depends on nothing that the guest says. So it can be sealed
for a batch or for `vfl serve`, or travel as it is for aligned rows, or stay within one process.
"""

import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, Positions
from vfl.data import shards
from vfl.data.rows import Rows
from vfl.exposure.evidence import Told
from vfl.exposure.findings import Risk
from vfl.model.parts import Model
from vfl.model.reasons import Players
from vfl.role import masks
from vfl.role.contents import Sealed
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, Message
from vfl.role.peer import Peer
from vfl.storage import checksum

G = TypeVar("G", bound=Model)
H = TypeVar("H", bound=Model)
# Of the shape (rows, bytes of an answer).
Answers: TypeAlias = NDArray[np.uint8]
# For each column that reasons are to name, the position of its name among those disclosed.
Named: TypeAlias = Mapping[str, int]
_BYTES_IN_A_MESSAGE = 1 << 23
_NO_ROWS = np.arange(0)


class Answering(NamedTuple):
    """A host's answers for some rows."""

    rows: int
    width: int
    # In the order of the rows.
    batches: Iterator[Answers]
    # Turns answers into the numbers that they tell of each row, for measuring the exposure.
    tell: Callable[[Answers], Told]
    # With names, what else the guest needs to know whose each part of an answer is.
    players: Sequence[int] = ()
    # An answer starts with so many of `masks.SUMMAND`, of which the guest gets only sums.
    summands: int = 0

    def gather(self) -> Answers:
        answers, done = np.empty((self.rows, self.width), np.uint8), 0
        for batch in self.batches:
            answers[done : done + len(batch)] = batch
            done += len(batch)
        return answers


class AnswerSource(typing.Protocol):
    """`Answers`, or a stream of them. A scorer takes each run of rows once, and in order."""

    def __getitem__(self, run: slice, /) -> Answers: ...


class UnfitAnswersError(ValueError):
    """What a host has sent does not fit the model."""

    def __init__(self, host: str) -> None:
        super().__init__(host)
        self.host = host


class Scored(NamedTuple):
    margins: Floats
    # As `vfl.model.reasons` has them. With several classes, to the highest margin.
    contributions: Floats | None = None

    def with_offsets(self, offsets: Floats) -> "Scored":
        """They count as a part of the base, so none is a reason."""
        if self.contributions is None:
            return Scored(self.margins + offsets)
        base = self.contributions[:, :1] + offsets
        return Scored(self.margins + offsets, np.hstack([base, self.contributions[:, 1:]]))


# Takes the answers, and whether to explain.
Finish: TypeAlias = Callable[[Mapping[str, AnswerSource], bool], Scored]


class Scorer(ABC):
    """A guest's model, made ready for the answers of some hosts."""

    # The bytes of an answer, for each of those hosts.
    widths: dict[str, int]

    def takes(self, host: str, width: int) -> bool:
        """Whether that host's answers may have so many bytes."""
        return width == self.widths[host]

    def first_gaps(self, host: str, answers: Answers) -> Positions:
        """The rows whose answers show a gap that training never saw."""
        return _NO_ROWS

    @abstractmethod
    def score(self, rows: Rows, answers: Mapping[str, AnswerSource], explain: bool) -> Scored:
        """Without the rows' offsets. Each host has an answer for every row."""

    def begin(self, rows: Rows) -> Finish:
        """For a few rows, while the hosts work. It may do whatever needs no answer."""
        return partial(self.score, rows)


@dataclass(frozen=True, kw_only=True)
class Prediction(Generic[G, H]):
    """How a protocol's models score. Batches, serving, `--from` and the estimators all use it."""

    guest_model: type[G]
    host_model: type[H]
    answer: Callable[[H, Rows, Named], Answering]
    # It takes the players if it is to explain, and the `Answering.players` of each host that will
    # answer. It raises UnfitAnswersError.
    scorer: Callable[[G, Players | None, Mapping[str, Sequence[int]]], Scorer]

    # The messages that carry the answers, without names and with, and the `Answering.players`.
    answers: Message[Answers]
    named_answers: Message[Answers]
    players: Message[NDArray[Any]] | None = None
    # It carries the `Answering.width`, where that depends on the host's rows.
    width: Message[int] | None = None
    column_risk: Risk
    # Whether the answers show so much of a host's columns that it must consent if it runs alone.
    shows_columns: bool = False
    # Whether the model holds numbers against thresholds, so that their last bit counts.
    has_thresholds: bool = False
    # Whether answers have summands, for which the guest relays the hosts' keys.
    is_masked: bool = False

    @property
    def messages(self) -> tuple[Message[Any], ...]:
        in_order = self.players, self.width, self.answers, self.named_answers
        own: list[Message[Any]] = [each for each in in_order if each is not None]
        return (*(masks.MESSAGES if self.is_masked else ()), *dict.fromkeys(own))


def told_about(
    answer: Callable[[H, Rows, Named], Answering],
    model: H,
    rows: Rows,
    named: Named,
    places: Positions,
) -> Told:
    """What a host's answers would tell of some of these rows."""
    answering = answer(model, rows.take(places), named)
    return answering.tell(answering.gather())


def name_parts(scores: Sequence[str], named: Named, count: int) -> list[str]:
    """For `Told`: so many parts of each of these scores. Any beyond the names is the remainder."""
    columns = [sorted(name for name, at in named.items() if at == each) for each in range(count)]
    parts = [checksum({"columns": own, "of": [] if own else sorted(named)}) for own in columns]
    return [f"{score}/{part}" for score in scores for part in parts]


def answers_message(
    name: str, holds: str, reveals: str, is_optional: bool = False
) -> Message[Answers]:
    holds += " It is sealed for each of the host's rows, and opens only for an id that was asked."
    return Message(name, TO_GUEST, Sealed(), holds, reveals, is_optional=is_optional)


def in_messages(answering: Answering, row_bytes: int) -> Iterator[tuple[slice, Answers]]:
    """As many answers at a time as one message should hold, with their run of rows."""
    start = 0
    for batch in answering.batches:
        for run in shards.cut(len(batch), max(1, _BYTES_IN_A_MESSAGE // max(1, row_bytes))):
            yield slice(start + run.start, start + run.stop), batch[run]
        start += len(batch)


def _among(watched: Positions, start: int, answers: Answers) -> Answers:
    """Those of the watched rows, of answers that begin at the row `start`."""
    first, last = watched.searchsorted([start, start + len(answers)])
    return answers[watched[first:last] - start]


def send_answers(
    party: Party, message: Message[Answers], answering: Answering, watched: Positions
) -> Answers:
    """For aligned rows, and so neither sealed nor masked. Returns those of the `watched` rows."""
    assert not answering.summands
    kept = []
    for run, answers in in_messages(answering, answering.width):
        kept.append(_among(watched, run.start, answers))
        if answers.size:
            party.guest.send(message, answers)
    return np.concatenate(kept)


def receive_width(host: Peer, message: Message[int] | None, scorer: Scorer) -> int:
    """`message` is the `Prediction.width`."""
    if message is None:
        return scorer.widths[host.name]
    width = host.receive(message)
    host.require(scorer.takes(host.name, width), message)
    return width


class ReceivedAnswers:
    """A host's answers for so many rows, as they come. It keeps those of the `watched` rows."""

    def __init__(
        self,
        host: Peer,
        message: Message[Answers],
        width: int,
        rows: int,
        watched: Positions = _NO_ROWS,
    ) -> None:
        self.message, self._host, self._width, self._watched = message, host, width, watched
        self._to_come, self._waiting = rows, np.empty((0, width), np.uint8)
        self._kept = [self._waiting]

    def __getitem__(self, run: slice, /) -> Answers:
        rows, parts = run.stop - run.start, [self._waiting]
        while sum(map(len, parts)) < rows:
            parts.append(self._receive())
        answers, self._waiting = np.split(parts[0] if len(parts) == 1 else np.vstack(parts), [rows])
        self._kept.append(_among(self._watched, run.start, answers))
        return answers

    def _receive(self) -> Answers:
        answers = np.empty((self._to_come, 0), np.uint8)
        if self._width:
            answers = self._host.receive(self.message, -1, self._width)
        self._host.require(0 < len(answers) <= self._to_come, self.message)
        self._to_come -= len(answers)
        return answers

    @property
    def of_watched_rows(self) -> Answers:
        return np.concatenate(self._kept)
