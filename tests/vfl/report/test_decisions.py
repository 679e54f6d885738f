"""The figures on which a committee decides."""

import datetime

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.jobs import HIDDEN, customers, holdout, public_frame, split_job
from tests.marks import long, slow
from tests.running import run
from vfl.data.target import Target, objective_of
from vfl.model.bootstrap import interval_of_gain


def with_noise(frame, count, seed):
    names = [f"noise{at}" for at in range(count)]
    noise = np.random.default_rng(seed).normal(size=(len(frame), count)).round(4)
    return frame.assign(**dict(zip(names, noise.T, strict=True))), names


def require_no_credit(report):
    share, gain = report["importance_by_party"]["host1"], report["partners_gain"]
    print(
        f"{report['protocol']}: share {share:.1%}, gain {gain['low']:+.4f} to {gain['high']:+.4f}"
    )
    assert report["importance_by_party_on"] == "validation"
    assert share < 0.05
    assert gain["low"] <= 0 <= gain["high"]


@pytest.mark.parametrize("protocol", ["secureboost", HIDDEN[1], "vflwc", "hetero_lr"])
@pytest.mark.full
def test_a_partner_of_noise_gets_no_credit(tmp_path, protocol):
    frame, noise = with_noise(customers(2000, 3), 10, seed=1)
    require_no_credit(run(split_job(frame, protocol, [noise], backend="plain"), tmp_path).report)


def default_credit_and_noise(data_dir):
    *parts, [theirs] = public_frame(data_dir, "default_credit")
    (train, noise), (validation, _) = (
        with_noise(part.drop(columns=theirs), 10, seed) for seed, part in enumerate(parts)
    )
    return train, validation, noise


@pytest.mark.full
@pytest.mark.parametrize("protocol", [HIDDEN[1], *long("secureboost")])
def test_nor_does_it_on_default_credit(tmp_path, data_dir, protocol):
    train, validation, noise = default_credit_and_noise(data_dir)
    require_no_credit(
        run(split_job(train, protocol, [noise], validation, backend="plain"), tmp_path).report
    )


@pytest.mark.full
def test_noise_costs_a_regression_on_default_credit_what_it_costs_scikit_learn(tmp_path, data_dir):
    train, validation, noise = default_credit_and_noise(data_dir)
    report = run(split_job(train, "vflwc", [noise], validation, backend="plain"), tmp_path).report

    def auc(without):
        columns = train.columns.drop(["id", "y", *without])
        model = make_pipeline(StandardScaler(), LogisticRegression()).fit(train[columns], train.y)
        return roc_auc_score(validation.y, model.predict_proba(validation[columns])[:, 1])

    assert report["importance_by_party"]["host1"] < 0.05
    assert report["partners_gain"]["gain"] == pytest.approx(auc([]) - auc(noise), abs=0.0005)


@pytest.mark.full
def test_a_partner_keeps_its_credit_where_the_trees_overfit_its_noise(tmp_path):
    """Its one real column has 39% of the margin's variance."""
    frame, noise = with_noise(customers(3000, 2), 19, seed=1)
    params = {"n_estimators": 40, "max_depth": 6, "learning_rate": 0.5}
    job = split_job(frame, "secureboost", [["x1", *noise]], backend="plain", params=params)
    report = run(job, tmp_path).report
    assert report["metrics"]["train"]["auc"] > 0.99
    assert 0.05 < report["importance_by_party"]["host1"] < 0.39


@pytest.fixture(scope="module", params=[*slow("secureboost"), "vflwc"])
def trained(request, tmp_path_factory):
    train, validation = holdout(customers(10_000, intercept=-1))
    job = split_job(train, request.param, 1, validation, backend="plain", scorecard=True)
    return job, train, validation, run(job, tmp_path_factory.mktemp("trained"))


def test_a_useful_partner_gets_its_share_and_an_interval_above_zero(trained):
    """Its columns have 63% of the margin's variance."""
    report = trained[-1].report
    gain, metrics = report["partners_gain"], report["metrics"]
    assert 0.55 < report["importance_by_party"]["host1"] < 0.7
    assert gain["gain"] == pytest.approx(
        metrics["validation"]["auc"] - metrics["guest_only"]["auc"]
    )
    assert 0 < gain["low"] < gain["gain"] < gain["high"]


@pytest.mark.full
def test_the_interval_is_scipys_paired_bootstrap():
    random = np.random.default_rng(0)
    labels = 1.0 * (random.random(400) < 0.3)
    alone = (labels + random.normal(size=400)).round(1)
    joint = alone + labels + random.normal(size=400)
    theirs = stats.bootstrap(
        (labels, joint, alone),
        lambda y, a, b: roc_auc_score(y, a) - roc_auc_score(y, b),
        paired=True,
        vectorized=False,
        n_resamples=500,
        method="percentile",
        random_state=random,
    ).confidence_interval
    binary = objective_of(Target(objective="binary", classes=["0", "1"]))
    ours = interval_of_gain(binary, labels, joint, alone, random)
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=0.008)


def test_the_report_opens_with_the_date_the_data_and_the_label(trained):
    _, train, validation, done = trained
    age = datetime.datetime.now(datetime.timezone.utc) - datetime.datetime.fromisoformat(
        done.report["date"]
    )
    assert datetime.timedelta(0) <= age < datetime.timedelta(hours=1)
    assert done.report["data"]["columns"] == 2
    label = done.report["label"]
    assert (label["column"], label["positive"]) == ("y", "1")
    assert label["rates"][1] == (train.y.sum() + validation.y.sum()) / 10_000


def test_each_cut_off_has_the_rates_of_the_rows_that_it_approves(trained):
    *_, validation, done = trained
    assert len(done.report["cut_offs"]) == 11
    for cut in done.report["cut_offs"]:
        approved = (done.scores.points >= cut["points"]).to_numpy()
        assert approved.tolist() == (done.scores.score <= cut["score"]).tolist()
        assert cut["approval_rate"] == approved.mean()
        assert cut["bad_rate"] == validation.y[approved].mean()
        assert cut["bads_declined"] == pytest.approx(
            validation.y[~approved].sum() / validation.y.sum()
        )
