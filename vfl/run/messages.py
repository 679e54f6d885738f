"""The messages around a protocol's own, and so all that a whole run can send."""

from typing import Annotated, Any, NamedTuple

from pydantic import Field

from vfl.job.schema import Role
from vfl.role import alignment, batch, disclosure, periods, rounds
from vfl.role.contents import Json
from vfl.role.messages import TO_COORDINATOR, TO_GUEST, TO_HOST, Message, Natural, Route
from vfl.role.protocol import Protocol
from vfl.screening import messages as screening
from vfl.transport.frames import Hex


class Position(NamedTuple):
    """A point in a run."""

    run: Annotated[str, Field(max_length=64)]
    rounds_done: Natural


class Progress(NamedTuple):
    rounds_done: Natural
    finished: bool


LASTING_PARTS = Message[list[int]](
    "lasting parts",
    TO_HOST,
    Json(list[Natural]),
    "If ids have a period among their parts, the places of the others, for cutting folds.",
    reveals=None,
)
CHECKPOINTS = Message[list[Position]](
    "checkpoints", TO_GUEST, Json(list[Position]), "Where it can resume from.", reveals=None
)
RESUME = Message[Position](
    "resume", TO_HOST, Json(Position), "The run's random id, and its first round.", reveals=None
)
RESUME_COORDINATOR = Message[Progress](
    "resume", TO_COORDINATOR, Json(Progress), "The first round.", reveals=None
)
RUN = Message[str](
    "run", TO_GUEST, Json(str), "The random id of the run that trained its part.", reveals=None
)
EARLIER = Message[str](
    "earlier run",
    TO_GUEST,
    Json(str),
    "With `--from`, the random id of the run that trained its part.",
    reveals=None,
    is_optional=True,
)
CHANGED = Message[bool](
    "changed",
    TO_GUEST,
    Json(bool),
    "Whether its data has changed since training.",
    reveals="Whether a host's whole file is unlike that of training, but not in which column or "
    "how. A host that refuses its data as plainly wrong says that instead, before any answer.",
)
_EVERYONE: tuple[Role, ...] = ("guest", "host", "coordinator")
LEDGER_LINE = Message[str](
    "ledger line",
    Route(_EVERYONE, _EVERYONE),
    Json(Hex),
    "Between parties that run alone, the salted hash of its ledger so far.",
    reveals=None,
    is_optional=True,
)


def training_messages(protocol: Protocol) -> tuple[Message[Any], ...]:
    start = (LASTING_PARTS, EARLIER, CHECKPOINTS, RESUME, RESUME_COORDINATOR, *periods.MESSAGES)
    own = (rounds.READY, rounds.START, *protocol.messages)
    return (*alignment.MESSAGES, *start, *own, LEDGER_LINE)


def prediction_messages(protocol: Protocol) -> tuple[Message[Any], ...]:
    own = protocol.prediction.messages
    return (RUN, *batch.MESSAGES, CHANGED, *disclosure.MESSAGES, *own, LEDGER_LINE)


def screening_messages() -> tuple[Message[Any], ...]:
    return (*alignment.MESSAGES, *periods.MESSAGES, *screening.MESSAGES, LEDGER_LINE)
