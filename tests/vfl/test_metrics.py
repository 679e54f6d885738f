"""The metrics against scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics

from vfl.metrics import log_loss, roc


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


def test_a_score_that_is_no_number_gives_no_figure():
    labels, scores = np.array([0.0, 1.0]), np.array([0.5, np.nan])
    with pytest.raises(ValueError, match="not finite"):
        roc(labels == 1, scores)
    with pytest.raises(ValueError, match="not finite"):
        log_loss(labels, scores)
