"""The metrics against scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics

from vfl.metrics import log_loss, roc
from vfl.objectives import OBJECTIVES


def cases():
    """Few rows and many, with ties, and with scores of exactly 0 and 1."""
    random = np.random.default_rng(0)
    for _ in range(200):
        rows = int(random.choice([2, 3, 5, 40, 2000]))
        labels = np.append([0.0, 1.0], random.random(rows - 2) < random.uniform(0.02, 0.9))
        scores = np.clip(random.normal(0.4 + random.uniform(-0.3, 0.3) * labels, 0.3), 0, 1)
        yield labels, scores.round(random.choice([0, 1, 2, 17]))


def test_the_curve_has_the_same_points_and_area():
    for labels, scores in cases():
        curve = roc(labels == 1, scores)
        for ours, theirs in zip(curve, metrics.roc_curve(labels, scores), strict=True):
            assert ours.tolist() == theirs.tolist()
        assert curve.area == metrics.roc_auc_score(labels, scores)


def test_the_log_loss_of_two_classes():
    for labels, scores in cases():
        expected = metrics.log_loss(labels, scores)
        assert log_loss(labels, scores) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("classes", [2, 3, 10])
def test_the_log_loss_of_a_column_for_each_class(classes):
    random = np.random.default_rng(classes)
    labels = random.integers(classes, size=200).astype(float)
    scores = random.dirichlet(np.full(classes, 0.05), 200)
    expected = metrics.log_loss(labels, scores, labels=range(classes))
    assert log_loss(labels, scores) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_weight_counts_as_so_many_rows(name):
    random, classes = np.random.default_rng(1), min(OBJECTIVES[name].most_classes, 3)
    objective = OBJECTIVES[name](list("abc"[:classes]))
    labels, weights = 1.0 * random.integers(classes or 4, size=60), random.integers(5, size=60)
    margins = random.normal(size=(60, objective.outputs)).round(1)
    scores, repeated = objective.scores(margins), np.repeat(np.arange(60), weights)
    expected = objective.metrics(labels[repeated], scores[repeated])
    assert objective.metrics(labels, scores, weights / 7) == pytest.approx(expected)
    assert objective.metrics(labels, scores, np.zeros(60)) == dict.fromkeys(expected)
    assert objective.loss(margins, labels, weights / 7) == pytest.approx(
        objective.loss(margins[repeated], labels[repeated])
    )
    assert objective.scores(objective.margins_of(scores)) == pytest.approx(scores)


def test_a_score_that_is_no_number_gives_no_figure():
    labels, scores = np.array([0.0, 1.0]), np.array([0.5, np.nan])
    with pytest.raises(ValueError, match="not finite"):
        roc(labels == 1, scores)
    with pytest.raises(ValueError, match="not finite"):
        log_loss(labels, scores)
