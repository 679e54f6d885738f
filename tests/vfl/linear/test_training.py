"""Both regressions against scikit-learn on the pooled columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.jobs import LOGISTIC, customers, features, holdout, public_frame, split_job
from tests.marks import slow
from tests.running import run
from vfl import InputError, RunError
from vfl.linear import matrix

pytestmark = pytest.mark.parametrize("protocol", LOGISTIC)


def pooled(train, validation):
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    model.fit(features(train), train.y, logisticregression__sample_weight=train.get("w"))
    return model.predict_proba(features(validation))[:, 1]


def assert_as_good(tmp_path, protocol, train, validation, hosts=1, **keys):
    result = run(split_job(train, protocol, hosts, validation, **keys), tmp_path)
    assert result.validation["auc"] > roc_auc_score(validation.y, pooled(train, validation)) - 0.01
    return result


def test_breast_cancer(tmp_path, protocol):
    frame = (
        load_breast_cancer(as_frame=True)
        .frame.rename(columns={"target": "y"})
        .rename_axis("id")
        .reset_index()
    )
    assert_as_good(tmp_path, protocol, *holdout(frame))


@pytest.mark.full
def test_default_credit(tmp_path, protocol, data_dir):
    train, validation, [theirs] = public_frame(data_dir, "default_credit")
    backend = "elgamal" if protocol == "vflwc" else "plain"
    result = assert_as_good(tmp_path, protocol, train, validation, [theirs], backend=backend)
    print(protocol, result.report["metrics"])
    alone = LogisticRegression()
    own, held = (features(part).drop(columns=theirs) for part in (train, validation))
    expected = roc_auc_score(validation.y, alone.fit(own, train.y).decision_function(held))
    assert result.report["metrics"]["guest_only"]["auc"] == pytest.approx(expected, abs=0.003)


@pytest.mark.long
@pytest.mark.usefixtures("data_dir")
def test_all_of_mnist(tmp_path, protocol):
    result = run({"protocol": protocol, "dataset": "mnist"}, tmp_path)
    print(protocol, result.validation)
    assert result.validation["accuracy"] >= 0.89


@pytest.mark.long
@pytest.mark.parametrize("l2", [0, 1])
def test_300_rounds_with_five_parties_whose_columns_nearly_coincide(tmp_path, protocol, l2):
    frame, random = customers(600, 2), np.random.default_rng(1)
    for copy in range(8):
        frame[f"copy{copy}"] = frame[f"x{copy % 2}"] + 0.01 * copy * random.normal(size=600)
    result = assert_as_good(
        tmp_path,
        protocol,
        *holdout(frame),
        hosts=4,
        backend="plain",
        params={"epochs": 300, "l2": l2},
    )
    losses = result.report["history"]["train"]
    assert len(losses) == 300
    # The losses of HeteroLR's first 8 rounds may be estimates from least squares.
    exact = losses[8:] if protocol == "hetero_lr" else losses
    assert max(losses[30:]) < min(exact) + 0.01


@pytest.mark.full
def test_rare_positives_are_scored_at_their_rate(tmp_path, protocol):
    train, validation = holdout(customers(50_000, 6, intercept=-5.65))
    assert train.y.mean() == pytest.approx(0.02, abs=0.003)
    result = assert_as_good(tmp_path, protocol, train, validation, backend="plain")
    print(protocol, result.scores.score.mean(), validation.y.mean())
    assert result.scores.score.mean() == pytest.approx(validation.y.mean(), rel=0.1)


@pytest.mark.parametrize("scale", [1, *slow(1e9, 1e-9)])
def test_row_weights(tmp_path, protocol, scale):
    frame = customers(2000, intercept=-2)
    train, validation = holdout(frame.assign(w=np.where(frame.y, 9, 0.5) * (frame.x0 < 1.5)))
    train = train.assign(w=train.w / train.w[train.w > 0].median())
    job = split_job(train.assign(w=train.w * scale), protocol, 1, validation, backend="plain")
    result = run(job | {"params": {"epochs": 60}}, tmp_path)
    expected = pooled(train, validation)
    assert np.abs(result.scores.score - expected).mean() < (0.002 if protocol == "vflwc" else 0.03)
    assert expected.mean() > 1.5 * validation.y.mean()


@pytest.mark.full
def test_one_very_heavy_outlier_does_not_derail_training(tmp_path, protocol):
    train, validation = holdout(customers(5000, 8).assign(w=1.0))
    train.iloc[0, 1:9], train.iloc[0, -1] = 8.0, 60.0
    assert_as_good(tmp_path, protocol, train, validation, backend="plain", params={"epochs": 60})


@pytest.mark.parametrize(
    "params",
    [
        {"optimizer": "sgd", "learning_rate": 1},
        {"optimizer": "adam"},
        {"batch_size": 100, "epochs": 10},
        {"optimizer": "sgd", "batch_size": 100},
    ],
)
@pytest.mark.full
def test_other_optimisers_and_mini_batches(tmp_path, protocol, params):
    assert_as_good(tmp_path, protocol, *holdout(customers(1000)), backend="plain", params=params)


def test_wide_tables_use_blocks(tmp_path, protocol, monkeypatch):
    monkeypatch.setattr(matrix, "_BLOCK", 3)
    assert_as_good(tmp_path, protocol, *holdout(customers(2000, 16)), backend="plain")


def test_tol_stops_every_party_early(tmp_path, protocol):
    result = assert_as_good(
        tmp_path, protocol, *holdout(customers()), params={"epochs": 200, "tol": 1e-3}
    )
    assert 3 < result.report["iterations"] < 30


def test_categories_and_gaps_are_fitted_on_training_rows_and_found_by_name(tmp_path, protocol):
    frame, random = customers(1500), np.random.default_rng(2)
    frame["x1"] = pd.cut(frame.x1, [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"]).astype(object)
    frame["x2"] = frame.x2.round().clip(-2, 2).map("t{}".format)
    for name in "x0", "x2", "x3":
        frame.loc[random.random(1500) < 0.05, name] = None
    train, validation = holdout(frame)
    validation = validation.assign(x2=validation.x2.mask(validation.x0 > 1.5, "unseen"))
    job = split_job(train, protocol, 1, validation)
    result = run(job, tmp_path / "train")
    both = pd.get_dummies(
        pd.concat([train, validation]), columns=["x1", "x2"], dummy_na=True
    ).fillna(train[["x0", "x3"]].mean())
    assert (
        result.validation["auc"]
        > roc_auc_score(validation.y, pooled(both[: len(train)], both[len(train) :])) - 0.01
    )
    job["parties"]["bank"]["predict"] = validation[["x1", "id", "x0"]][::-1]
    assert (
        run(job, tmp_path / "predict", model=result.out).scores_file.read_bytes()
        == result.scores_file.read_bytes()
    )


def test_small_batches_are_refused_or_flagged(folder, protocol):
    job = split_job(customers(400, 8), protocol, params={"batch_size": 30, "epochs": 1})
    with pytest.raises(InputError, match=r"32 rows for the 5 columns.*accept_label_leakage"):
        run(split_job(customers(400, 10), protocol, params={"batch_size": 30}), folder())
    flagged = run(job | {"accept_label_leakage": True}, folder()).report["warnings"]
    assert any("Under 32 rows a column" in warning for warning in flagged)
    quiet = run(job | {"params": {"epochs": 3}}, folder()).report["warnings"]
    assert not any("rows a column" in each or "sent its scores" in each for each in quiet)
    many = run(job | {"params": {"epochs": 4}}, folder()).report["warnings"]
    assert any("4 columns and sent its scores in 4 rounds" in each for each in many) == (
        protocol == "vflwc"
    )


def test_a_host_drops_what_would_single_out_rows(tmp_path, protocol):
    frame = customers(300, 2)
    at = np.arange(300)
    frame = frame.assign(
        nine=1.0 * (at < 9),
        ten=1.0 * (at < 10),
        same=5,
        kind=np.select([at < 1, at < 40, at < 150], ["rare", "a", "b"], "c"),
    )
    job = split_job(
        frame,
        protocol,
        [["nine", "ten", "same", "kind"]],
        validation_fraction=0,
        params={"epochs": 1},
    )
    kept = run(job, tmp_path).part("host1")["model"]["features"]
    # With a, b and c all kept, their sum would single out the rare row.
    assert [(each["column"], each["category"]) for each in kept] == [
        ("ten", None),
        ("kind", "b"),
        ("kind", "c"),
    ]


def test_divergence_stops_the_run_and_names_the_cure(tmp_path, protocol):
    with pytest.raises(RunError, match=r"params\.l2"):
        run(
            split_job(customers(), protocol, params={"optimizer": "sgd", "learning_rate": 1e6}),
            tmp_path,
        )
