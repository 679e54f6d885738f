"""The same model on the guest's columns alone, which needs no encryption."""

from collections.abc import Callable

from vfl.data.rows import Rows, Split
from vfl.linear.learner import GuestLearner
from vfl.linear.losses import Loss
from vfl.linear.params import LinearParams
from vfl.model.parts import ModelPart
from vfl.objectives import Objective
from vfl.role.context import Site
from vfl.role.protocol import GuestOutcome

# Floats hold the scores exactly up to here.
_SCORE_BOUND = 2**52


def train(
    loss_of: Callable[[Objective, Rows, LinearParams], Loss],
    site: Site,
    split: Split,
    objective: Objective,
    earlier: ModelPart | None,
) -> GuestOutcome:
    """It starts anew, whatever the `earlier` model."""
    params = site.params(LinearParams)
    loss = loss_of(objective, split.train, params)
    learner = GuestLearner(site, split, loss, hosts=0)
    for _ in range(params.epochs):
        for batch, x in learner.batches():
            z = learner.scores(x, _SCORE_BOUND)
            step = loss.evaluate(z, batch)
            directive = learner.directive(z, step)
            learner.step_on(x, step, directive)
        if directive.stop:
            break
    return learner.outcome(hosts_scores=0)
