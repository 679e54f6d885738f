"""A resumed run counts on from the time and bytes that it has stored."""

import pandas as pd

from tests.stored.jobs import SAMPLES
from vfl.run.counts import Counts
from vfl.transport.meter import Meter

OPENED = [SAMPLES / "format3" / "counts"]


def test_the_stored_rounds_are_counted():
    Counts(OPENED[0], meter := Meter(), rounds_done=3)
    sent = meter.summary().links["bank->host1"]
    laps = pd.read_json(OPENED[0] / "counts.jsonl", lines=True).links
    assert sent.total == sum(links["bank->host1"]["total"] for links in laps)
    assert (len(sent.rounds), sent.rounds["2"]) == (3, 8755)
