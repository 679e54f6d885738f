"""Workbooks, whose cells each have a type."""

import zipfile

import pytest

from tests.tables import read, save, save_sheet
from vfl_datasets.errors import DataError


def rewrite(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in members.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))
    return path


@pytest.mark.parametrize("keys", [{}, {"decimal": ","}])
def test_typed_cells_keep_their_values_beside_text(tmp_path, keys):
    assert read(save(tmp_path, ["2,5", 4.321, 1.234], "xlsx"), **keys).v == [2.5, 4.321, 1.234]
    assert read(save(tmp_path, [4.321, None], "xlsx"), **keys).v == [4.321, None]


@pytest.mark.parametrize("others", [[1, 2], ["a", "b"]])
def test_an_error_cell_is_named_unless_it_means_missing(tmp_path, others):
    path = save(tmp_path, [*others, "#N/A", "#DIV/0!"], "xlsx")
    with pytest.raises(DataError, match=r"row 5, column 'v'.*#DIV/0!.*`missing`"):
        read(path)
    assert read(path, missing="#DIV/0!").v == [*others, None, None]


def test_a_formula_needs_its_saved_value(tmp_path):
    def book(value):
        path = save(tmp_path, [1, "=1+2"], "xlsx")
        with zipfile.ZipFile(path) as archive:
            sheet = archive.read("xl/worksheets/sheet1.xml")
        empty = next(each for each in (b"<v></v>", b"<v/>", b"<v />") if each in sheet)
        return rewrite(path, empty, value)

    for unsaved in (b"<v/>", b"", b"<v>0</v>"):
        with pytest.raises(DataError, match="row 3, column 'v': the formula has no saved value"):
            read(book(unsaved))
    assert read(book(b"<v>3</v>")).v == [1, 3]
    assert read(rewrite(book(b"<v>0</v>"), b'fullCalcOnLoad="1"', b"")).v == [1, 0]


def test_a_far_cell_is_refused_only_on_the_sheet_that_is_needed(tmp_path):
    def stray(sheet):
        sheet["A1"], sheet["XFD1048576"] = "id", "x"

    rows, path = [["id", "v"], ["a", 1]], tmp_path / "book.xlsx"
    assert read(save_sheet(path, rows, lambda book: stray(book.create_sheet()))).v == [1]
    with pytest.raises(DataError, match=r"spans 1,048,576 rows.*limit"):
        read(save_sheet(path, rows, lambda book: stray(book.active)))


def test_merged_cells_get_a_warning_only_among_the_rows(tmp_path):
    def warnings(area):
        rows = [["Title"], ["id", "v"], ["a", "x"], ["b", "x"]]
        return read(
            save_sheet(tmp_path / "book.xlsx", rows, lambda book: book.active.merge_cells(area))
        ).warnings

    assert (warnings("A1:B1"), "B3:B4" in warnings("B3:B4")) == ("", True)
