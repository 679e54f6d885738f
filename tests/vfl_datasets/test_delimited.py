"""Encodings, compression and uneven rows, against the cells that were written."""

import gzip
import subprocess
import sys

import pytest

from vfl_datasets.errors import DataError
from vfl_datasets.reading import read_table
from vfl_datasets.table import FileForm

UNICODE = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
MARK = "\ufeff"
# A detector that ranks encodings as prose takes several of these for another one.
WESTERN = ["Köln", "São", "12€", "25°C", "½", "–", "L’Haÿ", "ÅÄÖ", "ÉÈÀ", "Conceição", "£5", "à"]
OTHER = [
    ("客户", "gbk"),
    ("東京", "shift_jis"),
    ("おおさか", "shift_jis"),
    ("서울", "euc_kr"),
    ("Москва", "cp1251"),
    ("Москва", "koi8_r"),
    ("Łódź", "cp1250"),
    ("男", "gbk"),
    ("Ж", "cp1251"),
    ("Wrocław", "cp1250"),
    ("Eskişehir", "cp1254"),
]


def read(tmp_path, content, **form):
    (tmp_path / "data").write_bytes(content)
    return read_table(tmp_path / "data", FileForm(**form), ["id"])


def cells(table):
    return {name: column.to_pylist() for name, column in table.columns.items()}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_only_a_file_that_is_not_utf_gets_a_warning(tmp_path, encoding):
    for word in [*WESTERN, "“so”"]:
        table = read(tmp_path, f"id,town\n1,{word}\n2,Bern".encode(encoding))
        assert cells(table) == {"id": ["1", "2"], "town": [word, "Bern"]}
        assert table.description == f"{encoding}, commas"
        assert ("`encoding`" in "".join(table.warnings)) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", UNICODE)
def test_unicode_in_any_script_below_any_title(tmp_path, encoding):
    for word in ("客户", "Москва", "€", "😀", "\ufffd"):
        table = read(tmp_path, f"{MARK}{word}\nid,town\n1,{word}\n2,Bern\n".encode(encoding))
        assert (cells(table)["town"], table.warnings) == ([word, "Bern"], [])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_be_in_the_last_row(tmp_path, encoding):
    text = "id,town\n" + "1,Bern\n" * 5000 + "2,Köln\n"
    assert cells(read(tmp_path, text.encode(encoding)))["town"][-1] == "Köln"


@pytest.mark.parametrize(("word", "encoding"), OTHER)
def test_another_encoding_is_never_misread_in_silence(tmp_path, word, encoding):
    content = f"id,town\n1,{word}\n2,Bern\n".encode(encoding)
    try:
        [message] = read(tmp_path, content).warnings
    except DataError as error:
        message = str(error)
    assert "`encoding`" in message
    named = read(tmp_path, content, encoding=encoding)
    assert (cells(named)["town"], named.warnings) == ([word, "Bern"], [])


def test_naming_windows_1252_ends_the_warning(tmp_path):
    assert read(tmp_path, b"id,town\n1,\xc5\xc4\xd6\n", encoding="cp1252").warnings == []


@pytest.mark.parametrize("encoding", UNICODE[1:])
def test_wide_text_without_a_mark_needs_the_key(tmp_path, encoding):
    content = "id,v\n1,ÉÈÀ".encode(encoding)
    with pytest.raises(DataError, match=r"`encoding`.*utf-16-le"):
        read(tmp_path, content)
    assert cells(read(tmp_path, content, encoding=encoding))["v"] == ["ÉÈÀ"]


