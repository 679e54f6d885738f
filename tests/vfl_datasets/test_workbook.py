"""Workbooks, whose cells each have a type."""

import datetime
import re
import zipfile

import pytest
from openpyxl.utils.datetime import MAC_EPOCH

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


def change_sheet(path, change):
    with zipfile.ZipFile(path) as archive:
        xml = archive.read("xl/worksheets/sheet1.xml")
    return rewrite(path, xml, change(xml))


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


def test_a_cell_that_is_merged_downwards_fills_its_rows(tmp_path):
    def merged(*areas):
        rows = [["Title"], ["id", "v", "w"], [1, "x", 1], [2, None, 2], [3, "y", 3], ["Total"]]
        path = tmp_path / "book.xlsx"
        return save_sheet(path, rows, lambda book: list(map(book.active.merge_cells, areas)))

    assert read(merged("A1:C1", "B3:B4", "A6:C6")).v == ["x", "x", "y"]
    with pytest.raises(DataError, match="row 5: the cells B5:C5 are merged across columns"):
        read(merged("B5:C5"))


@pytest.mark.parametrize("places", [rb' r="[A-Z]+\d+"', rb' r="\w+"', rb' r="B\d+"'])
@pytest.mark.parametrize("prefix", [b"", b"x:"])
def test_cells_need_not_say_where_they_are(tmp_path, places, prefix):
    def book(values):
        def change(xml):
            xml = re.sub(places, b"", xml).replace(b"xmlns=", b"xmlns:x=" if prefix else b"xmlns=")
            return re.sub(rb"<(/?)(?=\w)", rb"<\1" + prefix, xml)

        return change_sheet(save(tmp_path, values, "xlsx"), change)

    assert read(book([1, "#N/A", 3])).v == [1, None, 3]
    with pytest.raises(DataError, match=r"row 3, column 'v'.*#DIV/0!"):
        read(book([1, "#DIV/0!", 3]))
    with pytest.raises(DataError, match="row 4, column 'v': the formula has no saved value"):
        read(book([1, 2, "=1+2"]))


def test_a_far_cell_is_found_by_the_number_of_its_row(tmp_path):
    far = b'<row r="1000000">' + b"<c/>" * 999 + b"<c><v>1</v></c></row></sheetData>"
    with pytest.raises(DataError, match="spans 1,000,000 rows and 1,000 columns"):
        read(rewrite(save(tmp_path, [1], "xlsx"), b"</sheetData>", far))


@pytest.mark.parametrize(
    ("member", "words"),
    [("content.xml", "an ods file"), ("xl/workbook.bin", "an xlsb file"), ("a.csv", "Unpack it")],
)
def test_other_archives_are_refused_unopened(tmp_path, member, words):
    with zipfile.ZipFile(tmp_path / "data", "w") as archive:
        archive.writestr(member, "id,v\n1,2\n")
    with pytest.raises(DataError, match=words):
        read(tmp_path / "data")


def test_an_xls_file_is_refused(tmp_path):
    (tmp_path / "data").write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504))
    with pytest.raises(DataError, match=r"an xls file.*Save it as xlsx"):
        read(tmp_path / "data")


@pytest.mark.filterwarnings("error::DeprecationWarning:vfl_datasets")
def test_a_workbook_that_counts_from_1904(tmp_path):
    rows = [["id", "v"], ["a", datetime.date(2024, 1, 1)]]
    path = save_sheet(tmp_path / "data", rows, lambda book: setattr(book, "epoch", MAC_EPOCH))
    # Excel adds a second element of that name, without the attribute.
    added = b'<extLst><ext xmlns:x15="x15"><x15:workbookPr/></ext></extLst></workbook>'
    assert read(rewrite(path, b"</workbook>", added)).v == [45292]


DATA = [["id", "v", "w"], ["a", 1, 3], ["b", 2, 4]]


def two_sheets(tmp_path, first):
    def add(book):
        sheet = book.create_sheet("Data")
        for row in DATA:
            sheet.append(row)

    return save_sheet(tmp_path / "book.xlsx", first, add)


@pytest.mark.parametrize(
    "first",
    [
        [["Field", "Meaning"], ["id", "Customer"], ["v", "Visits"], ["w", "Weeks"]],
        [["id", "Customer"], ["V", "Visits"], ["W", "Weeks"]],
        [["Codebook"], [], ["No", "Field", "Type"], [1, "ID", "id"], [2, "v", "int"]],
        [["Source", "The ledger"], ["Key", "id"]],
    ],
)
def test_a_sheet_that_describes_the_data_is_passed_over(tmp_path, first):
    assert read(two_sheets(tmp_path, first)).columns == {"v": [1, 2], "w": [3, 4]}


@pytest.mark.parametrize(
    "first", [DATA, [["Key", "Use", "Use"], *DATA], [["id", "kind"], ["a", "v"], ["b", "w"]]]
)
def test_two_sheets_of_data_need_the_key(tmp_path, first):
    with pytest.raises(DataError, match="`sheet`"):
        read(two_sheets(tmp_path, first))
