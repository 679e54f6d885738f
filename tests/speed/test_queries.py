"""The memory that a table takes from PostgreSQL, against the same table in Parquet."""

import json

import numpy as np
import pandas as pd
import pytest

from tests import databases
from tests.jobs import split_job, with_keys, write_job
from tests.running import command

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("postgres")]
postgres = databases.postgres
ROWS, COLUMNS = 1_000_000, 50


def test_a_million_rows_from_postgresql_against_parquet(postgres, folder, ratios):
    """The guest has few rows, so that the host's peak is that of reading."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(ROWS, COLUMNS)).round(6)).add_prefix("x")
    theirs = frame.assign(id=np.arange(ROWS))
    own = theirs[:2000].assign(y=lambda rows: 1 * (rows.x0 > rows.x1))
    job = split_job(own, "vflwc", [list(frame)], backend="plain", params={"epochs": 1})

    def peak_and_scores(data):
        path = write_job(with_keys(job, host1={"data": data}), place := folder(), "parquet")
        command("train", path, "--out", place / "out")
        report = json.loads((place / "out/report.json").read_text())
        return report["parties"]["host1"]["peak_memory"], (
            place / "out/bank/scores.csv"
        ).read_text()

    from_parquet, expected = peak_and_scores(theirs)
    for kind in ("float8", "numeric"):
        query = postgres.table(theirs, "million", **dict.fromkeys(frame, kind))
        peak, scores = peak_and_scores(query)
        note = f"{peak / 2**20:,.0f} MiB against {from_parquet / 2**20:,.0f} MiB"
        ratios(f"twice the memory of Parquet against {kind}", 2 * from_parquet / peak, 1, note)
        assert scores == expected
        assert peak <= 2 * from_parquet
