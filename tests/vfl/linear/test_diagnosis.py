"""A run that stops far from the optimum says so, and a sound one says nothing."""

import re

import numpy as np
import pytest

from tests.jobs import LOGISTIC, customers, holdout, split_job
from tests.optimum import optimum
from tests.running import ROOT, run
from vfl.linear.diagnosis import _fall_to_come

pytestmark = pytest.mark.usefixtures("unblinded_ids")


def complaints(result):
    return [each for each in result.report["warnings"] if "not converged" in each]


def follow(cure, params):
    dropped = re.findall(r"without `params\.(\w+)`", cure)
    epochs = int(re.search(r"`params\.epochs: (\d+)`", cure)[1])
    return {key: value for key, value in params.items() if key not in dropped} | {"epochs": epochs}


@pytest.mark.full
@pytest.mark.parametrize(
    ("protocol", "params"),
    [
        ("hetero_lr", {"epochs": 1}),
        ("vflwc", {"epochs": 2}),
        ("hetero_lr", {"optimizer": "adam", "learning_rate": 0.003}),
        ("vflwc", {"optimizer": "sgd", "learning_rate": 30}),
        ("vflwc", {"optimizer": "sgd", "learning_rate": 1e-6}),
        ("hetero_lr", {"optimizer": "sgd", "batch_size": 400, "epochs": 4}),
        ("vflwc", {"learning_rate": 0.02, "tol": 0.05}),
    ],
)
def test_a_run_that_stops_short_names_a_cure_that_works(folder, protocol, params):
    """The guest has only the labels, so it cannot tell from a gradient of its own."""
    train, validation = holdout(customers(2000))
    job = split_job(train, protocol, [["x0", "x1", "x2", "x3"]], validation, backend="plain")
    short = run(job | {"params": params}, folder())
    [warning] = complaints(short)
    assert warning in short.said("warning")
    cured = run(job | {"params": follow(warning, params)}, folder())
    assert complaints(cured) == []
    assert np.abs(cured.scores.score - optimum(protocol, train, validation)).mean() < 0.002


@pytest.mark.long
def test_many_hosts_with_correlated_columns(folder):
    frame, random = customers(2500, 12), np.random.default_rng(4)
    columns = [f"x{at}" for at in range(12)]
    frame[columns] += random.normal(size=(2500, 1)) * 4
    train, validation = holdout(frame)
    job = split_job(train, "vflwc", 11, validation, backend="plain")
    best, short = optimum("vflwc", train, validation), run(job, folder())
    [warning] = complaints(short)
    cured = run(job | {"params": follow(warning, {})}, folder())
    assert complaints(cured) == []
    before, after = (np.abs(each.scores.score - best).mean() for each in (short, cured))
    assert after < before / 3


@pytest.mark.parametrize("protocol", LOGISTIC)
def test_weights_that_rounding_loses_are_flagged(folder, protocol):
    frame = customers(1000).assign(w=np.where(np.arange(1000) < 4, 1e6, 1))
    [warning] = complaints(run(split_job(frame, protocol, backend="plain"), folder()))
    assert "Cap the weights at 500 times their median" in warning
    capped = split_job(frame.assign(w=frame.w.clip(upper=500)), protocol, backend="plain")
    assert not any("rounding" in each for each in complaints(run(capped, folder())))


@pytest.mark.parametrize("protocol", LOGISTIC)
@pytest.mark.parametrize("case", ["no signal", "strong l2", "rare positives"])
@pytest.mark.full
def test_a_run_at_its_optimum_is_quiet(tmp_path, protocol, case):
    frame = customers(2000, intercept=-5 if case == "rare positives" else 0)
    if case == "no signal":
        frame["y"] = customers(2000, seed=1).y
    params = {"l2": 1e5} if case == "strong l2" else {}
    assert (
        complaints(run(split_job(frame, protocol, backend="plain", params=params), tmp_path)) == []
    )


def test_the_quickstart_is_quiet(tmp_path):
    warnings = run(ROOT / "configs" / "quickstart.yaml", tmp_path).report["warnings"]
    assert [each for each in warnings if "rows a column" not in each] == []


def test_a_geometric_fall_is_continued_exactly_and_a_swing_is_not():
    assert _fall_to_come([0.3 + 0.9**at for at in range(31)]) == pytest.approx(0.9**30)
    assert _fall_to_come([0.7, 0.4, 0.5, 0.4, 0.49, 0.4, 0.48]) == 0
