"""report.json as typed values. Each run fills in the entries that it has.

An entry that is left at its default is left out of the file.
"""

from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from vfl.objectives import Metrics

FORMAT = 1
Command: TypeAlias = Literal["train", "predict", "screen"]


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", populate_by_name=True, defer_build=True)

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_defaults=True)


# The data


class RowCounts(Entry):
    # Those that matched, in each of the commands.
    train: int | None = None
    validation: int | None = None
    predict: int | None = None
    screen: int | None = None
    # All in the party's files, but for those that `exclude` lists or `normalize` has left out.
    own: int
    excluded: int | None = None
    left_out: int | None = None
    # In a prediction a host knows only how many ids the guest has asked for.
    asked: int | None = None
    # Those that the guest's own model scored.
    unmatched: int | None = None
    labelled: int | None = None
    # The validation rows of customers that training saw.
    seen: int | None = None

    @property
    def matched(self) -> int:
        return sum(filter(None, (self.train, self.validation, self.predict, self.screen)))


class Label(Entry):
    objective: str
    classes: list[str]
    offset: str | None
    column: str | None
    # The column by which the rates, and all figures of the model, are weighted.
    weight: str | None = None
    rates: list[float] | None = None
    mean: float | None = None
    positive: str | None = None


class DataFiles(Entry):
    files: list[str]
    columns: int


class OwnFile(Entry):
    name: str
    sha256: str
    # The SQL that gave its rows, without any secret.
    query: str | None = None


class RowSplit(Entry):
    # The job's key that chose the validation rows. A host only knows that the guest did.
    by: str
    fraction: float | None = None
    seed: int
    folds: int | None = None
    # Hashes of the matched rows' ids.
    train: str
    validation: str


class Manifest(Entry):
    """What a validator needs to repeat the run."""

    release: str
    job: dict[str, Any]
    # By party, and by the job's key.
    files: dict[str, dict[str, OwnFile]]
    # What the command was given beside the job.
    options: dict[str, Any] = {}
    split: RowSplit | None = None


# The model


class Coefficient(Entry):
    column: str
    category: str | None
    mean: float
    deviation: float
    weight: float
    output: int | None = Field(default=None, validation_alias="class", serialization_alias="class")


class Coefficients(Entry):
    # By party.
    columns: dict[str, list[Coefficient]]
    # Whether the weights are to be multiplied by a `slope`, which only the guest knows.
    rescaled: bool
    intercept: float | None = None
    intercepts: list[float] | None = None
    slope: float | None = None
    shift: float | None = None


class Constraints(Entry):
    # By party and column.
    columns: dict[str, dict[str, int]]


class Points(Entry):
    party: str
    column: str
    # The values that it holds, or for a host's column its number.
    band: str | int
    points: float
    # Its training rows, and their share of positives by weight. In StackBoost the guest has neither
    # for a host's band.
    rows: int | None = None
    bad_rate: float | None = None


class Range(Entry):
    """What one of a host's numbered bands holds."""

    column: str
    public_name: str
    band: int
    range: str
    # Of training.
    rows: int | None = None


class TableOfPoints(Entry):
    # A host has the last, and the guest the others.
    scale: dict[str, float] | None = None
    base: float | None = None
    # Of all training rows.
    rows: int | None = None
    bad_rate: float | None = None
    bands: list[Points] | None = None
    ranges: list[Range] | None = None


class ModelDetails(Entry):
    """The entries that a protocol's role supplies. Add a field for any that a new one has."""

    # The loss of each round, on the training and on the validation rows.
    history: dict[str, list[float]] | None = None
    rounds_kept: int | None = None
    importance_by_party: dict[str, float] | None = None
    importance_by_party_on: Literal["train", "validation"] | None = None
    # In StackBoost, the trees that each host has added in this run.
    host_trees: dict[str, int] | None = None
    optimistic_splits: dict[str, int] | None = None
    coefficients: Coefficients | None = None


# How good it is


class Roc(Entry):
    false: list[float]
    true: list[float]
    threshold: list[float]


class Deciles(Entry):
    predicted: list[float]
    observed: list[float]


class Curves(Entry):
    roc: Roc | None = None
    deciles: Deciles


class Gain(Entry):
    """Above zero, the joint model is better than the guest's own."""

    metric: str
    gain: float
    low: float
    high: float


class CutOff(Entry):
    score: float
    points: float | None
    approval_rate: float
    bad_rate: float
    guest_only_bad_rate: float
    bads_declined: float | None


class CrossValidation(Entry):
    folds: list[Metrics]
    mean: Metrics
    std: Metrics


# Exposure


class Exposed(Entry):
    finding: str
    attack: str
    cure: str
    limits: str


class ExposedClasses(Exposed):
    auc: float | None


class ExposedNumbers(Exposed):
    rank_correlation: float | None


