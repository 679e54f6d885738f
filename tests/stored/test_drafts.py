"""A job file that `vfl init` drafted in a release still trains what it says."""

import shutil

import pytest

from tests.jobs import write_job
from tests.running import run
from tests.stored.jobs import FORMAT2, job_of

DRAFTS = {
    FORMAT2 / "drafts" / "trees.yaml": ("secureboost", "hidden partitions"),
    FORMAT2 / "drafts" / "linear.yaml": ("hetero_lr", "no coordinator"),
}
OPENED = list(DRAFTS)


@pytest.mark.parametrize("path", DRAFTS, ids=lambda path: path.stem)
def test_a_drafted_job_trains(tmp_path, path):
    write_job(job_of("secureboost"), tmp_path)
    draft = shutil.copy(path, tmp_path / path.name)
    draft.write_text(draft.read_text().replace(": 30\n", ": 2\n"))
    report = run(draft, tmp_path / "out").report
    assert (report["protocol"], report["variant"], report["iterations"]) == (*DRAFTS[path], 2)
