"""The messages with which the parties search for the optimum, in either protocol.

In a round, each host sends its scores at the trial weights on a grid. The guest finds the best
point on the way there, and the residuals at that point. How those become each party's gradient is
the protocol's business. Then the hosts send their dot products, and the guest sets the course.
`bfgs` has the method, and `pilot` the guest's decisions.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from vfl.arrays import Floats, Integers
from vfl.errors import RunError
from vfl.exposure import linear as exposure
from vfl.exposure.evidence import Transcript
from vfl.linear.bfgs import Line, Products, Span, Walk, Walker
from vfl.linear.convergence import power_of_two_above
from vfl.linear.features import SCALE
from vfl.linear.losses import Exact
from vfl.linear.matrix import blocks_of
from vfl.linear.messages import FEATURE_BITS, admit_scores
from vfl.linear.pilot import LONGEST, Course, Pilot, Progress, follow
from vfl.linear.side import GuestSide, HostSide
from vfl.model.state import State
from vfl.role.contents import Json, Numbers
from vfl.role.context import Party
from vfl.role.masks import SUMMAND
from vfl.role.messages import TO_GUEST, TO_HOST, Message

_GOLDEN = (5**0.5 - 1) / 2
# Scores on a finer grid than this are almost exact.
ROUGH_GRID = 1 / 64
_LARGEST_CELL = 2.0**56
Length = Annotated[float, Field(ge=0, le=LONGEST)]


class Stride(NamedTuple):
    length: Length
    # What 1 stands for in the residuals.
    unit: PositiveFloat
    # By output.
    curvatures: list[NonNegativeFloat]


LINE = Message[Line](
    "line",
    TO_GUEST,
    Json(Line),
    "Without fixed steps, the slope of the objective and of its penalty along its step.",
    reveals="Three numbers about a host's step in each round: its dot products with itself, the "
    "host's weights and its gradient.",
    is_optional=True,
)
STRIDE = Message[Stride](
    "stride",
    TO_HOST,
    Json(Stride),
    "Without fixed steps, the step's length, the residuals' unit and the curvature.",
    reveals="How long each step is, and to a power of two the size of the residuals and the "
    "curvature. Those hint at the rate of each class, at how well the model fits, and at the row "
    "weights.",
    is_optional=True,
)
PRODUCTS = Message(
    "dot products",
    TO_GUEST,
    Numbers(np.float64),
    "Without fixed steps, the dot products of its last steps and gradients, and its penalty.",
    reveals="The sizes of a host's weights, steps and gradients and the angles between them, and "
    "so how well its columns explain the residuals. Together with its scores, they can narrow the "
    "linear map that hides its columns to a rotation.",
    is_optional=True,
)
COURSE = Message[Course](
    "course",
    TO_HOST,
    Json(Course),
    "Without fixed steps, how to mix the next step, the grid for its scores, and whether to stop.",
    reveals="How training converges: two numbers for each earlier round, which come from all "
    "parties' dot products. To a power of two, how precise the scores must be.",
    is_optional=True,
)
MESSAGES = (FEATURE_BITS, LINE, STRIDE, PRODUCTS, COURSE)


def grid_scores(holds: str, reveals: str | None) -> Message[Integers]:
    return Message("grid scores", TO_GUEST, Numbers(SUMMAND), holds, reveals, is_optional=True)


def _dither(rows: int) -> Floats:
    """Each row has its own offset of the grid, so that equal scores' errors average out."""
    return np.asarray(np.arange(rows) * _GOLDEN % 1 - 0.5)


@dataclass
class GuestSearchState(State):
    walk: Walk
    # The hosts' summed scores at the weights, as they were shown.
    shown: Floats
    progress: Progress


@dataclass
class HostSearchState(State):
    walk: Walk
    # Its scores at the weights, as they were shown.
    shown: Floats
    grid: float
    sent: Transcript


