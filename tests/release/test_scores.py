"""The jobs of release 0.1.0 give its scores, send its bytes, and report under its keys."""

import numpy as np
import pytest

from tests.optimum import optimum
from tests.release.cases import (
    CASES,
    CORRECTED,
    PREDICTED,
    job_of,
    scores_of,
    tables_of,
    traffic_of,
)
from tests.release.recording import recorded
from tests.release.surface import report_keys
from tests.running import run

RESULTS, REPORTS = recorded("results"), recorded("reports")


def require_the_scores(result, name):
    """CPUs differ in the last bits of exp and of linear algebra, which moves a score by 10⁻¹⁵.

    One step of the fixed-point arithmetic moves it by some 10⁻⁸ or more, and 10⁻¹⁰ lies between.
    HeteroLR's calibration comes from scikit-learn's solver, rounded to six digits, where the last
    may differ. One step of its summed scores moves a typical score by 10⁻³.
    """
    tolerance = 5e-6 if name.startswith("hetero_lr") else 1e-10
    found = scores_of(result)
    for column, expected in RESULTS[name]["scores"].items():
        if isinstance(expected[0], float):
            expected = pytest.approx(expected, rel=tolerance, abs=tolerance)
        assert found[column] == expected, column


def training_traffic(result):
    """Since the release, the parties in HeteroLR also tell each other whether rows are too few,
    and the coordinator whether there are enough for a new key in each round.
    """
    traffic = traffic_of(result)
    if result.report["protocol"] == "hetero_lr":
        for link in (link for link in traffic if "coordinator" not in link):
            assert traffic[link].pop("few rows") in (len("true"), len("false"))
        assert traffic["bank->coordinator"].pop("renewal") == len("false")
    return traffic


@pytest.mark.parametrize("name", CORRECTED)
@pytest.mark.full
def test_a_corrected_job_is_as_close_to_the_optimum_as_the_release(folder, name):
    """After four epochs, VFLwC's weights are still too small. A penalty on categories that was too
    weak made up for a little of that, so there the release is 2% closer, until training goes on.
    """
    trained, expected = run(job_of(name), folder()), RESULTS[name]
    best = optimum(CASES[name]["protocol"], *tables_of(name))
    found = scores_of(trained)
    assert found["id"] == expected["scores"]["id"]
    now, then = (np.abs(each["score"] - best).mean() for each in (found, expected["scores"]))
    assert now <= then * (1.03 if name == "vflwc, categories" else 1)
    finished = run(job_of(name) | {"backend": "plain", "params": {"epochs": 30}}, folder())
    assert np.abs(finished.scores.score - best).mean() < min(then / 2, 0.002)
    assert trained.report["iterations"] == expected["rounds"]
    sent = training_traffic(trained)
    # The curvature is written in decimals, so its length changes with its value.
    sent["bank->host1"]["directive"] = expected["bytes"]["bank->host1"]["directive"]
    assert sent == expected["bytes"]


@pytest.mark.parametrize("name", [name for name in CASES if name not in CORRECTED])
def test_a_job_gives_the_results_of_the_release(folder, name):
    job, expected = job_of(name), RESULTS[name]
    trained = run(job, folder())
    assert trained.report["iterations"] == expected["rounds"]
    require_the_scores(trained, name)
    assert training_traffic(trained) == expected["bytes"]
    if name in PREDICTED:
        assert set(REPORTS[name]["training"]) - report_keys(trained.report) == set()
        predicted = run(job, folder(), model=trained.out)
        require_the_scores(predicted, name)
        traffic = traffic_of(predicted)
        # Since the release, each host also says whether its data has changed, and that it
        # discloses no names.
        for host in job["parties"].keys() - {"bank"}:
            assert traffic[f"{host}->bank"].pop("changed") == len("false")
            assert traffic[f"{host}->bank"].pop("names") == len("[]")
        assert traffic == expected["bytes of prediction"]
        assert set(REPORTS[name]["prediction"]) - report_keys(predicted.report) == set()
