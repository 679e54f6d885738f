"""Follows the tutorial, and checks what it tells the reader to expect."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.jobs import with_keys
from tests.markdown import blocks
from tests.running import ROOT, read_table

PAGE = ROOT / "docs" / "tutorial.md"


@pytest.mark.full
def test_the_tutorial_leads_from_screening_to_reasons(tmp_path, data_dir):
    for path in (data_dir / "two-party").glob("default_credit_hetero_*.csv"):
        (tmp_path / path.name).symlink_to(path)
    for job in blocks(PAGE, "yaml"):
        (tmp_path / job.splitlines()[0].removeprefix("# ")).write_text(job)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "".join(blocks(PAGE, "sh"))
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)

    screen = read_table(tmp_path / "screening/bank/screen.csv").sort_values("gain", ascending=False)
    assert screen.column[:4].str.startswith("arrears #").all()
    assert 0.055 < screen.gain.max() < 0.065
    assert screen[screen.column.str.startswith("#")].gain.tolist() == pytest.approx(
        [0] * 4, abs=0.003
    )

    training = json.loads((tmp_path / "model/bank/report.json").read_text())
    assert training["rows"]["train"] + training["rows"]["validation"] == 29_000
    assert training["metrics"]["validation"]["auc"] == pytest.approx(0.77, abs=0.005)
    assert training["partners_gain"]["low"] > 0.02
    assert "late_1" in (tmp_path / "model/report.html").read_text()
    assert "late_1" not in (tmp_path / "model/bank/report.html").read_text()
    card = read_table(tmp_path / "model/bank/scorecard.csv")
    ranges = read_table(tmp_path / "model/bureau/scorecard.csv").query("column == 'limit'").range
    points = card[card.column == "credit limit"].points.set_axis(ranges)
    assert points.drop("missing", errors="ignore").is_monotonic_increasing
    # Training never saw a gap.
    assert points.filter(like="missing").tolist() == [0]

    scores = read_table(tmp_path / "decisions/bank/scores.csv")
    assert scores.matched.sum() == 1000
    assert (scores.nsmallest(100, "points").reason_1 == "bureau.arrears").mean() > 0.5
    changes = json.loads((tmp_path / "decisions/report.json").read_text())["changes"]
    assert (changes["parties"], changes["scores"]) == ([], None)


@pytest.mark.full
def test_its_jobs_pass_under_the_default_terms_with_each_party_alone(data_dir, alone):
    bank, bureau = (
        read_table(data_dir / "two-party" / f"default_credit_hetero_{each}.csv").set_axis(
            re.search(f"^{name}=(.*)", PAGE.read_text(), re.MULTILINE)[1].split(","), axis=1
        )
        for name, each in (("bank", "guest"), ("bureau", "host"))
    )

    def job(text):
        job = yaml.safe_load(text.replace("  bureau:", "  host1:"))
        guest = {"data": bank[:29_000], "predict": bank[29_000:]}
        return with_keys(job, bank=guest, host1={"data": bureau})

    screening, card = map(job, blocks(PAGE, "yaml"))
    for _ in range(2):
        alone(screening, screen=True).passed()
        alone(card, model=alone(card).passed().out, reasons=3).passed()
