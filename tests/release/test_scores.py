"""The jobs of release 0.1.0 give its scores, send its bytes, and report under its keys."""

import pytest

from tests.release.cases import CASES, PREDICTED, job_of, scores_of, traffic_of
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


@pytest.mark.parametrize("name", CASES)
def test_a_job_gives_the_results_of_the_release(folder, name):
    job, expected = job_of(name), RESULTS[name]
    trained = run(job, folder())
    assert trained.report["iterations"] == expected["rounds"]
    require_the_scores(trained, name)
    traffic = traffic_of(trained)
    # Since the release, a HeteroLR host also says whether the guest is to be warned of few rows.
    for host in job["parties"].keys() - {"bank"} if job["protocol"] == "hetero_lr" else ():
        assert traffic[f"{host}->bank"].pop("few rows") in (len("true"), len("false"))
    assert traffic == expected["bytes"]
    if name in PREDICTED:
        assert set(REPORTS[name]["training"]) - report_keys(trained.report) == set()
        predicted = run(job, folder(), model=trained.out)
        require_the_scores(predicted, name)
        traffic = traffic_of(predicted)
        # Since the release, each host also says whether its data has changed.
        for host in job["parties"].keys() - {"bank"}:
            assert traffic[f"{host}->bank"].pop("changed") == len("false")
        assert traffic == expected["bytes of prediction"]
        assert set(REPORTS[name]["prediction"]) - report_keys(predicted.report) == set()
