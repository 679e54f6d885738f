"""ids.csv: which of a host's customers a run has used, so that it can answer one who objects."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from vfl.data.rows import Rows
from vfl.report.csv_files import all_as_text
from vfl.storage import atomic
from vfl_datasets.ids import SEPARATOR, display


def _text_of(uses: Mapping[str, Rows]) -> pa.Buffer:
    """By Arrow, since a prediction lists the whole file."""
    text = pa.BufferOutputStream()
    with pyarrow.csv.CSVWriter(text, pa.schema({"id": pa.string(), "use": pa.string()})) as writer:
        for use, rows in uses.items():
            # With the guest's `join`, a row of the file comes once for each loan.
            ids = rows.ids if rows.count_customers() == len(rows) else rows.ids.unique()
            ids = all_as_text(pc.replace_substring(ids, SEPARATOR, display(SEPARATOR)))
            writer.write(pa.table({"id": ids, "use": pa.repeat(use, len(ids))}))
    return text.getvalue()


def write_used_ids(folder: Path, uses: Mapping[str, Rows]) -> None:
    """Where an earlier try in the folder has used others, it writes ids-2.csv, and so on."""
    text = _text_of(uses)
    for number in count(1):
        path = folder / ("ids.csv" if number == 1 else f"ids-{number}.csv")
        if not path.exists():
            with atomic(path) as file:
                file.write(text)
        elif pa.py_buffer(path.read_bytes()) != text:
            continue
        return
