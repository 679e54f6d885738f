"""Scores from a trained model, for validation and prediction alike."""

from typing import Any

import numpy as np

from vfl.logistic import masked_sum
from vfl.logistic.features import ONE, Feature, Integers
from vfl.logistic.learner import Learner
from vfl.logistic.losses import Loss
from vfl.logistic.matrix import score_rows
from vfl.logistic.pilot import Pilot
from vfl.party.context import Party
from vfl.party.outcome import Outcome, Split
from vfl.party.rows import Floats, Rows
from vfl.party.target import Target, sigmoid


def _own_scores(model: dict[str, Any], rows: Rows) -> Integers:
    features = [Feature(**feature) for feature in model["features"]]
    return score_rows(rows, features, np.array(model["weights"]))


def _probabilities(model: dict[str, Any], z: Integers) -> Floats:
    return sigmoid(model["slope"] * (z / ONE) + model["shift"])


def score(party: Party, model: dict[str, Any], rows: Rows, target: Target) -> Floats:
    return _probabilities(model, _own_scores(model, rows) + masked_sum.collect(party, len(rows)))


def assist(party: Party, model: dict[str, Any], rows: Rows) -> None:
    masked_sum.contribute(party, _own_scores(model, rows))


def conclude_guest(
    party: Party, split: Split, learner: Learner, loss: Loss, pilot: Pilot
) -> Outcome:
    party.enter("score")
    z = learner.final_scores(split.validation)
    train, validation = np.split(z + masked_sum.collect(party, len(z)), [len(split.train)])
    outcome = learner.outcome()
    outcome.model["slope"], outcome.model["shift"] = loss.calibrate(train)
    outcome.train, outcome.validation = (
        _probabilities(outcome.model, z) for z in (train, validation)
    )
    outcome.details["history"] = {"train": pilot.state["losses"]}
    return outcome


def conclude_host(party: Party, split: Split, learner: Learner) -> Outcome:
    party.enter("score")
    masked_sum.contribute(party, learner.final_scores(split.validation))
    return learner.outcome()
