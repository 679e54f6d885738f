"""What a protocol declares, and what its roles return. `vfl.protocols` lists the protocols.

To add one, give its folder a place among the layers in pyproject.toml, and fill in a `Protocol`, as
`vfl/trees/declaration.py` does. List it in `vfl.protocols`, in `vfl.export.parts`, and in
tests/jobs.py, tests/vfl/run/test_resume.py and tests/stored/jobs.py. Keys that the estimators are
to take need a place in `vfl.estimators`, and a default in `vfl.upgrades.estimators`.

A role is one function. Alignment, folds, checkpoints, files and the report happen around it, under
these rules:

- It calls `rounds.restore` first, `rounds.exchange_start_signal` once it is set up, and
  `rounds.end` after each round. A round is whatever lies between two checkpoints, such as a whole
  stage of trees, and `params.rounds` is the most that there can be.
- With `--from`, it scores the rows with `rounds.start.earlier`, its part of the earlier model.
- A host calls `party.terms.admit_telling` before it sends any number about single rows, and
  `admit_sums` before the guest gets sums of an encrypted vector. Both raise to refuse. A model's
  scores have the same names in training and in its `Prediction`.
- It checks with `peer.require` what a message's type cannot say. A helper that sends says so in its
  name.
- The one `Prediction` serves `vfl predict`, `vfl serve` and the estimators. Its `Scorer` must also
  work with no hosts, for `unmatched: guest_only`.
- Secrets come from the operating system, as in `vfl.role.shuffling`, or from `vfl.stack.draws` if
  they change the model. Neither the seed nor `Rows.digest`, which checkpoints store, is secret.

A protocol of trees can reuse `BinnedTable` and `Candidates` (`vfl.data.histograms`), and `Margins`,
`SplitFinder`, `TreeStore`, `Forest`, `Explainer` and `Booster.grow_round_alone` (`vfl.trees`), none
of which sends anything. `vfl.role.round_keys` and `vfl.role.encrypted` send keys and ciphertexts,
and `vfl.role.sums` the hosts' scores under masks.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from fastahe.plugin import Capability
from vfl.arrays import Floats
from vfl.data.rows import Rows, Split
from vfl.exposure.evidence import Measured
from vfl.exposure.findings import Risk
from vfl.job.params import Params
from vfl.job.schema import MAX_PARTIES, Job
from vfl.model.parts import Model, ModelPart
from vfl.model.scorecard import Card
from vfl.objectives import Objective
from vfl.results import ModelDetails, Range
from vfl.role.answers import Prediction
from vfl.role.context import Party, Site
from vfl.role.messages import Message
from vfl.role.rounds import Rounds


@dataclass(frozen=True)
class Outcome:
    """What a role has when training ends."""

    model: Model
    # By this party's own column names, in the measure that its protocol declares.
    importance: dict[str, float]
    exposure: Measured = field(default_factory=Measured, kw_only=True)
    details: ModelDetails = field(default_factory=ModelDetails, kw_only=True)
    # This party's side of a table of points, if the job asks for one and the model has one.
    card: Card | list[Range] | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class GuestOutcome(Outcome):
    # Scores, with a column for each class where there are more than two.
    train: Floats
    validation: Floats
    # Points come from these, since a score near 1 has lost their digits.
    validation_margins: Floats
    # What the report plots, if that is not the objective's own loss.
    loss_name: str | None = field(default=None, kw_only=True)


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
    # The value of that key which chooses the protocol without this variant.
    otherwise: str
    most_hosts: int = MAX_PARTIES


class InBrief(NamedTuple):
    """What its messages reveal in training, for a privacy officer. Each item follows "learns"."""

    to_the_guest: tuple[str, ...]
    to_a_host: tuple[str, ...]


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
    in_brief: InBrief
    prediction: Prediction[Any, Any]
    # What the roles' `exposure` measures: of the guest's labels, and of a host's columns.
    label_risk: Risk
    column_risk: Risk
    # Whether training shows so much of the guest's labels, or of a host's columns, that this party
    # must consent to it if it runs alone.
    shows_labels: bool = False
    shows_columns: bool = False
    # What the guest, with its training rows, and a host settle before any id is aligned.
    guest_before_alignment: Callable[[Party, Rows], None] | None = None
    host_before_alignment: Callable[[Party], None] | None = None

    # Raises what these training rows would be refused for. A host knows no objective.
    check: Callable[[Site, Split, Objective | None], None]
    # Trains the same model on the guest's columns alone. The part is that of `--from`.
    guest_only: Callable[[Site, Split, Objective, ModelPart | None], GuestOutcome]

    # What a column's importance is: its share of the gain, or the size of its weight.
    importance: Literal["gain", "weight"]
    # Without a reason, `vfl.export.parts` lists how its two models become graphs.
    why_no_export: str | None = None

    @property
    def variant_name(self) -> str | None:
        return None if self.variant is None else self.variant.name
