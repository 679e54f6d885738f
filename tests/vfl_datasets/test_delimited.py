"""Encodings, compression and uneven rows, against the cells that were written."""

import gzip

import pytest

from vfl_datasets.errors import DataError
from vfl_datasets.reading import read_table
from vfl_datasets.table import FileForm

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
UNICODE += ["utf-32", "utf-32-le", "utf-32-be"]
# Ranked as prose, several of these pass for another encoding.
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


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_small_western_files(tmp_path, encoding):
    for word in WESTERN:
        for end in ("", "\n", "\r\n\x1a", "\n" + "\0" * 40):
            table = read(tmp_path, f"id,town\n1,{word}\n2,Bern{end}".encode(encoding))
            assert cells(table) == {"id": ["1", "2"], "town": [word, "Bern"]}
            assert table.description == f"{encoding.removesuffix('-sig')}, commas"
            # Three accented letters in a row are what other scripts look like in Windows-1252.
            assert bool(table.warnings) == (encoding == "cp1252" and word in ("ÅÄÖ", "ÉÈÀ"))


@pytest.mark.parametrize("encoding", UNICODE)
def test_unicode_in_any_script_below_any_title(tmp_path, encoding):
    for word in ("客户", "Москва", "€", "😀"):
        table = read(tmp_path, f"{word}\nid,town\n1,{word}\n2,Bern\n".encode(encoding))
        assert cells(table)["town"] == [word, "Bern"]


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


@pytest.mark.parametrize("encoding", UNICODE)
def test_one_row_without_a_mark(tmp_path, encoding):
    assert cells(read(tmp_path, "id,v\n1,ÉÈÀ".encode(encoding)))["v"] == ["ÉÈÀ"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_overrules_the_key(tmp_path, encoding):
    table = read(tmp_path, "id,town\n1,Köln\n".encode(encoding), encoding="cp1252")
    assert cells(table) == {"id": ["1"], "town": ["Köln"]}


def test_utf8_under_another_name_gets_a_warning(tmp_path):
    [warning] = read(tmp_path, "id,town\n1,Köln\n".encode(), encoding="cp1252").warnings
    assert "looks like UTF-8" in warning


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
