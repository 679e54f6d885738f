"""A report that a release has stored has the form of today's, and a comparison still goes on."""

import json
import shutil

import pytest
from pydantic import ValidationError

from tests.jobs import write_job
from tests.running import command, page_of
from tests.stored.jobs import FINISHED, FORMAT2, FORMAT3, job_of, name_of
from vfl.results import Report, TableOfPoints

REPORTS, COMPARISON = FORMAT2 / "reports", FORMAT2 / "comparison"
STORED = [*sorted(REPORTS.glob("*.json")), *(each / "report.json" for each in FINISHED)]
STORED = [path for path in STORED if path.exists()]
LATEST = sorted((FORMAT3 / "reports").glob("*.json"))
OPENED = [*STORED, *LATEST, COMPARISON]
# A report only ever gains keys.
LATER_KEYS = {
    "command",
    "engine",
    "date",
    "variant",
    "learns",
    "offset",
    "column",
    "rescaled",
    "scores",
}


@pytest.mark.parametrize("path", STORED, ids=name_of)
def test_every_key_of_a_stored_report_is_still_written_with_its_type(path):
    try:
        Report.model_validate_json(path.read_bytes())
    except ValidationError as error:
        faults = [(each["type"], each["loc"][-1]) for each in error.errors()]
        assert set(faults) <= {("missing", key) for key in LATER_KEYS}


@pytest.mark.parametrize("path", LATEST, ids=name_of)
def test_a_report_of_the_third_release_loses_nothing_and_gives_its_page(tmp_path, path):
    stored = json.loads(path.read_text())
    assert stored["run"] in page_of(stored, tmp_path)
    assert json.loads((tmp_path / "report.json").read_text()) == stored


def test_a_stored_table_of_points_has_no_rows_and_keeps_its_points():
    stored = json.loads((REPORTS / "train-scorecard.json").read_text())["scorecard"]
    assert stored["bands"]
    assert TableOfPoints.model_validate(stored).as_json() == stored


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
