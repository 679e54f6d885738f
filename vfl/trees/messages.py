"""The messages of the tree protocols.

While a tree grows, the guest sends orders about nodes. A host answers Divide with Divided, and
Build with Built, or with Dropped if a Drop has come first. It builds in the order in which it was
asked, so a node's sums arrive before its children's.

A ticket ties a reply to its order. It counts that host's orders alone, since a running number over
all hosts would tell each how many splits the others have made. How an order names its node is up to
the kind of partitions.
"""

from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from vfl.role import keys
from vfl.role.contents import Ciphertexts, Json, Numbers, PackedBits
from vfl.role.digits import Digits
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural

# The ticket of the root, which the gradients order.
ROOT = 0


class _Content(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class NodeOrder(_Content):
    ticket: Natural
    # Only where the host can tell the node's rows from it.
    path: Natural | None = None


class Build(NodeOrder):
    """Sum (g, h) to the left of each candidate, over the rows of a node."""

    kind: Literal["build"] = "build"


class Divide(NodeOrder):
    """Split the rows of a node on the lowest of these candidates."""

    kind: Literal["divide"] = "divide"
    tied: Annotated[list[Natural], Field(min_length=1)]
    # Go on to build the smaller child, under the same ticket.
    then_build: bool


class Drop(_Content):
    """The sums of an earlier order are no longer wanted."""

    kind: Literal["drop"] = "drop"
    ticket: Natural


class End(_Content):
    kind: Literal["end"] = "end"


class Built(_Content):
    """So many candidates follow: first their directions if the host has constraints, then sums."""

    kind: Literal["built"] = "built"
    ticket: Natural
    candidates: Natural
    has_directions: bool


class Divided(_Content):
    """The sides follow."""

    kind: Literal["divided"] = "divided"
    ticket: Natural
    # The split's place in the host's part of the model.
    split: Natural
    # Tied candidates may differ in their constraint, and the host chooses among them.
    direction: Annotated[int, Field(ge=-1, le=1)]
    # Whether the sides also say which rows outside the sample have a neutral gap.
    has_gaps: bool


class Dropped(_Content):
    kind: Literal["dropped"] = "dropped"
    ticket: Natural


Order: TypeAlias = Annotated[Build | Divide | Drop | End, Field(discriminator="kind")]
Reply: TypeAlias = Annotated[Built | Divided | Dropped, Field(discriminator="kind")]

FROM_SUMS = (
    "From them it can infer counts, much of a column's histogram, and which rows make the "
    "difference between two sums that differ by only a few. The sums also show the side of an "
    "outlier or a very heavy row, and each further digit makes such a search surer."
)
OF_GAPS = "Also which validation rows have a gap there, if the column has none in training."

KEY = keys.key_message(TO_HOST)
OUTPUTS = Message[int](
    "outputs",
    TO_HOST,
    Json(PositiveInt),
    "The number of trees in a round.",
    reveals="The number of classes, if there are more than two.",
)
SIZE = Message[int](
    "size",
    TO_GUEST,
    Json(Natural),
    "The number of its candidate splits.",
    reveals="How many candidate splits each host has.",
)
IDLE = Message[None](
    "idle", TO_GUEST, Json(None), "That it has reached a round of the guest's own.", reveals=None
)
SAMPLE = Message(
    "sample",
    TO_HOST,
    PackedBits(),
    "The rows that a tree is grown on.",
    reveals="The rows of each tree. They follow from the public seed, but with `goss` they are "
    "mostly those of the rare class.",
)
DIGITS = Message[int](
    "digits",
    TO_HOST,
    Json(Digits),
    "Whether a tree's (g, h) have one, two or three digits of 16 bits.",
    reveals="Whether a tree's gradients are too uneven for 16 or 32 bits, as with an outlier among "
    "the labels, heavy weights, a very rare class in a large table, or many rows that the model is "
    "sure of. From tree to tree, that shows when such rows are fitted. It names no row.",
)
GRADIENTS = Message("gradients", TO_HOST, Ciphertexts(), "(g, h) for each row.", reveals=None)
ORDER = Message[Order](
    "order",
    TO_HOST,
    Json(Order),
    "To sum a node, to split it on one of some opaque ids, to drop it, or to end the tree.",
    reveals="Which of its candidate splits were chosen, and so which of its columns and thresholds "
    "tell the labels apart. Also which candidates tied, which can show that a few rows have no "
    "weight or were left out by `goss`; which nodes are too certain to split; and from its "
    "waiting, "
    "roughly where other parties won.",
)
ROWS = Message(
    "rows",
    TO_HOST,
    PackedBits(),
    "The rows of the node that an order is about.",
    reveals="Which rows share a node, also below other parties' splits. That shows the labels "
    "approximately, most of all in the first trees.",
)
REPLY = Message[Reply](
    "reply",
    TO_GUEST,
    Json(Reply),
    "Which order it answers, and a split's number or the number of its candidates.",
    reveals="With `colsample_bytree`, how many candidates a host has in the columns of each tree.",
)
CANDIDATES = Message(
    "candidates",
    TO_GUEST,
    Ciphertexts(),
    "(G, H) to the left of each candidate, in a secret order.",
    reveals="The sums of the gradients for each of a host's candidate splits in each node, under "
    "opaque ids. " + FROM_SUMS,
)
DIRECTIONS = Message(
    "directions",
    TO_GUEST,
    Numbers(np.int8),
    "With `monotone`, the direction of each candidate, in the same secret order.",
    reveals="Which of a host's candidate splits, and so which of its splits, are on columns along "
    "which the score must rise or fall. That helps to sort the opaque ids by column.",
    is_optional=True,
)
SIDES = Message(
    "sides",
    TO_GUEST,
    PackedBits(),
    "Which rows go left at its split.",
    reveals="Each row's side of each host split, but not its column or threshold: within the node "
    "for the rows of the tree's sample, and whatever the node for all other rows. " + OF_GAPS,
)
STOP = Message[bool]("stop", TO_HOST, Json(bool), "Whether to stop.", reveals="When training ends.")
IMPORTANCE = Message[list[float]](
    "importance",
    TO_HOST,
    Json(list[float]),
    "The share of the gain of each of the host's splits.",
    reveals="Its own splits' shares of the gain, to six digits.",
)
ALL: tuple[Message[Any], ...] = (
    KEY,
    OUTPUTS,
    SIZE,
    IDLE,
    SAMPLE,
    DIGITS,
    GRADIENTS,
    ORDER,
    ROWS,
    REPLY,
    DIRECTIONS,
    CANDIDATES,
    SIDES,
    STOP,
    IMPORTANCE,
)
