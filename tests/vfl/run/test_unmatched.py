"""`unmatched: guest_only` in training and in `vfl predict`."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from tests.jobs import customers, with_keys
from tests.running import run
from tests.serving import small_job
from vfl import InputError
from vfl.run.loading import load_job

OWN = ["x0", "x1"]


def job_with_few_matches(protocol, **params):
    """The host lacks just the customers with a high x0, so a model of the matched would be off."""
    frame = customers(1500).round(1)
    job = small_job(protocol, 1, frame, params=params, unmatched="guest_only", scorecard=True)
    return with_keys(job, host1={"data": frame[frame.x0 < 0.3][["id", "x2", "x3"]]})


def boosted(train):
    options = {"n_estimators": 4, "max_depth": 3, "learning_rate": 0.3, "tree_method": "exact"}
    return xgboost.XGBClassifier(**options, base_score=train.y.mean()).fit(train[OWN], train.y)


def logistic(train):
    return LogisticRegression(C=1e6).fit(train[OWN], train.y)


@pytest.mark.parametrize(
    ("protocol", "params", "peer"),
    [
        ("vf2boost", {"max_depth": 3, "learning_rate": 0.3, "max_bin": 128}, boosted),
        ("vflwc", {"epochs": 30, "l2": 0}, logistic),
    ],
)
def test_the_guests_own_model_scores_whom_a_host_lacks(folder, protocol, params, peer):
    job = job_with_few_matches(protocol, **params)
    trained = run(job, folder())
    scores, bank = trained.scores, job["parties"]["bank"]
    others, held = ~scores.matched, bank["predict"].reset_index(drop=True)
    assert scores.model.tolist() == np.where(others, "guest_only", "federated").tolist()
    expected = peer(bank["data"]).predict_proba(held[OWN])[others, 1]
    assert np.abs(scores.score[others] - expected).max() < 0.02
    assert trained.report["rows"]["unmatched"] == others.sum() > 50
    auc = roc_auc_score(held.y[others], scores.score[others])
    assert trained.report["metrics"]["unmatched"]["auc"] == pytest.approx(auc)

    predicted = run(job, folder(), model=trained.out, reasons=2)
    pd.testing.assert_frame_equal(predicted.scores[list(scores)], scores, check_exact=True)
    assert predicted.report["rows"]["unmatched"] == others.sum()
    assert predicted.report["changes"]["parties"] == []
    parts = predicted.table("bank", "contributions").drop(columns="id")
    margins = np.log(scores.score / (1 - scores.score))
    assert parts.sum(axis=1).to_numpy() == pytest.approx(margins.to_numpy())
    assert not parts.host1[others].any()

    without = run(job | {"unmatched": "none"}, folder(), model=trained.out).scores
    assert "model" not in without
    assert without.score.equals(scores.score.mask(others))


def test_the_key_changes_nothing_that_a_host_sees_or_the_federated_model(folder):
    job = job_with_few_matches("secureboost")
    with_it, without = run(job, folder()), run(job | {"unmatched": "none"}, folder())
    assert with_it.part("bank")["model"] == without.part("bank")["model"]
    sent = [
        sorted((sender, packet.name) for sender, _, packet in each.messages)
        for each in (with_it, without)
    ]
    assert sent[0] == sent[1]
    with pytest.raises(InputError, match=r"trained without that key.*Train again"):
        run(job, folder(), model=without.out)


def test_changed_units_are_noticed_though_no_row_matches(folder):
    job = job_with_few_matches("vflwc")
    rows = job["parties"]["bank"]["predict"]
    strangers = with_keys(job, bank={"predict": rows.assign(id="x" + rows.id, x0=rows.x0 * 1000)})
    model = run(job, folder()).out
    with pytest.raises(InputError, match=r"'x0', its numbers are about 1,000 times larger"):
        run(strangers, folder(), model=model)
    predicted = run(strangers, folder(), model=model, accept_changes=True)
    assert set(predicted.scores.model) == {"guest_only"}
    assert predicted.report["changes"]["parties"] == ["bank"]
    assert "The column 'x0' of bank has changed" in predicted.said("warning")


def test_only_a_host_has_a_budget():
    with pytest.raises(InputError, match="only a host has `max_lookups`"):
        load_job(with_keys(small_job("vflwc"), bank={"max_lookups": 5}))
