"""Writes one party's table, and reads it as training and scoring do."""

from dataclasses import dataclass

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet

from vfl.engine.local import LocalEngine
from vfl.events import Log
from vfl.protocols import protocol_of
from vfl.role.context import Site
from vfl.run.loading import load_job
from vfl.run.reading import read_for_prediction, read_for_training


def save(folder, values, form="csv", name="data"):
    """A table with an id and the column v. A CSV file has tabs, so that no cell needs quotes."""
    ids, path = [f"r{at:04}" for at in range(len(values))], folder / f"{name}.{form}"
    if form == "parquet":
        pyarrow.parquet.write_table(pa.table({"id": ids, "v": values}), path)
    elif form == "xlsx":
        save_sheet(path, [["id", "v"], *zip(ids, values, strict=True)])
    else:
        rows = [("id", "v"), *zip(ids, values, strict=True)]
        path.write_text("".join(f"{key}\t{value}\n" for key, value in rows), "utf-8")
    return path


def save_sheet(path, rows, edit=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    edit(book)
    book.save(path)
    return path


@dataclass
class Read:
    ids: list
    kinds: dict
    # Lists, with None for a missing value.
    columns: dict
    warnings: str
    notes: str

    @property
    def v(self):
        return self.columns["v"]


def read(path, trained=None, protocol="secureboost", **keys):
    """As a host. With the result of an earlier call, the file is one to score."""
    parties = {"bank": {"role": "guest"}, "host": {"role": "host", "data": path, **keys}}
    job, events = load_job({"protocol": protocol, "parties": parties}), []
    site = Site(job, "host", LocalEngine(), Log(events.append))
    rows = (
        read_for_prediction(site, protocol_of(site.job), trained.kinds)
        if trained
        else read_for_training(site).data
    )
    columns = {
        name: [each.names[code] if code >= 0 else None for code in each.codes]
        if hasattr(each, "codes")
        else [None if np.isnan(value) else value for value in each.tolist()]
        for name, each in rows.engine.fetch(rows.submit(dict, rows.kinds)).items()
    }
    warnings, notes = (
        "\n".join(event[kind] for event in events if kind in event) for kind in ("warning", "note")
    )
    return Read(rows.ids.to_pylist(), rows.kinds, columns, warnings, notes)
