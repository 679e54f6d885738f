"""A stored model of StackBoost gives its scores, reasons and contributions."""

import numpy as np

from tests.running import run
from tests.stored.jobs import SAMPLES, job_of, loans, require_alike

STORED = SAMPLES / "format3" / "stackboost"
OPENED = [STORED]


def stacked_job():
    """It has enough rows for a multiplier, and an interaction for that to find."""
    frame = loans("regression", np.arange(2200))
    frame["y"] += 20 * (frame.a - 3) * (frame.e - 4)
    host = {"disclose": {"b": "usage"}}
    return job_of("stackboost", frame, host=host, objective="regression", n_estimators=4)


def test_a_model_gives_its_scores_reasons_and_contributions(tmp_path):
    out = run(stacked_job(), tmp_path, model=STORED, reasons=2).out
    for file in ("scores.csv", "contributions.csv"):
        require_alike(out / "bank" / file, STORED / "bank" / file)
