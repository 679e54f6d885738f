"""The declaration of a protocol. `vfl.protocols` lists those that a job can name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from fastahe.plugin import Capability
from vfl.data.rows import Floats, Rows, Split
from vfl.job.params import Params
from vfl.model.objectives import Objective
from vfl.model.shares import Model
from vfl.role.context import Party, Site
from vfl.role.messages import Message
from vfl.role.outcome import GuestOutcome, Outcome
from vfl.role.rounds import Rounds

G = TypeVar("G", bound=Model)
H = TypeVar("H", bound=Model)


@dataclass(frozen=True)
class Prediction(Generic[G, H]):
    """How a trained model scores aligned rows."""

    guest_model: type[G]
    host_model: type[H]
    # It returns the margins.
    guest: Callable[[Party, G, Rows], Floats]
    host: Callable[[Party, H, Rows], None]
    # All that the two send.
    messages: tuple[Message[Any], ...]


@dataclass(frozen=True, kw_only=True)
class Protocol:
    # As a job file spells it.
    name: str
    params: type[Params]
    needs: tuple[Capability, ...]

    guest: Callable[[Party, Split, Objective, Rounds], GuestOutcome]
    host: Callable[[Party, Split, Rounds], Outcome]
    coordinator: Callable[[Party, Rounds], None] | None = None
    # All that the roles send. `vfl.run.messages` adds those that every protocol has.
    messages: tuple[Message[Any], ...]
    prediction: Prediction[Any, Any]

    # Raises what these training rows would be refused for. A host knows no objective.
    check: Callable[[Site, Rows, Objective | None], None]
    # The validation scores of the same model on the guest's columns alone.
    guest_only: Callable[[Site, Split, Objective], Floats]

    # What a column's importance is: its share of the gain, or the size of its weight.
    importance: Literal["gain", "weight"]
    # What the report plots, if that is not the objective's own loss.
    loss_name: str | None = None
