import gzip
import unicodedata
import zipfile

import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.tables import read, save, save_sheet
from vfl_datasets import limits
from vfl_datasets.errors import DataError
from vfl_datasets.table import fold

ROWS = b"id,v\n" + b"".join(b"%d,1\n" % at for at in range(2000))


def test_a_packed_file_is_measured_before_it_is_held(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ANY_RATIO_UP_TO", 1000)
    (path := tmp_path / "data").write_bytes(gzip.compress(ROWS))
    assert len(read(path).ids) == 2000
    path.write_bytes(gzip.compress(b"id,v\n" + b"1,1\n" * 100_000))
    with pytest.raises(DataError, match=r"data unpacks to over .* 200 times its own size"):
        read(path)
    monkeypatch.setattr(limits, "MAX_UNPACKED", 5000)
    path.write_bytes(gzip.compress(ROWS))
    for packed in (path, save(tmp_path, [1], "xlsx")):
        with pytest.raises(DataError, match="GiB, which is the limit"):
            read(packed)


@pytest.mark.parametrize("above", [b"", b"id,v\n1,2\n"])
@pytest.mark.parametrize(("cell", "words"), [(b"1;", "over 20000 columns"), (b"xx", "4 MiB")])
def test_a_long_line_is_refused(tmp_path, above, cell, words):
    (tmp_path / "data").write_bytes(above + cell * (limits.MAX_LINE // 2 + 1))
    with pytest.raises(DataError, match=words):
        read(tmp_path / "data")


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(limits, "ANY_RATIO_UP_TO", 1 << 20)
    monkeypatch.setattr(limits, "MAX_RATIO", 10)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (pa.string(), {}),
        (pa.large_string(), {}),
        (pa.binary(), {}),
        (pa.binary(2000), {}),
        (pa.dictionary(pa.int32(), pa.string()), {}),
        (pa.string(), {"use_dictionary": False, "compression": "zstd"}),
        (pa.string(), {"use_dictionary": False, "column_encoding": {"v": "DELTA_BYTE_ARRAY"}}),
    ],
)
def test_parquet_text_is_measured_as_unpacked(tmp_path, small_budget, stored, options):
    def saved(rows):
        cells = pa.array(["x" * 2000] * rows).cast(stored)
        table = pa.table({"id": range(rows), "v": cells, "w": [1] * rows})
        pyarrow.parquet.write_table(table, tmp_path / "data", 300, **options)
        return tmp_path / "data"

    assert read(saved(400)).v == ["x" * 2000] * 400
    with pytest.raises(DataError, match=r"data unpacks to over 1 MiB .* limit.* column 'v'"):
        read(saved(600))
    assert read(saved(600), drop="v").columns == {"w": [1] * 600}


def test_the_texts_of_all_columns_and_parts_count_together(tmp_path, small_budget):
    for part in range(2):
        columns = {"id": range(200 * part, 200 * part + 200), "v": ["x" * 1400] * 200}
        pyarrow.parquet.write_table(
            pa.table(columns | {"w": ["x" * 1300] * 200}), tmp_path / str(part)
        )
    with pytest.raises(DataError, match="with the text of its column 'v'"):
        read(tmp_path)


def test_a_shared_text_counts_for_each_of_its_cells(tmp_path, small_budget):
    def book(rows):
        path = save_sheet(tmp_path / "book.xlsx", [["id", "v"]])
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name).decode() for name in archive.namelist()}
        cells = '<row><c t="s"><v>0</v></c><c t="s"><v>1</v></c></row>' + "".join(
            f'<row><c><v>{at}</v></c><c t="s"><v>2</v></c></row>' for at in range(rows)
        )
        members["xl/worksheets/sheet1.xml"] = (
            f"<worksheet><sheetData>{cells}</sheetData></worksheet>"
        )
        texts = "".join(f"<si><t>{text}</t></si>" for text in ("id", "v", "x" * 2000))
        members["xl/sharedStrings.xml"] = f"<sst>{texts}</sst>"
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return path

    assert read(book(400)).v == ["x" * 2000] * 400
    with pytest.raises(DataError, match=r"book.xlsx unpacks to over 1 MiB .* limit.* repeat"):
        read(book(600))


@pytest.mark.parametrize(("limit", "what"), [("MAX_ROWS", "rows"), ("MAX_CELLS", "cells")])
def test_a_tiny_file_cannot_have_any_number_of_rows(tmp_path, monkeypatch, limit, what):
    monkeypatch.setattr(limits, limit, (1000, 10))
    pyarrow.parquet.write_table(pa.table({"id": [1] * 50_000}), tmp_path / "parquet")
    (tmp_path / "gzip").write_bytes(gzip.compress(b"id,v\n" + b"1,1\n" * 50_000))
    for name in ("parquet", "gzip"):
        with pytest.raises(DataError, match=rf"{name} has .* The limit is 1,000 {what}, or 10"):
            read(tmp_path / name)


def test_a_tiny_workbook_cannot_have_any_number_of_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WORKBOOK_CELLS", (1000, 1))
    with zipfile.ZipFile(save(tmp_path, [1], "xlsx")) as small:
        members = {name: small.read(name) for name in small.namelist()}
    rows = b"<row><c><v>1</v></c></row>" * 20_000 + b"</sheetData>"
    with zipfile.ZipFile(tmp_path / "large", "w", zipfile.ZIP_DEFLATED) as large:
        for name, content in members.items():
            large.writestr(name, content.replace(b"</sheetData>", rows))
    with pytest.raises(DataError, match=r"large has 20,004 cells .* The limit is 1,000 cells"):
        read(tmp_path / "large")


MARKS = "\u0301\u0316"


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("most", "words"),
    [("é" * 32_767, "32,767 characters"), ("a" + MARKS * 50, "100 combining")],
    ids=["characters", "marks"],
)
def test_a_long_cell_is_refused(tmp_path, form, most, words):
    assert read(save(tmp_path, ["a", most], form)).v == ["a", unicodedata.normalize("NFC", most)]
    with pytest.raises(DataError, match=rf"row \d, column 'v': the cell has over {words}.*limit"):
        read(save(tmp_path, ["a", most + most[-1]], form))


@pytest.mark.parametrize("marks", [MARKS, "\u0f73", "\uff9e\u0301", "\u0301\u200b\u0316"])
def test_no_long_run_of_marks_is_normalised(marks):
    text = "a" + marks * 101
    assert fold(text) == text.replace("\u200b", "")