def test_no_installed_detector_is_asked_and_no_byte_is_replaced(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("bs4.dammit._chardet_dammit", lambda _: pytest.fail("It was asked."))
    assert cells(read(tmp_path, b"id,v\n1,\xcc\xee\xf1"))["v"] == ["Ìîñ"]
    for form in ({}, {"encoding": "utf-8"}, {"encoding": "cp1252"}):
        with pytest.raises(DataError, match="is not text in"):
            read(tmp_path, b"id,v\n1,\x81\n", **form)
    assert not caplog.records
    assert cells(read(tmp_path, b"id,v\n1,a\x81b\n", encoding="latin1"))["v"] == ["a\x81b"]


@pytest.mark.parametrize("end", [b"\x1a", b"\r\n\x1a"])
def test_ctrl_z_does_not_join_the_last_cell(tmp_path, end):
    with pytest.raises(DataError, match="ends with Ctrl-Z"):
        read(tmp_path, b"id,town\n1,Bern" + end)


def test_a_plain_file_loads_no_library_for_encodings_or_names(tmp_path):
    (tmp_path / "data").write_text(f"{MARK}id,a,b,c\nz1,Köln,31.01.2024,5 €\n", "utf-8")
    program = """
import pathlib, sys
from vfl_datasets import measures, reading, table
found = reading.read_table(pathlib.Path("data"), table.FileForm())
print([measures.guess_numbers(found, name, print) is not None for name in found.columns])
print({"babel", "bs4"} & set(sys.modules))
"""
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert said == "[False, False, True, True]\nset()\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_overrules_the_key(tmp_path, encoding):
    table = read(tmp_path, "id,town\n1,Köln\n".encode(encoding), encoding="cp1252")
    assert cells(table) == {"id": ["1"], "town": ["Köln"]}


def test_utf8_under_another_name_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"looks like UTF-8.*byte order mark"):
        read(tmp_path, "id,town\n1,Köln\n".encode(), encoding="cp1252")


@pytest.mark.parametrize("above", [b"1,Chur", b'1,5" disk'])
def test_a_file_that_is_cut_off_inside_quotes_is_refused(tmp_path, above):
    with pytest.raises(DataError, match="row 3: a quote is never closed"):
        read(tmp_path, b"id,town\n" + above + b'\n2,"Ber')


def test_a_misread_column_name_points_to_the_encoding(tmp_path):
    table = read(tmp_path, "id,город\n1,Омск\n".encode("cp1251"))
    with pytest.raises(DataError, match=r"no column 'город'.*`encoding`"):
        table.find("город", "`drop`")


@pytest.mark.parametrize(
    ("content", "form"),
    [
        (b"id,town\n1,K\xf6ln\n", {"encoding": "utf-8"}),
        ("id,town\n1,Bern\n".encode("utf-16-le"), {"encoding": "cp1252"}),
        ("id,town\n1,Bern\n".encode("utf-16")[:-1], {}),
        (b"\xef\xbb\xbftown,id\nK\xf6ln,1\n", {}),
        (b"id,town\n1,\0\n2,Bern\n", {}),
        (b"id,town\n1,Bern" + bytes(40), {}),
    ],
)
def test_bytes_that_are_no_text_are_refused(tmp_path, content, form):
    with pytest.raises(DataError, match=r"is not text in.*`encoding`"):
        read(tmp_path, content, **form)


PLAIN = b'id,town\n1,"Bern, ""BE"""\n2,Chur\n'


@pytest.mark.parametrize(
    ("content", "form"),
    [
        (PLAIN.replace(b"Chur", b"Chur,,"), {}),
        (PLAIN.replace(b'1,"', b'1, "'), {}),
        (PLAIN.replace(b"2,Chur", b'2,  "Chur"'), {}),
        (PLAIN + b"  \n,,,\n", {}),
        (b'id town\n1   "Bern, ""BE"""\n2   Chur\n', {"delimiter": " "}),
        (gzip.compress(PLAIN[:12]) + gzip.compress(PLAIN[12:]), {}),
        (gzip.compress(PLAIN) + bytes(100), {}),
    ],
    ids=[
        "extra cells",
        "padded quote",
        "two spaces",
        "blank rows",
        "aligned",
        "gzip parts",
        "padded gzip",
    ],
)
def test_uneven_files_give_the_same_cells(tmp_path, content, form):
    table = read(tmp_path, content, **form)
    assert cells(table) == {"id": ["1", "2"], "town": ['Bern, "BE"', "Chur"]}


def test_rows_are_numbered_by_line_below_a_cell_that_spans_lines(tmp_path):
    content = b'Title\n\nid,note\n1,"two\r\nlines"\n\n2,one\n'
    table = read(tmp_path, content)
    assert (cells(table)["note"], table.row_number(1)) == (["two\r\nlines", "one"], 7)
    with pytest.raises(DataError, match="row 8: 3 cells, where the header has 2"):
        read(tmp_path, content + b"3,one,more\n")
