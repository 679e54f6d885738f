"""What the roles of StackBoost send while they train."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from vfl.data import shards
from vfl.role import keys
from vfl.role.contents import Ciphertexts, Json, Numbers, PackedBits
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural
from vfl.stack.terms import LARGEST_SPREAD, LEVELS
from vfl.trees import messages as of_trees

# In a message, and so in a task that exports or decrypts them.
_SUMS_AT_ONCE = 1024


def pieces_of_sums(count: int) -> list[slice]:
    return shards.cut(count, _SUMS_AT_ONCE) if count else []


class Plan(NamedTuple):
    outputs: Annotated[int, Field(ge=1, le=100)]
    # Those of the model of `--from`.
    earlier_stages: Natural


class Size(NamedTuple):
    candidates: Natural
    is_monotone: bool


class Vector(NamedTuple):
    """What a host's noise follows, of the gradients that come next."""

    # The noise would else be the same in a run on other gradients, and so cancel.
    salt: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    spread: Annotated[float, Field(ge=1e-9, le=LARGEST_SPREAD)]


class Choice(NamedTuple):
    # The places of the best candidates, which look all alike to the guest. A leaf has none.
    tied: list[Natural]
    # At a root, the groups whose columns compete below it, in rising order.
    groups: list[Natural]


class Grid(NamedTuple):
    """A score is `step` times its level less the `centre`."""

    step: Annotated[float, Field(ge=1)]
    centre: Annotated[int, Field(ge=0, lt=LEVELS)]


# The first of a node's is the node itself. `score` is the sum of the host's score so far.
CANDIDATE = np.dtype(
    [("count", "i4"), ("score", "i4"), ("group", "u2"), ("direction", "i1"), ("competes", "u1")]
)
LEAF = np.dtype([("count", "i8"), ("score", "i8")])

KEY = keys.key_message(TO_HOST)
PLAN = Message[Plan](
    "plan",
    TO_HOST,
    Json(Plan),
    "The scores that a stage has, and the stages of any earlier model.",
    reveals="The number of classes, if there are more than two.",
)
SIZE = Message[Size](
    "size",
    TO_GUEST,
    Json(Size),
    "The number of its candidate splits, and whether it has `monotone` constraints.",
    reveals="About how many columns a host has, and whether it constrains any.",
)
VECTOR = Message[Vector](
    "vector",
    TO_HOST,
    Json(Vector),
    "For the host's noise: a keyed hash of the gradients that follow, and their spread, rounded up "
    "to a power of √2.",
    reveals="Whether a run repeats an earlier one, with the same data at the guest. How uneven the "
    "gradients are, which gives the rate of a rare label to within a factor of two.",
)
PROBES = Message(
    "probes",
    TO_HOST,
    Ciphertexts(),
    "In a later stage on 2,000 rows or more, a sample's gradients times each of eight multipliers.",
    reveals=None,
    is_optional=True,
)
GRADIENTS = Message(
    "gradients", TO_HOST, Ciphertexts(), "Each row's gradient, once a stage.", reveals=None
)
CANDIDATES = Message(
    "candidates",
    TO_GUEST,
    Numbers(CANDIDATE),
    "For a node's candidate splits in a secret order, the count of the rows on the left and the "
    "sum of their scores so far, both with noise.",
    reveals="How many candidates a node has, and about how many rows each sends left, but not "
    "which. Which candidates share an unnamed column: at a root, and in part in a node that "
    "recurs. Equal counts link those columns across runs, and show that a host's data is "
    "unchanged. With `monotone`, each candidate's direction.",
)
SUMS = Message(
    "sums",
    TO_GUEST,
    Ciphertexts(),
    "The sums of the gradients of those candidates that are new, or of the leaves, with noise.",
    reveals="How well each unnamed candidate would split the labels.",
)
CHOICE = Message[Choice](
    "choice",
    TO_HOST,
    Json(Choice),
    "The best candidate, if any is good enough. At a root, also the 32 best groups, as a set.",
    reveals="Which of a host's splits and columns bear on the labels, but no gain and no rank.",
)
LEAVES = Message(
    "leaves",
    TO_GUEST,
    Numbers(LEAF),
    "The count of each leaf's rows and the sum of their scores so far, both with noise.",
    reveals="About how many rows each leaf has, but not which.",
)
VALUES = Message(
    "leaf values",
    TO_HOST,
    Numbers(np.int32),
    "The value of each leaf, from a sum with noise.",
    reveals="How the labels go with a host's own columns, for groups of at least 32 customers. So "
    "its score ranks new rows about as well as its columns can, and training rows somewhat better.",
)
GRID = Message[Grid](
    "grid",
    TO_GUEST,
    Json(Grid),
    "The step between the levels of a score, and the level of zero.",
    reveals="The range of a host's score.",
)
LEVELS_OF_ROWS = Message(
    "levels",
    TO_GUEST,
    PackedBits(),
    "A score for each training and validation row, in 6 bits. With `--from`, the earlier ones too.",
    reveals="Each row's rounded score. A score that rests on one column shows that column, and one "
    "of only a tree or two shows the row's leaf.",
)
STOP = of_trees.STOP
KEPT = Message[int](
    "kept",
    TO_HOST,
    Json(Natural),
    "How many of the host's scores the model keeps.",
    reveals="Whether early stopping has dropped the last stage.",
)
ALL = (
    KEY,
    PLAN,
    SIZE,
    VECTOR,
    PROBES,
    GRADIENTS,
    CANDIDATES,
    SUMS,
    CHOICE,
    LEAVES,
    VALUES,
    GRID,
    LEVELS_OF_ROWS,
    STOP,
    KEPT,
)
