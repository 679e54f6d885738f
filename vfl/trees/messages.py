"""The messages of the tree protocols.

While a tree grows, the guest sends orders under tickets. A host answers Divide with Divided, and
Build with Built, or with Dropped if a Drop has come first. It builds in the order in which it was
asked, so a node's sums arrive before its children's.

With shown partitions, the node's rows follow an order. With hidden ones nothing follows: the ticket
is the path of the node that is to be split, or whose child is to be summed.
"""

from dataclasses import replace
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from vfl.role import keys
from vfl.role.contents import Ciphertexts, Json, Numbers, PackedBits
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural

# The ticket of the root, which the gradients order.
ROOT = 0


class _Content(BaseModel):
    """On the wire, its first key tells its kind."""

    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)


class Build(_Content):
    """Sum (g, h) to the left of each candidate, over the rows of a node."""

    ticket: Annotated[Natural, Field(alias="build")]


class Divide(_Content):
    """Split the rows of a node on the lowest of these candidates."""

    ticket: Annotated[Natural, Field(alias="split")]
    tied: Annotated[list[Natural], Field(min_length=1)]
    # Go on to build the smaller child, under the same ticket.
    then_build: Annotated[bool, Field(alias="then")]


class Drop(_Content):
    """The node of an earlier order has been rolled back."""

    ticket: Annotated[Natural, Field(alias="drop")]


class End(_Content):
    end: Literal[True]


class Built(_Content):
    """So many candidates follow."""

    ticket: Annotated[Natural, Field(alias="built")]
    candidates: Natural


class BuiltWithDirections(Built):
    """From a host with constraints. The candidates' directions come before their sums."""

    directions: Literal[True]


class Divided(_Content):
    """The sides follow."""

    ticket: Natural
    # The split's place in the host's part.
    split: Natural


class DividedWithDirection(Divided):
    """For a constrained split. Tied candidates may differ in that, and the host chooses."""

    direction: Literal[1, -1]


class Dropped(_Content):
    ticket: Annotated[Natural, Field(alias="dropped")]


Order: TypeAlias = Build | Divide | Drop | End
Reply: TypeAlias = Built | BuiltWithDirections | Divided | DividedWithDirection | Dropped

_FROM_SUMS = (
    "From them it can infer counts, much of a column's histogram, and which rows make the "
    "difference between two sums that differ by only a few."
)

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
    "opaque ids. " + _FROM_SUMS,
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
    "for the rows of the tree's sample, and whatever the node for all other rows.",
)
STOP = Message[bool]("stop", TO_HOST, Json(bool), "Whether to stop.", reveals="When training ends.")
IMPORTANCE = Message[list[float]](
    "importance",
    TO_HOST,
    Json(list[float]),
    "The share of the gain of each of the host's splits.",
    reveals="Its own splits' shares of the gain, to six digits.",
)
WITH_SHOWN_PARTITIONS: tuple[Message[Any], ...] = (
    KEY,
    OUTPUTS,
    SIZE,
    IDLE,
    SAMPLE,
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

_WHEN_HIDDEN: dict[Message[Any], Message[Any]] = {
    SAMPLE: replace(SAMPLE, reveals=None, holds="The rows of a tree, which follow from the seed."),
    ORDER: replace(
        ORDER, holds="To sum or to split a node below its own splits alone, or to end the tree."
    ),
    CANDIDATES: replace(
        CANDIDATES,
        reveals="The sums of the gradients for each of a host's candidate splits, under opaque "
        "ids, at the root and in nodes of 64 rows or more below that host's own splits. "
        + _FROM_SUMS,
    ),
    SIDES: replace(
        SIDES,
        reveals="Each row's side of the host splits that it reaches, but not their columns or "
        "thresholds.",
    ),
}
WITH_HIDDEN_PARTITIONS = tuple(
    _WHEN_HIDDEN.get(each, each) for each in WITH_SHOWN_PARTITIONS if each is not ROWS
)
