"""The messages of screening, in their order."""

from typing import Annotated, Any, NamedTuple

from pydantic import Field

from fastahe.plugin import Capability
from vfl.objectives import Multiclass
from vfl.role import keys
from vfl.role.contents import Ciphertexts, Json
from vfl.role.disclosure import PublicName
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural
from vfl.screening.bins import MIN_BIN_ROWS, MOST_BINS
from vfl.screening.sketches import MOST_FEATURES_OF_A_COLUMN
from vfl_datasets.limits import MAX_COLUMNS

# Of the backend.
NEEDS = (Capability.LANES, Capability.INDEXING)
# Of the guest's sketches in a message, and of the numbers in one of a host's.
SKETCHES_AT_ONCE, SUMS_AT_ONCE = 8, 2048


class Plan(NamedTuple):
    sketches: Natural
    has_two_classes: bool
    outputs: Annotated[int, Field(ge=1, le=Multiclass.most_classes)]


class Outline(NamedTuple):
    """A host's column, without its ranges."""

    name: PublicName | None
    is_categorical: bool
    # Of each bin.
    rows: Annotated[
        list[Annotated[int, Field(ge=MIN_BIN_ROWS)]], Field(min_length=1, max_length=MOST_BINS)
    ]
    missing: Natural
    # Those that are compared with the guest's.
    features: Annotated[int, Field(ge=0, le=MOST_FEATURES_OF_A_COLUMN)]


KEY = keys.key_message(TO_HOST)
PLAN = Message[Plan](
    "plan",
    TO_HOST,
    Json(Plan),
    "How many encrypted columns follow.",
    reveals="About how many columns the guest has, and how many classes its label has.",
)
OUTLINES = Message[list[Outline]](
    "outlines",
    TO_GUEST,
    Json(Annotated[list[Outline], Field(min_length=1, max_length=MAX_COLUMNS)]),
    "Its columns in a secret order, each with its gaps, the rows of its bins, and any public name.",
    reveals="How many columns a host has, the names that it discloses, which columns hold "
    "categories, and how many rows are missing and in each bin, but not the bins' ranges.",
)
SKETCHES = Message(
    "sketches", TO_HOST, Ciphertexts(), "A sketch of each of its columns.", reveals=None
)
LABELS = Message(
    "labels",
    TO_HOST,
    Ciphertexts(),
    "With two classes, each row's label.",
    reveals=None,
    is_optional=True,
)
GRADIENTS = Message(
    "gradients", TO_HOST, Ciphertexts(), "(g, h) of its own model for each row.", reveals=None
)
PRODUCTS = Message(
    "products",
    TO_GUEST,
    Ciphertexts(),
    "The products of its own sketches with the guest's.",
    reveals="How each of a host's binned columns correlates with each of its own. A column that "
    "repeats one of its own is thereby known. Like all exact correlations, they are hints about "
    "single rows, and the stronger the fewer rows there are for each of its own columns.",
)
POSITIVES = Message(
    "positives",
    TO_GUEST,
    Ciphertexts(),
    "With two classes, the sum of the labels in each bin.",
    reveals="The rate of positives in each bin of a host's columns. Bins of numbers come in order.",
    is_optional=True,
)
SUMS = Message(
    "sums",
    TO_GUEST,
    Ciphertexts(),
    "(G, H) in each bin.",
    reveals=f"The sums of the gradients in each bin of a host's columns. A bin has at least "
    f"{MIN_BIN_ROWS} rows, but where the bins of two columns differ by only a few, it can search "
    "for the rows that make the difference.",
)
MESSAGES: tuple[Message[Any], ...] = (
    KEY,
    PLAN,
    OUTLINES,
    SKETCHES,
    LABELS,
    GRADIENTS,
    PRODUCTS,
    POSITIVES,
    SUMS,
)
