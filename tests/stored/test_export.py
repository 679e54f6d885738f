"""Exported parts score as they did, and fit together with parts that are exported today."""

import onnx
import pytest

from tests.stored.jobs import FORMAT3, MODELS3
from tests.vfl.export.chain import chained, export, require_same, session_of

NAMES = ("stack-scorecard", "hetero_lr-pair")
OPENED = [FORMAT3 / "onnx" / name for name in NAMES]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("anew", [None, "bank", "host1"])
def test_a_stored_part_gives_the_scores_of_its_model(name, anew):
    job, model = MODELS3[name], FORMAT3 / "models" / name
    parts = {each: onnx.load(FORMAT3 / "onnx" / name / f"{each}.onnx") for each in job["parties"]}
    if anew:
        parts[anew] = export(job, anew, model)
    sessions = {party: session_of(part) for party, part in parts.items()}
    require_same(chained(sessions, job), model / "bank" / "scores.csv")
