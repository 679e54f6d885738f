"""The example plugin, installed apart from vfl."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.jobs import customers, split_job, write_job
from tests.running import ROOT, command, run


@pytest.mark.long
def test_heu_ou_conforms_and_trains_the_same_trees(tmp_path):
    source = shutil.copytree(ROOT / "examples" / "heu_ou", tmp_path / "source")
    subprocess.check_call(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--target",
            tmp_path / "site",
            source,
        ]
    )
    (tmp_path / "test_it.py").write_text(
        "from fastahe.conformance import BackendTests\n"
        "class TestIt(BackendTests):\n"
        "    backend, options, opens = 'heu-ou', {'key_bits': 1600}, False\n"
    )
    path = {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "test_it.py"],
        cwd=tmp_path,
        env=os.environ | path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:]

    job = write_job(split_job(customers(), "secureboost", params={"n_estimators": 3}), tmp_path)
    command("train", job, "--set", "backend=heu-ou", "--out", tmp_path / "out", **path)
    assert (tmp_path / "out/bank/scores.csv").read_bytes() == run(
        job, tmp_path / "ours"
    ).scores_file.read_bytes()
