"""The declaration of a protocol. `vfl.protocols` lists those that a job can name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fastahe.plugin import Capability
from vfl.data.rows import Split
from vfl.exposure.findings import Risk
from vfl.job.params import Params
from vfl.job.schema import MAX_PARTIES, Job
from vfl.model.parts import ModelPart
from vfl.objectives import Objective
from vfl.role.answers import Prediction
from vfl.role.context import Party, Site
from vfl.role.messages import Message
from vfl.role.outcome import GuestOutcome, Outcome
from vfl.role.rounds import Rounds


@dataclass(frozen=True)
class Variant:
    """Another form of a protocol, which a further key of the job chooses."""

    # As models and reports name it.
    name: str
    # It raises if the job chooses it and cannot have it.
    is_chosen: Callable[[Job], bool]
    # The dotted key and the value that choose it, and why. `vfl init` writes them if it can.
    setting: tuple[str, str]
    benefit: str
    most_hosts: int = MAX_PARTIES


@dataclass(frozen=True, kw_only=True)
class Protocol:
    # As a job file spells it.
    name: str
    variant: Variant | None = None
    params: type[Params]
    needs: tuple[Capability, ...]
    # Further ones, if the guest's rows have weights.
    needs_for_weights: tuple[Capability, ...] = ()

    guest: Callable[[Party, Split, Objective, Rounds], GuestOutcome]
    host: Callable[[Party, Split, Rounds], Outcome]
    coordinator: Callable[[Party, Rounds], None] | None = None
    # All that the roles send. `vfl.run.messages` adds those that every protocol has.
    messages: tuple[Message[Any], ...]
    prediction: Prediction[Any, Any]
    # What the roles' `exposure` measures: of the guest's labels, and of a host's columns.
    label_risk: Risk
    column_risk: Risk

    # Raises what these training rows would be refused for. A host knows no objective.
    check: Callable[[Site, Split, Objective | None], None]
    # Trains the same model on the guest's columns alone. The part is that of `--from`.
    guest_only: Callable[[Site, Split, Objective, ModelPart | None], GuestOutcome]

    # What a column's importance is: its share of the gain, or the size of its weight.
    importance: Literal["gain", "weight"]
    # By objective, what the report plots if that is not the objective's own loss.
    loss_names: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def variant_name(self) -> str | None:
        return None if self.variant is None else self.variant.name
