"""A report that a release has stored still makes a page, and a comparison still goes on."""

import html
import json
import shutil

import pytest

from tests.jobs import write_job
from tests.running import command
from tests.stored.jobs import FINISHED, FORMAT2, job_of, name_of
from vfl.report.files import write_report

REPORTS, COMPARISON = FORMAT2 / "reports", FORMAT2 / "comparison"
# Each with the metric that its page must show. Those named after a party are its own view.
RATED = {stored / "report.json": "auc" for stored, job in FINISHED.items() if "cv" not in job}
RATED |= {
    REPORTS / "train-scorecard.json": "auc",
    REPORTS / "train-multiclass.json": "accuracy",
    REPORTS / "train-poisson.json": "deviance",
    REPORTS / "train-regression.json": "rmse",
    REPORTS / "train-bank.json": "auc",
}
PREDICTED = [REPORTS / "predict.json", REPORTS / "predict-bank.json"]
SCREENED = [REPORTS / "screen.json", REPORTS / "screen-bank.json"]
UNLABELLED = [
    REPORTS / f"{name}.json"
    for name in ("train-host1", "train-notary", "predict-host1", "screen-host1")
]
OPENED = [*RATED, *PREDICTED, *SCREENED, *UNLABELLED, COMPARISON]


def rendered(path, folder):
    write_report(folder, json.loads(path.read_text()))
    return json.loads(path.read_text()), (folder / "report.html").read_text()


@pytest.mark.parametrize("path", RATED, ids=name_of)
def test_the_page_of_a_training_shows_its_metric(tmp_path, path):
    report, page = rendered(path, tmp_path)
    assert f"{report['metrics']['validation'][RATED[path]]:.4f}" in page


@pytest.mark.parametrize("path", PREDICTED, ids=name_of)
def test_the_page_of_a_prediction_shows_its_metric(tmp_path, path):
    report, page = rendered(path, tmp_path)
    assert f"{report['metrics']['predict']['auc']:.4f}" in page


@pytest.mark.parametrize("path", SCREENED, ids=name_of)
def test_the_page_of_a_screening_shows_each_columns_value(tmp_path, path):
    report, page = rendered(path, tmp_path)
    columns = report["screen"]["columns"]
    assert [f"{column['iv']:.3f}" in page for column in columns] == [True] * 5


@pytest.mark.parametrize("path", UNLABELLED, ids=name_of)
def test_the_page_of_a_party_without_labels_says_what_it_learnt(tmp_path, path):
    report, page = rendered(path, tmp_path)
    [party] = report["parties"]
    assert report["learns"][party]
    assert [each for each in report["learns"][party] if each not in html.unescape(page)] == []


@pytest.mark.full
def test_a_comparison_goes_on_from_stored_cells(tmp_path):
    """A cell's folder is named after the files' paths and times, so a first run makes those."""
    job, out = write_job(job_of("secureboost", n_estimators=2), tmp_path), tmp_path / "out"
    arguments = ["--backends", "paillier:key_bits=512,elgamal", "--limit", 0, "--out", out]
    command("compare", job, *arguments)
    for stored in COMPARISON.glob("*/cell.json"):
        [cell] = out.glob(f"{stored.parent.name.rpartition('-')[0]}-*/cell.json")
        shutil.copyfile(stored, cell)
    command("compare", job, *arguments)
    found, expected = (json.loads((at / "compare.json").read_text()) for at in (out, COMPARISON))
    assert found["cells"] == expected["cells"]
