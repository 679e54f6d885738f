"""Cells beside a table, which must not become columns."""

import pandas as pd
import pytest

from tests.tables import read, save, save_sheet
from vfl_datasets.errors import DataError


def saved(folder, form, beside, margin=0):
    """`beside` has cells by row, from 1, and by column, from 0."""
    rows = [["id", "v"], *([f"r{at:02}", at] for at in range(20))]
    rows = [[None] * margin + row + [None] * 3 for row in rows]
    for (row, column), cell in beside.items():
        rows[row - 1][column] = cell
    if form == "xlsx":
        return save_sheet(folder / "data", rows)
    pd.DataFrame(rows, dtype=object).to_csv(folder / "data", index=False, header=False)
    return folder / "data"


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("beside", "margin", "words", "name"),
    [
        ({(7, 2): 51}, 0, "row 7: the cell C7 holds '51', under no column name", "3"),
        ({(3, 4): "checked"}, 0, "row 3: the cell E3 holds 'checked'", "5"),
        ({(1, 3): "Mean", (2, 3): 9.5}, 0, "row 2: the cell D2 holds '9.5', apart from", "Mean"),
        ({(1, 3): "Draft"}, 0, "column D holds only 'Draft'", "Draft"),
        ({(1, 2): 51}, 0, "column C holds only '51'", "51"),
        ({(1, 5): "Sum", (2, 5): 190}, 2, "the cell F2 holds '190'", "Sum"),
    ],
)
def test_a_stray_cell_is_named(tmp_path, form, beside, margin, words, name):
    clean = read(saved(tmp_path, form, {}, margin))
    path = saved(tmp_path, form, beside, margin)
    for trained in (None, clean):
        with pytest.raises(DataError, match=f"{words}.*list '{name}' under `drop`"):
            read(path, trained)
    assert read(path, drop=name).columns == clean.columns


@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_what_is_no_stray(tmp_path, form):
    past_a_gap = {(1, 3): "w"} | {(row, 3): 1 for row in range(2, 12)}
    for beside in (past_a_gap, {(1, 2): "w", (5, 2): 1}):
        assert list(read(saved(tmp_path, form, beside)).columns) == ["v", "w"]
    assert list(read(saved(tmp_path, form, {(5, 2): " "})).columns) == ["v"]


def test_a_model_that_has_such_a_column_still_reads_it(tmp_path):
    path = saved(tmp_path, "csv", {(2, 2): 51})
    assert read(path, read(path, features=["v", "3"])).columns["3"][:2] == [51, None]


def test_a_summary_beside_a_long_table_is_stray_but_a_rare_flag_is_not(tmp_path):
    rows = pd.DataFrame({"id": range(100), "v": 1, "": None, "flag": [1] * 12 + [None] * 88})
    rows.to_csv(tmp_path / "data", index=False)
    with pytest.raises(DataError, match="the cell D2 holds"):
        read(tmp_path / "data")
    rows.assign(w=2).to_csv(tmp_path / "data", index=False)
    assert list(read(tmp_path / "data").columns) == ["v", "flag", "w"]


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_what_pandas_has_read_without_a_name_is_no_feature(tmp_path, form):
    rows = pd.DataFrame({"id": ["a", "b"], "Unnamed: 0": [0, 1], "v": [5, 6]})
    getattr(rows, f"to_{form}")(path := tmp_path / "data")
    assert list(read(path).columns) == ["v"]
    getattr(rows.assign(**{"Unnamed: 4": [None, 51]}), f"to_{form}")(path)
    with pytest.raises(DataError, match="list 'Unnamed: 4' under `drop`"):
        read(path)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_clean_file_needs_no_column_for_a_note_beside_the_header(tmp_path, form):
    later = save(tmp_path, [5, 6], form)
    found = read(later, read(saved(tmp_path, "xlsx", {(1, 2): "checked"})))
    assert found.columns == {"v": [5, 6], "checked": [None, None]}
    with pytest.raises(DataError, match="has no column 'w'"):
        read(later, read(saved(tmp_path, "xlsx", {(1, 2): "w", (5, 2): 1})))
