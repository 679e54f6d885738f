"""A stored model of StackBoost gives its scores, reasons and contributions, and is served."""

import shutil

import pytest

from tests.running import read_table, run
from tests.serving import applicants
from tests.stored.jobs import FORMAT3, MODELS3, crossed_loans, job_of, require_alike
from vfl.serving.host import keys, source

STORED, SERVED = FORMAT3 / "stackboost", FORMAT3 / "stack-serving"
OPENED = [STORED, SERVED]


def stacked_job():
    host = {"disclose": {"b": "usage"}}
    return job_of("stackboost", crossed_loans(), host=host, objective="regression", n_estimators=4)


def test_a_model_gives_its_scores_reasons_and_contributions(tmp_path):
    out = run(stacked_job(), tmp_path, model=STORED, reasons=2).out
    for file in ("scores.csv", "contributions.csv"):
        require_alike(out / "bank" / file, STORED / "bank" / file)


def test_a_service_scores_from_a_table_whose_key_knows_its_file(monkeypatch, services):
    # A host seals again under a new version, and would then not use the stored table.
    monkeypatch.setattr(source, "VERSION", "0.3.0")
    job, model = MODELS3["stack-scorecard"], FORMAT3 / "models" / "stack-scorecard"
    service = services(job, model)
    shutil.copytree(SERVED, service.folder, dirs_exist_ok=True)
    [table] = keys.stored_tables(service.state("host1"))
    key = keys.read_key(service.state("host1"), table)
    assert None not in (key.file, key.origin)

    rows = service.start_all().client.score(applicants(job))
    expected = read_table(model / "bank" / "scores.csv").points.tolist()
    assert [row["points"] for row in rows] == pytest.approx(expected, abs=1e-9)
    assert [each.table for each in service.entries("host1") if each.table] == [table]
