"""A file as people really save it must read as the clean one does."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

from vfl import InputError
from vfl.engine.local import LocalEngine
from vfl.events import Log
from vfl.role.context import Site
from vfl.run.loading import load_job
from vfl.run.reading import read_for_training
from vfl_datasets.errors import DataError

CLEAN = pd.DataFrame(
    {
        "id": ["007", "7", "123456789012345678", "é1"],
        "income": [1234.5, np.nan, -20000.25, 0.125],
        "visits": [1200, 3, 0, 45],
        "town": ["Köln", "São Paulo, SP", None, "Köln"],
        "y": [0, 1, 1, 0],
    }
)
TEXT = CLEAN.to_csv(index=False)
GERMAN = """id;income;visits;town;y
007;1.234,5;1.200;Köln;0
7;;3;São Paulo, SP;1
123456789012345678;-20.000,25;0;;1
é1;0,125;45;Köln;0
"""


def read(tmp_path, content, events=None, **keys):
    (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
    guest = {"role": "guest", "data": tmp_path / "data", "label": "y", **keys}
    job = load_job(
        {"protocol": "secureboost", "parties": {"bank": guest, "host": {"role": "host"}}}
    )
    log = Log((events if events is not None else []).append)
    return read_for_training(Site(job, "bank", LocalEngine(), log))


def contents(inputs):
    rows = inputs.data
    columns = rows.engine.fetch(rows.submit(dict, rows.kinds)).values()
    cells = [
        [each.names[code] if code >= 0 else None for code in each.codes]
        if hasattr(each, "codes")
        else np.nan_to_num(each, nan=-1).tolist()
        for each in columns
    ]
    return rows.ids.to_pylist(), cells, rows.labels.tolist()


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def workbook(buffer):
    with pd.ExcelWriter(buffer) as writer:
        pd.DataFrame({"note": ["exported"]}).to_excel(writer, sheet_name="About")
        CLEAN.to_excel(writer, sheet_name="Data", startrow=2, startcol=1, index=False)


FORMS = {
    "clean": TEXT,
    "bom": "\ufeff" + TEXT,
    "two boms": "\ufeff\ufeff" + CLEAN.to_csv(),
    "utf-16": TEXT.encode("utf-16"),
    "utf-32": TEXT.encode("utf-32"),
    "windows-1252": TEXT.encode("cp1252"),
    "decomposed accents": TEXT.replace("é", "e\u0301").replace("ö", "o\u0308", 1),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.strip(),
    "gzip": gzip.compress(TEXT.encode()),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "excel's hint": "sep=;\n" + GERMAN,
    "thousands": TEXT.replace("1234.5", '"1,234.5"')
    .replace("1200", '"1,200"')
    .replace("-20000", "−20\u202f000"),
    "all quoted": CLEAN.to_csv(index=False, quoting=1),
    "stray spaces": TEXT.replace(",", ", ").replace(",  SP", ", SP").replace("\n", " \n"),
    "header case": TEXT.replace("id,income,visits,town,y", " ID,Income,VISITS,Town,Y"),
    "title": 'Customers, "all"\nexported 2024-01-01,,,,\n\n' + TEXT,
    "blank rows": TEXT.replace("\n7,", "\n\n,,,,\n  \n7,") + ",,,,\n\n",
    "index column": CLEAN.to_csv(),
    "index column saved twice": pd.read_csv(io.StringIO(CLEAN.to_csv()), dtype=str).to_csv(
        index=False
    ),
    "trailing delimiters": TEXT.replace("\n", ",\n"),
    "other order": CLEAN[::-1].to_csv(index=False),
    "float labels": CLEAN.astype({"y": float}).to_csv(index=False),
    "parquet": saved(CLEAN.to_parquet),
    "parquet with categories": saved(CLEAN.astype({"town": "category"})[::-1].to_parquet),
    "xlsx": saved(workbook),
    **{
        f"missing as {word}": CLEAN.to_csv(index=False, na_rep=word)
        for word in ("NA", "n/a", "NULL", "?", "NaN", "#N/A", "-", "None")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(tmp_path, form):
    assert contents(read(tmp_path, FORMS[form])) == (
        ["007", "123456789012345678", "7", "é1"],
        [[1234.5, -20000.25, -1, 0.125], [1200, 0, 3, 45], ["Köln", None, "São Paulo, SP", "Köln"]],
        [0, 1, 1, 0],
    )


def test_a_file_without_a_header(tmp_path):
    clean, bare = contents(read(tmp_path, TEXT)), CLEAN.to_csv(index=False, header=False)
    assert contents(read(tmp_path, bare, header=list(CLEAN))) == clean
    assert contents(read(tmp_path, bare, header=False, id=1, label=5)) == clean
    with pytest.raises(DataError, match="`header`"):
        read(tmp_path, bare)


@pytest.mark.parametrize(
    "content",
    [
        'id,x,y\na,"1,234",0\nb,5,1\n',
        "id;x;y\na;1.234;0\nb;5;1\n",
        "id\tx\ty\n1.000.001\t1.234\t0\n2.000.001\t5\t1\n",
    ],
)
def test_an_ambiguous_number_names_the_key_that_settles_it(tmp_path, content):
    with pytest.raises(DataError, match="`decimal`"):
        read(tmp_path, content)
    assert {contents(read(tmp_path, content, decimal=mark))[1][0][0] for mark in ".,"} == {
        1.234,
        1234,
    }


@pytest.mark.parametrize(
    ("labels", "keys", "positive"),
    [
        ("-1 1", {}, "1"),
        ("2 1", {}, "2"),
        ("9 10", {}, "10"),
        ("TRUE False", {}, "true"),
        ("yes no", {}, "yes"),
        ("non-fraud fraud", {}, "fraud"),
        ("NotChurned Churn", {}, "Churn"),
        ("default no_default", {}, "default"),
        ("nonfraudulent fraud", {}, "fraud"),
        ("nein ja", {}, "ja"),
        ("N J", {}, "J"),
        ("is_fraud isnt_fraud", {}, "is_fraud"),
        ("未违约 违约", {}, "违约"),
        ("good bad", {}, "bad"),
        ("good bad", {"positive_label": "good"}, "good"),
        ("0 1", {"positive_label": 0}, "0"),
    ],
)
def test_which_label_is_positive(tmp_path, labels, keys, positive):
    first, second = labels.split()
    assert (
        read(tmp_path, f"id,x,y\na,1,{first}\nb,2,{second}\n", **keys).target.classes[1] == positive
    )


@pytest.mark.parametrize("labels", [">50K <=50K", "Current Non-accrual", "normal attack"])
def test_labels_that_no_rule_settles_need_the_key(tmp_path, labels):
    first, second = labels.split()
    content = f"id,x,y\na,1,{first}\nb,2,{second}\n"
    with pytest.raises(DataError, match="`positive_label`"):
        read(tmp_path, content)
    assert read(tmp_path, content, positive_label=first).target.classes[1] == first


@pytest.mark.parametrize(
    ("content", "keys", "words"),
    [
        (
            "id,x,y\na,1,0\n\nb,oops,1\nc,3,0\n",
            {},
            "row 4, column 'x': 'oops' is not a number.*`categorical`",
        ),
        ("id,x,y\na,1,0\nb,inf,1\n", {}, "row 3, column 'x'.*infinite"),
        ('id,x,y\na,1.5,0\nb,"2,5",1\nc,2.25,0\n', {}, "row 3, column 'x'"),
        ("id,x,y\na,1,0\nb,2,1\na,3,0\n", {}, "rows 2 and 4 have the same id 'a'"),
        ("id,x,y\na,1,0\n,2,1\n", {}, "row 3, column 'id': the id is empty"),
        ("id,x,y\na,1,0\nb,2,\nc,3,1\n", {}, "row 3, column 'y': the label is missing"),
        ("id,x,y\na,1,1\nb,2,1\n", {}, "column 'y': every label is '1'"),
        ("id,x,y\na,1,0\nb,2,1\nc,3,1\nd,3,0\ne,3,l\n", {}, "The rarest, 'l', is in row 6"),
        ("id,w,y\na,1,0\nb,-2,1\n", {"weight": "w"}, "row 3, column 'w'.*not negative"),
        ("id,x,y\n5,1,0\n1.2E+17,2,1\n", {}, "row 3, column 'id'.*lost digits"),
        ("id,x,y\na,1,0\nb,2,1,,77\n", {}, "row 3.*E3 holds '77'"),
        ("id,x,y\na,1,0\nb,2\n", {}, "row 3: 2 cells, where the header has 3"),
        ('id,y,x\na,0,u\nb,1,"v\nc,1,w\n', {}, "row 3: a quote is never closed"),
        ('id,x,y\na,"u,1\nb,v,0\nc,"w,1\nd,v,0\n', {}, "row 2: a quote is never closed"),
        ("id,x,x,y\na,1,2,0\n", {}, "2 columns called 'x'"),
        ("id,x,lable\na,1,0\n", {"label": "label"}, "no column 'label'.*Did you mean 'lable'"),
        (TEXT, {"drop": "twon"}, "Did you mean 'town'"),
        (TEXT, {"features": ["y"]}, "which is the id, label or weight"),
        (TEXT, {"positive_label": "yes"}, "`positive_label` is 'yes'"),
        (saved(workbook), {"sheet": "Other"}, "'About', 'Data'.*`sheet`"),
        ("", {}, "is empty"),
        ("id,x,y\n", {}, "no rows"),
        (gzip.compress(TEXT.encode())[:-9], {}, "cut short"),
        (saved(CLEAN.to_parquet)[:-9], {}, "damaged"),
        (saved(workbook)[:-99], {}, "damaged"),
        (bytes(range(256)), {}, "`encoding`"),
        ("id,y" + ",x" * 20_000 + "\na,1\n", {}, "over 20000 columns"),
        (
            "id,x,y\n" + "".join(f"{at},t{at},{at % 2}\n" for at in range(1001)),
            {},
            "1001 different texts.*`drop`",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_data_is_named_with_its_place(tmp_path, content, keys, words):
    with pytest.raises((DataError, InputError), match=words):
        read(tmp_path, content, **keys)


def test_ids_that_went_through_floats_are_whole_again(tmp_path):
    ids = {"7.0": "7", "-8.00": "-8", "1e+05": "100000", "1.2e+07": "12000000"}
    ids |= {same: same for same in ("1.000", "1.10", "007.0", "1e5", "A.0")}
    rows = "".join(f"{written},1,{at % 2}\n" for at, written in enumerate(ids))
    assert contents(read(tmp_path, f"id,x,y\n{rows}", events := []))[0] == sorted(ids.values())
    assert not any("warning" in event for event in events)


def test_a_last_name_is_taken_for_totals_only_if_its_row_sums_up(tmp_path):
    rows = "id,x,y\n" + "".join(f"{name},{at},{at % 2}\n" for at, name in enumerate("abcdef"))
    for last in ("Total,15,3", "Total,9,"):
        assert len(read(tmp_path, rows + last).data) == 6
    with pytest.raises(DataError, match=r"row 8.*'Total Energies' may be a name"):
        read(tmp_path, rows + "Total Energies,9,1")
    assert len(read(tmp_path, rows.replace("b,", "Total,"), events := []).data) == 6
    assert any("the id is 'Total'" in event.get("warning", "") for event in events)


def test_a_very_heavy_row_does_not_shrink_the_others(tmp_path):
    rows = read(tmp_path, "id,w,y\na,1,0\nb,1e6,1\nc,1,1\n", weight="w").data
    assert rows.weights.tolist() == [1, 1e6, 1]


def test_an_id_may_span_columns(tmp_path):
    rows = read(tmp_path, "id,month,x,y\n1,12,1,0\n11,2,2,1\n1,2,2,1\n", id=["id", "month"]).data
    assert (len(set(rows.ids.to_pylist())), list(rows.kinds)) == (3, ["x"])


def test_how_each_column_was_read_is_told(tmp_path):
    read(tmp_path, GERMAN, events := [])
    told = "\n".join(event["note"] for event in events)
    for words in (
        "semicolons",
        "Numbers: visits",
        "income (1 missing)",
        "Categories: town (2, 1 missing)",
        "'1' is positive",
    ):
        assert words in told


def test_random_numbers_survive_any_convention(tmp_path):
    random = np.random.default_rng(0)
    for point, group, delimiter in [
        (".", "", ","),
        (".", ",", "\t"),
        (",", ".", ";"),
        (",", " ", ";"),
        (".", "'", "|"),
    ]:
        values = (random.normal(size=50) * 10.0 ** random.integers(0, 9, 50)).round(2)
        cells = [f"{value:,.2f}".translate({ord(","): group, ord("."): point}) for value in values]
        lines = [
            ["id", "x", "y"],
            *([f"r{at:02}", cell, str(at % 2)] for at, cell in enumerate(cells)),
        ]
        assert contents(read(tmp_path, "\n".join(map(delimiter.join, lines))))[1] == [
            values.tolist()
        ]