class GuestSearch:
    def __init__(
        self,
        party: Party,
        side: GuestSide,
        grid: float,
        hosts_weights: int,
        restored: GuestSearchState | None,
    ) -> None:
        self._party, self.side, self.weights = party, side, side.blank.size + hosts_weights
        self.state = restored or GuestSearchState(
            Walk.towards(side.start, side.blank),
            np.zeros((side.outputs, len(side.split.train))),
            Progress(grid),
        )
        self.pilot, self._length = Pilot(side, self.state.walk, self.state.progress), 1.0
        self._dither = _dither(len(side.split.train))

    def scores_of(self, cells: Integers, hosts: int = 1) -> Floats:
        """From the `grid scores` of so many hosts."""
        by_output = cells.reshape(self.state.shown.shape)
        return np.asarray((by_output - hosts * self._dither) * self.state.progress.grid)

    def direct(self, trial: Floats, makes_up: bool = False) -> tuple[Integers, float]:
        """Takes the hosts' summed scores, and sends the stride. Returns d, and its unit.

        With `makes_up`, the unit leaves room for the hosts' `remainder`s.
        """
        hosts, pilot, state = self._party.hosts, self.pilot, self.state
        lines = [host.receive(LINE) for host in hosts]
        self._length = pilot.choose_length(state.shown, trial, lines)
        state.shown = state.shown + self._length * (trial - state.shown)
        # The bound on a gradient is for residuals whose root mean square is at most 1.
        size = float(np.sqrt(np.mean(pilot.d**2, axis=1).max()))
        room = makes_up * pilot.curvatures.max() * state.progress.grid
        unit = power_of_two_above(max(size, room, 1e-100)) / Exact.unit
        for host in hosts:
            host.send(STRIDE, Stride(self._length, unit, pilot.curvatures.tolist()))
        return np.rint(pilot.d / unit).astype(np.int64), unit

    def step(self, gradient: Floats, makes_up: bool = False) -> bool:
        """Takes its own mean gradient, and sends the course. Returns whether to stop."""
        pilot = self.pilot
        pilot.walker.move(self._length, gradient, pilot.curvatures)
        made_up = pilot.curvatures[:, None] * makes_up
        return self.send_course(pilot.steer(self.receive_products(makes_up), self.weights, made_up))

    def receive_products(self, makes_up: bool = False) -> list[Products]:
        """Its own, and then the hosts'."""
        products = [own := self.pilot.own_products(makes_up)]
        for host in self._party.hosts:
            numbers = host.receive(PRODUCTS, own.matrix.size + 2)
            host.require(np.isfinite(numbers).all() and numbers[:2].min() >= 0, PRODUCTS)
            products.append(Products(numbers[2:].reshape(own.matrix.shape), *numbers[:2]))
        return products

    def send_course(self, course: Course) -> bool:
        for host in self._party.hosts:
            host.send(COURSE, course)
        self.pilot.follow(course)
        self.state.walk = self.pilot.walker.walk
        return course.verdict == "stop"


class HostSearch:
    def __init__(
        self, party: Party, side: HostSide, grid: float, restored: HostSearchState | None
    ) -> None:
        self._party, self.side, self._x = party, side, side.matrix.whole
        rows = len(side.split.train)
        self.state = restored or HostSearchState(
            Walk.towards(side.start, side.blank), np.zeros((side.outputs, rows)), grid, Transcript()
        )
        self.walker, self._dither = Walker(side, self.state.walk), _dither(rows)
        self.sent = exposure.HostScores(side.split, self.state.sent, side.outputs, "<f4")
        self._grams = [self._x.gram(part) for part in blocks_of(side.width)]
        self._span = Span(self._grams)
        self._trial, self._stride = np.empty(0), Stride(1, 1, [])

    def send_scores(self, message: Message[Integers], mask: Integers | int = 0) -> None:
        guest, grid = self._party.guest, self.state.grid
        cells = np.rint(self._x.margins(self.walker.walk.trial) / grid + self._dither)
        if not np.abs(cells).max() < _LARGEST_CELL:
            raise RunError(
                f"The scores of {self._party.name} have grown too large, so training diverges. "
                "Raise `params.l2`, or cap extreme values and row weights.",
                public=True,
            )
        self._trial = (cells - self._dither) * grid
        admit_scores(self._party, self.side, slice(None), self._trial, grid >= ROUGH_GRID)
        guest.send(message, cells.astype(np.int64).ravel() + mask)
        guest.send(LINE, self.walker.line())
        self.sent.note(slice(None), self._trial * SCALE)

    def receive_stride(self) -> None:
        guest, state = self._party.guest, self.state
        self._stride = stride = guest.receive(STRIDE)
        guest.require(len(stride.curvatures) == self.side.outputs, STRIDE)
        guest.require(any(stride.curvatures), STRIDE)
        state.shown = state.shown + stride.length * (self._trial - state.shown)

    def exact_scores(self) -> Floats:
        """At the point that the stride leads to."""
        return self._x.margins(self.walker.point(self._stride.length))

    def remainder(self, scores: Floats) -> Integers:
        """What the grid has taken from the residuals of a row of the usual curvature."""
        [curvature], [lost] = self._stride.curvatures, scores - self.state.shown
        limited = np.clip(lost, -self.state.grid, self.state.grid)
        return np.asarray(np.rint(limited * curvature / self._stride.unit), np.int64)

    def gradient_from(self, opened: Integers, unit: float) -> Floats:
        """That of the mean loss, from the opened Xᵀd."""
        return self._span.of(self.side.opened_product(opened)) * unit / self._x.rows

    def step(self, opened: Integers) -> Course:
        length, unit, curvatures = self._stride
        return self.move(length, self.gradient_from(opened, unit), np.array(curvatures))

    def move(
        self, length: float, gradient: Floats, curvatures: Floats, is_hidden: bool = False
    ) -> Course:
        """It sends its dot products, and follows the course."""
        guest, walker = self._party.guest, self.walker
        walker.move(length, gradient, curvatures)
        own = walker.products([[each * gram for gram in self._grams] for each in curvatures])
        guest.send(PRODUCTS, np.append([own.penalty, own.most_left], own.matrix))
        course = guest.receive(COURSE)
        guest.require(len(course.mix) == len(own.matrix), COURSE)
        guest.require(is_hidden or course.verdict != "start anew", COURSE)
        follow(walker, self.side, course)
        self.state.walk, self.state.grid = walker.walk, course.grid
        return course
