"""The messages between a remote layer and its host."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from vfl.role import keys
from vfl.role.contents import Ciphertexts, Json, Numbers
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural
from vfl.role.opening import Openings

# The largest integer that stands for a gradient.
GRADIENT_MAX = 2**13
Order: TypeAlias = Literal["forward", "backward", "step", "scale", "clear", "end"]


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
ORDER = Message[Order](
    "order",
    TO_HOST,
    Json(Order),
    "To go forward or backward, to step, to scale or clear the gradients, or to end.",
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
MESSAGES = (KEY, SHAPE, ORDER, ROWS, ACTIVATIONS, UNIT, GRADIENT, *OPENINGS.messages, NORM, FACTOR)
