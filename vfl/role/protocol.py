"""The declaration of a protocol. `vfl.protocols` lists those that a job can name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from fastahe.plugin import Capability
from vfl.arrays import Floats
from vfl.data.rows import Rows, Split
from vfl.exposure.findings import Risk
from vfl.job.params import Params
from vfl.job.schema import MAX_PARTIES, Job
from vfl.model.parts import Model, ModelPart
from vfl.model.reasons import Players
from vfl.objectives import Objective
from vfl.role.answers import Answering, Layout, Scored, Scorer
from vfl.role.context import Party, Site
from vfl.role.messages import Message
from vfl.role.outcome import GuestOutcome, Outcome
from vfl.role.rounds import Rounds

G = TypeVar("G", bound=Model)
H = TypeVar("H", bound=Model)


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


@dataclass(frozen=True)
class Prediction(Generic[G, H]):
    """How a trained model scores aligned rows."""

    guest_model: type[G]
    host_model: type[H]
    # With players, it also works out their contributions.
    guest: Callable[[Party, G, Rows, Players | None], Scored]
    # It takes the number of the public name of each column that reasons are to name. It returns
    # all that it told about each of the `watched` rows, a column for each number.
    host: Callable[[Party, H, Rows, dict[str, int]], Floats]
    # All that the two send.
    messages: tuple[Message[Any], ...]
    column_risk: Risk
    # For serving. The first takes the same names as `host`, and tells as much. The second takes the
    # layouts of the hosts whose answers the model needs, and raises ValueError if one cannot be.
    answer: Callable[[H, Rows, dict[str, int]], Answering]
    scorer: Callable[[G, Players, Mapping[str, Layout]], Scorer]
    # Whether the model holds numbers against thresholds, so that their last bit counts.
    has_thresholds: bool = False
    # Whether the guest gets only the sum of the hosts' answers.
    is_masked: bool = False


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
