"""The messages between a remote layer and its host."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from vfl.role import keys
from vfl.role.contents import Ciphertexts, Json, Numbers
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural
from vfl.role.opening import Openings

Order: TypeAlias = Literal[
    "forward", "backward", "step", "scale", "clear", "keep", "restore", "end"
]


class Step(NamedTuple):
    # The guest's learning rate, over the one that it started from.
    rate: NonNegativeFloat
    # Whether a new optimiser has taken over.
    is_fresh: bool


class Shape(NamedTuple):
    rows: Natural
    outputs: Natural


KEY = keys.key_message(TO_HOST)
OPENINGS = Openings(TO_GUEST, reveals="The gradient of its layer in each step.")
SHAPE = Message[Shape](
    "shape",
    TO_GUEST,
    Json(Shape),
    "The numbers of its rows and of its layer's outputs.",
    reveals="How many rows the host has.",
)
GUARDED = Message[bool](
    "guarded",
    TO_HOST,
    Json(bool),
    "Whether the safeguards for the labels apply.",
    reveals="Whether the guest has passed `accept_label_leakage`.",
)
ORDER = Message[Order](
    "order",
    TO_HOST,
    Json(Order),
    "To go forward or backward, to step, to scale or clear the gradients, to keep or restore the "
    "weights, or to end.",
    reveals="The course of the guest's training loop.",
)
ROWS = Message("rows", TO_HOST, Numbers(np.uint32), "Row numbers.", reveals="The batches.")
ACTIVATIONS = Message(
    "activations",
    TO_GUEST,
    Numbers(np.float32),
    "The layer's outputs.",
    reveals="The layer's outputs for every row that it asks for. They are linear mixes of the "
    "host's columns, and new ones after each step, so in time they span those columns.",
)
UNIT = Message[float](
    "unit",
    TO_HOST,
    Json(PositiveFloat),
    "The scale of the gradient.",
    reveals="The gradient's size, to a power of two.",
)
HALVINGS = Message(
    "halvings",
    TO_HOST,
    Numbers(np.uint8),
    "By how many powers of two each output's scale is finer.",
    reveals="For an output whose gradient is far below the largest, its usual size to a power of "
    "two.",
)
GRADIENT = Message(
    "gradient", TO_HOST, Ciphertexts(), "The gradient of the layer's outputs.", reveals=None
)
NORM = Message[float | None](
    "norm",
    TO_GUEST,
    Json(NonNegativeFloat | None),
    "The 2-norm of the layer's gradient, or none if that has overflowed.",
    reveals="One number about the host's gradient after each backward pass, which clipping needs.",
)
FACTOR = Message[float](
    "factor",
    TO_HOST,
    Json(float),
    "By how much the guest has scaled its gradients.",
    reveals="The loss scale, and in a step that is clipped the norm of the whole model's gradient.",
)
STEP = Message[Step](
    "step",
    TO_HOST,
    Json(Step),
    "By how much the guest's learning rate has changed, and whether its optimiser is new.",
    reveals="The guest's schedule of learning rates.",
)
FINGERPRINT = Message(
    "fingerprint",
    TO_GUEST,
    Numbers(np.uint8),
    "A hash of the layer's weights under the host's own key, at the start and whenever they are "
    "stepped or restored.",
    reveals="Whether the layer has had the same weights before.",
)
WANTED = Message(
    "wanted",
    TO_HOST,
    Numbers(np.uint8),
    "The fingerprint of the weights to restore.",
    reveals="Which of its state dicts the guest has loaded.",
)
MESSAGES = (
    *(KEY, GUARDED, SHAPE, ORDER, ROWS, ACTIVATIONS, UNIT, HALVINGS, GRADIENT),
    *(*OPENINGS.messages, NORM, FACTOR, STEP, FINGERPRINT, WANTED),
)
