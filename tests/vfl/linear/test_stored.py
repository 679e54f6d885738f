"""What the upgrade tells a stored linear model about its features."""

import json

import numpy as np
import pytest

from tests.stored.jobs import FORMAT1, FORMAT2
from vfl.data.rows import Rows
from vfl.linear.model import HostWeights
from vfl.upgrades.models import upgrade
from vfl_datasets.categories import Categories


@pytest.mark.parametrize("folder", [FORMAT1 / "hetero_lr", FORMAT2 / "hetero_lr"])
def test_it_keeps_its_clip_and_a_gap_that_it_never_saw_is_neutral(folder):
    stored = json.loads((folder / "host1" / "model.json").read_text())
    model = HostWeights.model_validate(upgrade(stored)["model"])
    b = stored["model"]["features"][0]
    columns = {
        "b": np.array([b["mean"], b["mean"] + 1000 * b["deviation"]]),
        "c": Categories(np.array([-1, -1], np.int32), ["u"]),
    }
    clipped = round(8 * 256 * stored["model"]["weights"][0])
    assert model.scores(Rows.at_hand(columns, 2)).tolist() == [0, clipped]
