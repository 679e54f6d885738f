"""The same model on the guest's columns alone, which needs no encryption."""

from vfl.logistic import scoring
from vfl.logistic.features import ONE
from vfl.logistic.learner import Learner, params_of
from vfl.logistic.losses import Loss
from vfl.logistic.pilot import Pilot
from vfl.party.context import Party
from vfl.party.outcome import Split
from vfl.party.rows import Floats
from vfl.party.target import Target


def train(kind: type[Loss], party: Party, split: Split, target: Target) -> Floats:
    loss = kind(split.train, params_of(party).l2)
    learner = Learner(party, split.train, loss.penalty, loss.first_intercept)
    pilot = Pilot(party, len(learner.batches), loss.weights.sum())
    for batch, x in learner.steps():
        d, curvature, batch_loss = loss.evaluate(learner.scores(x, 2**52), batch)
        learner.step(
            x.plain_product(d) / (ONE * loss.unit * len(d)), pilot.direct(batch_loss, curvature)
        )
    scores = scoring.conclude_guest(party, split, learner, loss, pilot).validation
    assert scores is not None
    return scores
