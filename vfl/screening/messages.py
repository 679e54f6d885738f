"""The messages of screening, in their order."""

from typing import Annotated, Any, NamedTuple

from pydantic import Field

from fastahe.plugin import Capability
from vfl.objectives import Multiclass
from vfl.role import keys
from vfl.role.contents import Ciphertexts, Json
from vfl.role.digits import Digits
from vfl.role.disclosure import PublicName
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural
from vfl.screening.bins import MIN_BIN_ROWS, MOST_BINS
from vfl.screening.sketches import MOST_FEATURES_OF_A_COLUMN
from vfl.transport.frames import Hex
from vfl_datasets.limits import MAX_COLUMNS

# Of the backend.
NEEDS = (Capability.LANES, Capability.INDEXING, Capability.UNBOUNDED)
# Of the guest's sketches in a message, and of the numbers in one of a host's.
SKETCHES_AT_ONCE, SUMS_AT_ONCE = 8, 2048


class Plan(NamedTuple):
    sketches: Natural
    has_two_classes: bool
    # Of the gradients of each output.
    digits: Annotated[list[Digits], Field(min_length=1, max_length=Multiclass.most_classes)]
    # Of the rows' weights, if they have any and two classes.
    weight_digits: Digits | None


class Outline(NamedTuple):
    """A host's column, without its ranges."""

    alias: PublicName
    is_categorical: bool
    # Of each bin.
    rows: Annotated[
        list[Annotated[int, Field(ge=MIN_BIN_ROWS)]], Field(min_length=1, max_length=MOST_BINS)
    ]
    missing: Natural
    # Those that are compared with the guest's.
    features: Annotated[int, Field(ge=0, le=MOST_FEATURES_OF_A_COLUMN)]
    is_too_rare: bool


QUESTION_HASH = Message[str](
    "repeat",
    TO_HOST,
    Json(Hex),
    "From a guest that runs alone, a hash of all its matched rows and labels.",
    reveals="Whether a screening repeats an earlier one, with the same data at the guest.",
    is_optional=True,
)
KEY = keys.key_message(TO_HOST)
PLAN = Message[Plan](
    "plan",
    TO_HOST,
    Json(Plan),
    "How many encrypted columns follow, and how many digits of 16 bits they have.",
    reveals="About how many columns the guest has, how many classes its label has, and with two "
    "whether its rows have weights. Also whether the weights or the gradients are too uneven for "
    "16 or 32 bits, as with an outlier or a very rare class in a large table.",
)
OUTLINES = Message[list[Outline]](
    "outlines",
    TO_GUEST,
    Json(Annotated[list[Outline], Field(min_length=1, max_length=MAX_COLUMNS)]),
    "Its columns in a secret order, each with its gaps, the rows of its bins, and its alias.",
    reveals="How many columns a host has, the names that it discloses, which columns hold "
    "categories, which vary in too few customers to rate, and how many rows are missing and in "
    "each bin, but not the bins' ranges. That shows the bin of a customer with far more rows than "
    "the others. Aliases last, so they also show which columns are new or gone since an earlier "
    "run.",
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
WEIGHTS = Message(
    "weights",
    TO_HOST,
    Ciphertexts(),
    "With two classes and `weight`, each row's weight under its class.",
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
    "single customers, and the stronger the fewer there are for each of its own columns.",
)
POSITIVES = Message(
    "positives",
    TO_GUEST,
    Ciphertexts(),
    "With two classes, the sum of the labels in each bin.",
    reveals="The rate of positives in each bin of a host's columns. Bins of numbers come in order.",
    is_optional=True,
)
CLASS_WEIGHTS = Message(
    "class weights",
    TO_GUEST,
    Ciphertexts(),
    "With two classes and `weight`, the weight of each class in each bin.",
    reveals="The weight of each class in each bin of a host's columns. Where rows have weights of "
    "their own, that shows which rows of a class are in a bin that has only a few of them, and the "
    "bin of a row that outweighs the others.",
    is_optional=True,
)
SUMS = Message(
    "sums",
    TO_GUEST,
    Ciphertexts(),
    "(G, H) in each bin.",
    reveals=f"The sums of the gradients in each bin of a host's columns. A bin has at least "
    f"{MIN_BIN_ROWS} customers, but where the bins of two columns differ by only a few, it can "
    "search for those that make the difference. The sums also show the bin of an outlier or a very "
    "heavy row, and each further digit makes such a search surer.",
)
MESSAGES: tuple[Message[Any], ...] = (
    QUESTION_HASH,
    KEY,
    PLAN,
    OUTLINES,
    SKETCHES,
    LABELS,
    WEIGHTS,
    GRADIENTS,
    PRODUCTS,
    POSITIVES,
    CLASS_WEIGHTS,
    SUMS,
)