class TotalExposure(Entry):
    """Of all runs with this guest, in which the host ran alone."""

    r2: dict[str, float | None]
    median: float | None
    limit: float | None
    finding: str


class ExposedColumns(Exposed):
    r2: dict[str, float | None]
    total: TotalExposure | None = None


class Exposure(Entry):
    # Both by host.
    labels: dict[str, ExposedClasses | ExposedNumbers] = {}
    columns: dict[str, ExposedColumns] = {}


# Drift


class Stability(Entry):
    psi: float | None


class ColumnStability(Stability):
    unknown: float


class Drift(Entry):
    # By party and column.
    columns: dict[str, dict[str, ColumnStability]]
    scores: Stability | None = None


class ColumnChange(Entry):
    new_gaps: float
    used: bool
    change: str | None


class Changes(Entry):
    parties: list[str]
    # By party and column.
    columns: dict[str, dict[str, ColumnChange]]
    scores: str | None


class Distribution(Entry):
    """The rows between the edges of one column of scores: now, and if known in training."""

    of_class: str | None = Field(validation_alias="class", serialization_alias="class")
    edges: list[float]
    rows: dict[str, list[int]]


# Screening


class RatedBin(Entry):
    # The values that it holds, or for a host's column its number.
    bin: str | int
    rows: int
    # These two need a label with two classes.
    positives: int | None
    woe: float | None
    # The share of positives, by weight.
    rate: float | None = None


class Rating(Entry):
    party: str
    column: str
    missing: float
    iv: float | None
    # None if the column is too rare to rate.
    gain: float | None
    # The size of its strongest correlation with a guest column other than itself, and that column.
    correlation: float | None
    correlated_with: str | None
    bins: list[RatedBin]


class Ratings(Entry):
    """At the guest."""

    # The share of the loss that the guest's own columns take off.
    explained: float
    columns: list[Rating]


class ListedColumn(Entry):
    column: str
    public_name: str
    missing: float


class Listing(Entry):
    """At a host."""

    listed: list[ListedColumn]


class Findings(ModelDetails):
    """All that one of the commands finds at one party."""

    rows: RowCounts | None = None
    label: Label | None = None
    data: DataFiles | None = None
    loss: str | None = None
    importance: dict[str, float] | None = None
    importance_measure: Literal["gain", "weight"] | None = None
    monotone: Constraints | None = None
    scorecard: TableOfPoints | None = None
    exposure: Exposure | None = None
    # By set of rows.
    metrics: dict[str, Metrics] = {}
    curves: Curves | None = None
    partners_gain: Gain | None = None
    cut_offs: list[CutOff] | None = None
    cv: CrossValidation | None = None
    # The run of `--from`.
    earlier: str | None = Field(default=None, validation_alias="from", serialization_alias="from")
    # In a prediction, the run that trained the model.
    model: str | None = None
    # It goes into the report's manifest.
    split: RowSplit | None = Field(default=None, exclude=True)
    drift: Drift | None = None
    changes: Changes | None = None
    distribution: list[Distribution] | None = None
    screen: Ratings | Listing | None = None


# Time and bytes


class Phase(Entry):
    phase: str
    start: float
    seconds: float
    computing: float
    waiting: float
    cpu: float


class Traffic(Entry):
    """The bytes that went one way on a link."""

    total: int
    train: int
    messages: dict[str, int]
    rounds: dict[str, int]
    # The seconds that the receiver waited for each message.
    waiting: dict[str, float]


class Measurements(Entry):
    phases: list[Phase]
    links: dict[str, Traffic]
    # In a rehearsal, the real backend's seconds and extra bytes before each message on a link.
    trace: list[tuple[str, float, int]] | None = None


class PartyView(Measurements):
    role: str
    engine: str
    threads: int
    peak_memory: int
    rows: RowCounts | None
    learns: list[str]
    # In a container, all that its interfaces sent.
    wire: int | None = None


class Seconds(Entry):
    total: float
    train: float


class Bytes(Entry):
    total: int
    train: int
    links: dict[str, int]
    messages: dict[str, dict[str, int]]
    rounds: list[int]
    wire: int | None = None


class Settings(Entry):
    version: str
    threads: int
    seed: int
    # These three as the job has them.
    params: dict[str, Any]
    backend: dict[str, Any]
    network: dict[str, Any]


class Report(Findings):
    """One party's view of a run, or all views joined."""

    format: int
    command: Command
    # Random, and the same at all parties. A model is known by that of its training.
    run: str | None = None
    manifest: Manifest | None = None
    date: str
    protocol: str
    variant: str | None
    backend: str
    kernel: str
    iterations: int
    # What one of those is.
    iteration: str = "round"
    guest: str
    seconds: Seconds
    bytes: Bytes
    warnings: list[str]
    settings: Settings
    learns: dict[str, list[str]]
    parties: dict[str, PartyView]
    out: str | None = None
