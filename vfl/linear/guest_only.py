"""The same model on the guest's columns alone, which needs no encryption."""

from vfl.data.rows import Floats, Split
from vfl.linear.features import SCALE
from vfl.linear.learner import GuestLearner
from vfl.linear.losses import Loss
from vfl.linear.params import LinearParams
from vfl.model.objectives import Objective
from vfl.role.context import Site

# Floats hold the scores exactly up to here.
_SCORE_BOUND = 2**52


def train(kind: type[Loss], site: Site, split: Split, objective: Objective) -> Floats:
    """Returns the validation scores."""
    params = site.params(LinearParams)
    loss = kind(objective, split.train, params.l2)
    learner = GuestLearner(site, split, loss, hosts=0, restored=None)
    for _ in range(params.epochs):
        for batch, x in learner.batches():
            d, curvature, batch_loss = loss.evaluate(learner.scores(x, _SCORE_BOUND), batch)
            directive = learner.monitor.directive(batch_loss, curvature)
            learner.step(x.plain_product(d) / (SCALE * loss.unit * len(d)), directive)
        if directive.stop:
            break
    return learner.outcome(hosts_scores=0).validation
