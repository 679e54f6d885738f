import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

from tests.jobs import (
    HIDDEN,
    TREES,
    customers,
    features,
    holdout,
    mixed_customers,
    public_frame,
    split_job,
    with_keys,
)
from tests.marks import long, slow
from tests.running import run
from vfl import InputError, RunError

STEPS = np.linspace(-3, 3, 25)


def constrained(job, directions):
    """Gives each party the directions of its own columns."""
    return with_keys(
        job,
        **{
            name: {
                "monotone": {each: directions[each] for each in spec["data"] if each in directions}
            }
            for name, spec in job["parties"].items()
        },
    )


def wavy(random, objective):
    """No column acts in one direction, and they interact."""
    frame = customers(700, 6, seed=random.integers(1000))
    x = features(frame).to_numpy()
    margin = np.sin(2 * x + random.uniform(0, 6, 6)).sum(axis=1) + x[:, 0] * x[:, 3] + x[:, 4]
    frame[["x1", "x4"]] = frame[["x1", "x4"]].mask(random.random((700, 2)) < 0.1)
    return frame.assign(y=margin if objective == "regression" else 1 * (margin > 0))


def sweeps(frame, columns):
    """A few rows, each with every step of each column."""
    rows = frame[:12].loc[lambda it: it.index.repeat(len(STEPS))]
    swept = pd.concat([rows.assign(**{name: np.tile(STEPS, 12)}) for name in columns])
    return swept.assign(id=[f"s{at:06}" for at in range(len(swept))])


@pytest.mark.parametrize("protocol", [TREES[1], HIDDEN[0], *slow(TREES[0], HIDDEN[1])])
@pytest.mark.parametrize("seed", [0, *long(1, 2)])
def test_scores_never_move_the_wrong_way(folder, protocol, seed):
    random = np.random.default_rng(seed)
    objective = ["binary", "regression"][seed % 2]
    frame = wavy(random, objective)
    directions = {name: int(random.choice([-1, 1])) for name in ("x0", "x1", "x3", "x4")}
    params = {
        "objective": objective,
        "n_estimators": 8,
        "max_depth": int(random.integers(3, 6)),
        "subsample": [1, 0.8, 1][seed],
        "colsample_bytree": [1, 1, 0.7][seed],
        "reg_lambda": [1, 0, 5][seed],
    }
    job = split_job(frame, protocol, 2, sweeps(frame, directions), params=params, backend="plain")

    def rises(job):
        scores = run(job, folder()).scores.score.to_numpy().reshape(4, 12, len(STEPS))
        return np.diff(scores) * np.array(list(directions.values()))[:, None, None]

    assert rises(job).min() < 0
    found = rises(constrained(job, directions))
    assert found.min() >= 0
    assert found.max() > 0


def both_aucs(out, protocol, train, validation, hosts, directions):
    params = {"n_estimators": 30, "max_depth": 4, "learning_rate": 0.3, "max_bin": 32}
    job = split_job(train, protocol, hosts, validation, params=params, backend="plain")
    ours = run(constrained(job, directions), out).validation["auc"]
    model = xgboost.XGBClassifier(n_jobs=1, monotone_constraints=directions, **params)
    model.fit(features(train), train.y)
    theirs = roc_auc_score(validation.y, model.predict_proba(features(validation))[:, 1])
    print(f"{protocol}: ours {ours:.4f}, XGBoost {theirs:.4f}")
    return ours, theirs


@pytest.mark.full
@pytest.mark.parametrize("protocol", [TREES[0], HIDDEN[1], *long(TREES[1], HIDDEN[0])])
def test_the_auc_on_default_credit_is_xgboosts(tmp_path, data_dir, protocol):
    """Arrears raise the risk, and payments and a high limit lower it."""
    rising = ["x0", *(f"host_x{at}" for at in range(5, 10))]
    falling = ["host_x0", *(f"x{at}" for at in range(7, 13))]
    directions = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)
    ours, theirs = both_aucs(
        tmp_path, protocol, *public_frame(data_dir, "default_credit"), directions
    )
    assert ours >= theirs - 0.005


def test_with_the_same_bins_the_scores_are_xgboosts(tmp_path):
    frame = wavy(np.random.default_rng(7), "regression")
    frame[list(features(frame))] = (features(frame).fillna(0) * 2).round().clip(-4, 4)
    directions, (train, validation) = {"x0": 1, "x2": -1, "x4": 1}, holdout(frame)
    params = {"n_estimators": 4, "max_depth": 3, "min_child_weight": 20}
    ours = params | {"objective": "regression", "guest_only_trees": 0}
    job = constrained(split_job(train, "secureboost", 2, validation, params=ours), directions)
    model = xgboost.XGBRegressor(n_jobs=1, monotone_constraints=directions, **params)
    expected = model.fit(features(train), train.y).predict(features(validation))
    assert run(job, tmp_path).scores.score.tolist() == pytest.approx(expected, abs=1e-3)


def test_a_run_resumes_with_its_constraints_and_with_no_others(folder):
    job = split_job(customers(), "vf2boost", params={"n_estimators": 4, "max_depth": 1})
    job, out = constrained(job, {"x0": -1, "x2": -1}) | {"scorecard": True}, folder()
    job = with_keys(job, host1={"state": folder()})

    def cut_off(sender, receiver, packet):
        if packet.name == "3/gradients":
            raise RunError("The link is cut.")
        return packet

    with pytest.raises(RunError):
        run(job, out, alter=cut_off)
    with pytest.raises(InputError, match="monotone"):
        run(with_keys(job, host1={"monotone": {"x2": 1}}), out, resume=True)
    resumed, whole = run(job, out, resume=True), run(job, folder())
    assert resumed.scores_file.read_bytes() == whole.scores_file.read_bytes()
    for key in ("scorecard", "importance_by_party", "partners_gain"):
        assert resumed.report[key] == whole.report[key]


@pytest.mark.parametrize(
    ("protocol", "params", "monotone", "words"),
    [
        ("secureboost", {}, {"x5": 1}, r"'x5'.*categories"),
        ("secureboost", {}, {"x33": 1}, r"'x33'.*x3"),
        ("secureboost", {}, {"id": 1}, r"'id'"),
        ("secureboost", {}, {"x3": 2}, "Write 1 if"),
        ("secureboost", {}, {"x3": 1, "X3": -1}, "two spellings"),
        ("secureboost", {}, ["x3"], "each column with its direction"),
        ("secureboost", {"objective": "multiclass"}, {"x3": 1}, "cannot hold"),
        ("vflwc", {}, {"x3": 1}, "cannot hold"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(tmp_path, protocol, params, monotone, words):
    job = split_job(mixed_customers(), protocol, params=params)
    with pytest.raises(InputError, match=words):
        run(with_keys(job, host1={"monotone": monotone}), tmp_path)
