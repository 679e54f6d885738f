"""The same model on the guest's columns alone, which needs no encryption."""

from collections.abc import Callable

import numpy as np

from vfl.data.rows import Rows, Split
from vfl.linear.bfgs import Walk
from vfl.linear.features import EXACT, ROUNDED
from vfl.linear.learner import GuestLearner
from vfl.linear.losses import Loss, exact_loss
from vfl.linear.params import LinearParams
from vfl.linear.pilot import Pilot, Progress
from vfl.linear.side import GuestSide
from vfl.model.parts import ModelPart
from vfl.objectives import Objective
from vfl.role.context import Site
from vfl.role.protocol import GuestOutcome

# Floats hold the scores exactly up to here.
_SCORE_BOUND = 2**52


def train(
    loss_of_fixed_steps: Callable[[Objective, Rows, LinearParams], Loss],
    site: Site,
    split: Split,
    objective: Objective,
    earlier: ModelPart | None,
) -> GuestOutcome:
    """It starts anew, whatever the `earlier` model."""
    params = site.params(LinearParams)
    if params.keys_of_fixed_steps:
        loss = loss_of_fixed_steps(objective, split.train, params)
        return _take_fixed_steps(GuestSide(site, split, ROUNDED, None, loss), params.rounds)
    return _search(GuestSide(site, split, EXACT, None, exact_loss(objective, split.train, params)))


def _search(side: GuestSide) -> GuestOutcome:
    pilot = Pilot(side, Walk.towards(side.blank, side.blank), Progress(grid=1))
    walker, no_scores = pilot.walker, np.zeros((side.outputs, len(side.split.train)))
    while True:
        length = pilot.choose_length(no_scores, no_scores, [])
        walker.move(length, pilot.own_gradient(), pilot.curvatures)
        pilot.follow(course := pilot.steer([pilot.own_products()], side.blank.size, 0))
        if course.verdict == "stop":
            return side.outcome(walker.walk.weights, pilot.progress.losses, hosts_scores=0)[0]


def _take_fixed_steps(side: GuestSide, epochs: int) -> GuestOutcome:
    learner = GuestLearner(side, hosts=0)
    for _ in range(epochs):
        for batch, x in side.batches:
            z = learner.scores(x, _SCORE_BOUND)
            step = side.loss.evaluate(z, batch)
            directive = learner.directive(z, step)
            learner.step_on(x, step, directive)
        if directive.stop:
            break
    return learner.outcome(hosts_scores=0)
