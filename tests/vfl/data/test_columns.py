"""What training settles about a column holds for every later file."""

import json
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from tests.jobs import partitions, rounds
from tests.running import run
from tests.tables import read, save, save_sheet
from vfl.data.columns import read_column
from vfl.data.guest_columns import read_known_labels
from vfl.data.inputs import Reader, RecordedReading, Trained
from vfl.data.target import Target
from vfl.engine.local import LocalEngine
from vfl.events import Log
from vfl.launch.staging import stage
from vfl.objectives import Binary, Regression
from vfl.run.loading import load_job
from vfl.storage import checksum
from vfl.upgrades.checkpoints import ReadingOfFormat2
from vfl_datasets.errors import DataError
from vfl_datasets.reading import read_table
from vfl_datasets.scale import Scale
from vfl_datasets.table import FileForm


def job(tmp_path, protocol, train, score, signal, **keys):
    labels = pd.DataFrame({"id": [f"r{at:04}" for at in range(len(signal))], "y": signal})
    bank = {"role": "guest", "data": labels, "predict": labels, "label": "y"}
    host = {"role": "host", "data": train, "predict": score, **keys}
    params = rounds(protocol, 3) | ({"guest_only_trees": 0} if "boost" in protocol else {})
    parties, params = {"bank": bank, "host": host}, params | partitions(protocol)
    return {"protocol": protocol, "backend": "plain", "parties": parties, "params": params}


def assert_scores_as_validated(job, tmp_path):
    trained = run(job, tmp_path / "model")
    scored = run(job, tmp_path / "scored", model=tmp_path / "model")
    expected = trained.scores.set_index("id").score
    assert trained.validation["auc"] > 0.95
    assert scored.scores.set_index("id").score[expected.index].tolist() == expected.tolist()
    return trained


STEPS = np.arange(200) % 4


@pytest.mark.parametrize("trained_as", [np.float32, np.float64])
@pytest.mark.parametrize("values", [[0.05, 0.1, 0.7, 0.9], np.arange(1, 5) / 7])
def test_float32_falls_on_the_same_side_of_a_threshold(tmp_path, trained_as, values):
    values, scored_as = (
        np.array(values)[STEPS],
        {np.float32: np.float64}.get(trained_as, np.float32),
    )
    train = save(tmp_path, values.astype(trained_as), "parquet")
    score = save(tmp_path, values.astype(scored_as), "parquet", "later")
    assert_scores_as_validated(job(tmp_path, "secureboost", train, score, STEPS % 2), tmp_path)


@pytest.mark.parametrize("protocol", ["vflwc", "secureboost"])
def test_a_model_keeps_day_against_month(tmp_path, protocol):
    days = pd.Series(
        pd.to_datetime(["2024-01-09", "2024-02-07", "2024-06-03", "2024-08-01"])[STEPS]
    )
    texts = days.dt.strftime("%d/%m/%Y").tolist()
    train, score = save(tmp_path, [*texts, "31/01/2024"]), save(tmp_path, texts, name="later")
    assert_scores_as_validated(job(tmp_path, protocol, train, score, STEPS // 2), tmp_path)


@pytest.mark.parametrize("form", ["2024-01-0{}", "{}.50 EUR"])
def test_a_model_that_has_such_a_column_as_categories_reads_it_so(tmp_path, form):
    path = save(tmp_path, [form.format(step + 1) for step in STEPS])
    listed = job(tmp_path, "secureboost", path, path, STEPS % 2, categorical="v")
    expected = assert_scores_as_validated(listed, tmp_path).scores.set_index("id").score
    del listed["parties"]["host"]["categorical"]
    scores = run(listed, tmp_path / "unlisted", model=tmp_path / "model").scores
    assert scores.set_index("id").score[expected.index].tolist() == expected.tolist()


def test_a_model_of_format_1_knows_no_unit_to_warn_of(tmp_path):
    plain, dollars = save(tmp_path, STEPS), save(tmp_path, [f"${x}" for x in STEPS], name="later")
    content = job(tmp_path, "secureboost", plain, dollars, STEPS % 2)
    run(content, model := tmp_path / "model")
    assert "the unit '$'" in run(content, tmp_path / "new", model=model).said("warning")
    part = json.loads((model / "host" / "model.json").read_text())
    del part["sha256"], part["format"]
    part["columns"] = {"v": "number"}
    (model / "host" / "model.json").write_text(
        json.dumps(part | {"format": 1, "sha256": checksum(part)})
    )
    assert "unit" not in run(content, tmp_path / "old", model=model).said("warning")


def test_a_frames_numbers_keep_their_values_beside_text(tmp_path):
    frame = pd.DataFrame({"id": list("abcd"), "v": ["2,5", 4.321, -0.001, 7]})
    staged = stage(load_job(job(tmp_path, "vflwc", frame, frame, [0, 1])), tmp_path, training=True)
    assert read(staged.parties["host"].data).v == [2.5, 4.321, -0.001, 7]


@pytest.mark.full
def test_workers_settle_a_column_and_warn_as_the_party_would(tmp_path):
    (parts := tmp_path / "parts").mkdir()
    ids = [f"r{at:04}" for at in range(200)]
    notes = [f"call {at}" for at in range(200)]
    frame = pd.DataFrame({"id": ids, "v": [f"{step + 10}/01/2024" for step in STEPS], "w": notes})
    frame[:50].drop(columns="w").to_parquet(parts / "0")
    frame[50:].rename(columns={"v": "V"}).to_parquet(parts / "1")
    content = job(tmp_path, "secureboost", parts, parts, STEPS // 2)
    content["parties"]["host"]["engine"] = {"name": "dask", "workers": 1}
    trained = assert_scores_as_validated(content, tmp_path)
    assert trained.part("host")["columns"]["v"]["date_format"] == "%d/%m/%Y"
    assert "column 'w' has 150 different texts" in trained.said("warning")


def written(tmp_path, text, name="data"):
    (tmp_path / name).write_text(text, "utf-8")
    return tmp_path / name


def reader(data, **keys):
    guest = {"role": "guest", "data": data, "label": "y", **keys}
    job = load_job({"protocol": "vflwc", "parties": {"bank": guest, "host": {"role": "host"}}})
    return Reader("bank", job.parties["bank"], LocalEngine(), Log(lambda _: None))


@pytest.mark.parametrize(
    ("training", "later", "value"),
    [
        ('id,v\na,"1.234,50"', "id,v\na,8.500", 8500),
        ('id,v\na,"1.234,50"', "id;v\na;8,500", 8.5),
        ("id;v;w\na;950;0,5", "id,v,w\na,8.500,1", 8500),
        ('id,v,w\na,"1.234,50",0.25', "id,v,w\na,8.500,0.75", 8500),
        ("id;v\na;1.234,50 €", "id,v\na,8.500 €", 8500),
        ("id,v\na,1234.5", 'id,v\na,"8,500"', 8500),
        ("id,v\na,1234.5", "id;v\na;8.500", 8.5),
        # These files show that they are written in the other way.
        ("id;v\na;1.234,50", "id,v\na,8.500\nb,12.25", 8.5),
        ("id;v;w\na;1.234,50;0,5", "id,v,w\na,8.500,0.25", 8.5),
        ("id,v,w\na,1234.5,0.5", 'id,v,w\na,8.500,"0,25"', 8500),
    ],
)
def test_a_later_file_has_the_decimal_mark_of_training(tmp_path, training, later, value):
    found = read(written(tmp_path, later, "later"), read(written(tmp_path, training)))
    assert (found.v[0], found.warnings) == (value, "")


def test_unrelated_rows_have_no_say_in_each_others_marks(tmp_path):
    kind = read(written(tmp_path, "id;v\na;1.234,50")).kinds["v"]
    table = read_table(save(tmp_path, ["8.500", "12.25"]), FileForm(), ["id"])
    values, _ = read_column(replace(table, has_unrelated_rows=True), "v", kind)
    assert values.tolist() == [8500, 12.25]


def test_the_guests_other_columns_keep_their_marks_too(tmp_path):
    data = written(tmp_path, "id;v;w;o;y\na;1,5;2,5;0,5;1.234,5\nb;2;1;0;7")
    later = written(tmp_path, 'id,v,w,o,y\nc,1.001,"1,002",1.003,1.004', "later")
    keys = {"weight": "w", "offset": "o"}
    inputs = reader(data, validation=later, **keys).for_training(Regression)
    earlier = Trained(inputs.data.kinds, inputs.target)
    for rows in (
        inputs.validation,
        reader(later, **keys).for_training(Regression, earlier).data,
        reader(data, predict=later, **keys).for_prediction(*earlier),
    ):
        found = [*rows.fetch(["v"])["v"], *rows.weights, *rows.offsets[0], *rows.labels]
        assert found == [1001, 1.002, 1003, 1004]


def test_spellings_of_a_category_are_the_most_common_one(tmp_path):
    texts = ["New York", "NEW YORK", "New  York", "New York", "Köln", "KÖLN", "Köln"]
    trained = read(save(tmp_path, texts))
    assert (trained.v, trained.warnings) == (["New York"] * 4 + ["Köln"] * 3, "")
    assert "spellings like" in trained.notes
    later = read(save(tmp_path, ["new  york", "KÖLN", "KÖLN", "Bern"]), trained)
    assert later.v == ["New York", "Köln", "Köln", "Bern"]


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ({"a": 20, "A": 25, "b": 22, "B": 20}, 4),
        ({"Aa": 30, "AA": 20, "Baa": 30, "BBB": 20}, 4),
        ({"kQzt": 20, "KqZt": 20, "mmXa": 20}, 3),
        ({"A": 90, "a": 15, "B": 100}, 3),
        ({"NY": 45, "ny": 5, "CA": 40, "ca": 3, "VT": 6}, 3),
        ({"Y": 20, "y": 20, "N": 20, "n": 20}, 2),
        ({"Own": 20, "OWN": 20, "Rent": 20, "RENT": 20}, 2),
        ({"McAllen": 20, "MCALLEN": 20, "Waco": 20, "Austin": 20}, 3),
    ],
    ids=str,
)
def test_case_may_be_what_tells_codes_apart(tmp_path, rows, count):
    trained = read(save(tmp_path, np.repeat(list(rows), list(rows.values())).tolist()))
    assert len(set(trained.v)) == count
    assert set(read(save(tmp_path, list(rows)), trained).v) == set(trained.v)


def test_the_spelling_of_a_single_row_is_not_stored(tmp_path):
    trained = read(save(tmp_path, ["Lyon", "LYON", "Lyon", "Ada Byron"]))
    assert trained.kinds["v"].names == ("Lyon",)


def test_training_that_goes_on_adds_to_the_spellings(tmp_path):
    first = reader(written(tmp_path, "id,v,y\na,Lyon,0\nb,Lyon,1")).for_training(Binary)
    data = written(tmp_path, "id,v,y\na,LYON,0\nb,Bern,1\nc,BERN,1\nd,Bern,0")
    rows = reader(data).for_training(Binary, Trained(first.data.kinds, first.target)).data
    assert rows.fetch(["v"])["v"].names == list(rows.kinds["v"].names) == ["Bern", "Lyon"]


def test_labels_keep_their_classes_in_any_spelling(tmp_path):
    data = written(tmp_path, "id,y\na,Late\nb,Late\nc,LATE\nd,On time")
    later = written(tmp_path, "id,y\ne,late\nf,ON  TIME", "later")
    inputs = reader(data, validation=later, positive_label="late").for_training(Binary)
    assert inputs.target.classes == ["On time", "Late"]
    assert [*inputs.data.labels, *inputs.validation.labels] == [1, 1, 1, 0, 1, 0]


@pytest.mark.parametrize("places", [2, 3, 10, 18])
def test_a_decimal_is_the_category_of_its_number(tmp_path, places):
    numbers = [Decimal(each).quantize(Decimal(10) ** -places) for each in ("0", "1", "2.5", "100")]
    for form in ("parquet", "csv"):
        trained = read(save(tmp_path, numbers * 2, form), categorical="v")
        assert [trained.v[at] for at in (0, 1, 3)] == ["0", "1", "100"]
        assert read(save(tmp_path, [0.0, 1.0, 2.5, 100.0], "parquet"), trained).v == trained.v[:4]
    pd.DataFrame({"id": ["a", "b"], "y": numbers[:2]}).to_parquet(tmp_path / "bank")
    target = reader(tmp_path / "bank", positive_label=0).for_training(Binary).target
    assert target.classes == ["1", "0"]


@pytest.mark.parametrize(
    ("texts", "kind", "values"),
    [
        (["Lyon", "LYON", "New  York"], "category", ["Lyon", "LYON", "New  York"]),
        (["$1.2M", "$850K"], "category", ["$1.2M", "$850K"]),
        (["1yrs 2mon", "2yrs 0mon"], "category", ["1yrs 2mon", "2yrs 0mon"]),
        (["0E-10", "x", "z"], "category", ["0E-10", "x", "z"]),
        (["$850K", "$9.5K"], Scale(unit="$ k"), [850, 9.5]),
        (["5%", "7"], Scale(unit="%"), [0.05, 7]),
        (["007", "7"], "number", [7, 7]),
        (["9999-12-31", "1900-01-01"], Scale("date"), [2958465, 2]),
        (["15/06/35"], Scale("date", date_format="%d/%m/%Y"), [12950]),
        (["24/02/01", "25/03/01"], Scale("date"), [36946, 36975]),
    ],
    ids=lambda each: each[0] if isinstance(each, list) and isinstance(each[0], str) else "",
)
def test_a_model_or_a_run_without_a_record_reads_at_face_value(tmp_path, texts, kind, values):
    rows = "".join(f"{at},{text},{at % 2}\n" for at, text in enumerate(texts * 2))
    own = reader(path := written(tmp_path, f"id,v,y\n{rows}"), predict=path)
    resumed = own.for_training(Binary, pinned=ReadingOfFormat2()).data
    for found in (own.for_prediction({"v": kind}), resumed):
        v = found.fetch(["v"])["v"]
        assert ([v.names[at] for at in v.codes] if kind == "category" else list(v)) == values * 2


def test_periods_at_face_value_are_the_numbers_that_pandas_stores(tmp_path):
    months = pd.period_range("2024-01", periods=2, freq="M")
    pd.DataFrame({"id": ["a", "b"], "v": months, "y": [0, 1]}).to_parquet(path := tmp_path / "bank")
    own = reader(path, predict=path)
    resumed = own.for_training(Binary, pinned=ReadingOfFormat2()).data
    for found in (own.for_prediction({"v": "number"}), resumed):
        assert found.fetch(["v"])["v"].tolist() == [648, 649]


def test_a_run_without_a_record_keeps_its_ids_labels_and_partitions(tmp_path):
    rows = {"id": ["7.0", "7", "1e+05"], "branch": ["007", "7", "012"], "y": ["Y", "y", "y"]}
    pd.DataFrame(rows).to_parquet(tmp_path / "bank", partition_cols=["branch"])
    own, pinned = reader(tmp_path / "bank", positive_label="Y"), ReadingOfFormat2()
    # The second time, it goes on from a checkpoint of today's format.
    for _ in range(2):
        found = own.for_training(Binary, pinned=pinned)
        assert found.data.ids.to_pylist() == ["1e+05", "7", "7.0"]
        assert found.data.labels.tolist() == [0, 0, 1]
        assert found.data.fetch(["branch"])["branch"].tolist() == [12, 7, 7]
        pinned = RecordedReading.model_validate_json(RecordedReading.of(found).model_dump_json())


def test_a_model_at_face_value_goes_on_with_labels_in_their_old_unit(tmp_path):
    own = reader(written(tmp_path, "id,v,y\n1.0,1,$850K\n2.0,2,$9.5K"))
    found = own.for_training(Regression, Trained({"v": "number"}, Target(objective="regression")))
    assert (found.data.ids.to_pylist(), found.data.labels.tolist()) == (["1", "2"], [850, 9.5])


def test_a_model_at_face_value_has_gaps_below_a_merged_cell(tmp_path):
    rows = [["id", "v"], ["a", 5], ["b", None], ["c", 6, "a note"]]
    path = save_sheet(tmp_path / "data", rows, lambda book: book.active.merge_cells("B2:B3"))
    found = read(path, drop="3")
    assert found.v == [5, 5, 6]
    assert read(path, replace(found, kinds={"v": "number"})).v == [5, None, 6]


@pytest.mark.parametrize(
    ("frequency", "kind", "value"),
    [
        ("Y", "number", 2024),
        ("W", "category", "2024-05-06/2024-05-12"),
        ("Q-MAR", Scale("date"), 45658),
    ],
)
def test_a_frames_periods_at_face_value_are_their_texts(tmp_path, frequency, kind, value):
    frame = pd.DataFrame(
        {"id": ["a", "b"], "v": pd.PeriodIndex(["2024-05-08", None], freq=frequency)}
    )
    parties = {"bank": {"role": "guest"}, "host": {"role": "host", "data": frame}}
    staged = stage(load_job({"protocol": "vflwc", "parties": parties}), tmp_path, training=False)
    found = read(path := staged.parties["host"].data)
    assert read(path, replace(found, kinds={"v": kind})).v == [value, None]


def test_one_sum_in_a_customers_row_is_chance(tmp_path):
    rows = [f"r{at},{count},Lyon" for at, count in enumerate([1, 2, 3, 4, 5, 15])]
    assert read(written(tmp_path, "\n".join(["id,v,city", *rows]))).v[-1] == 15
    with pytest.raises(DataError, match="holds the sums"):
        read(written(tmp_path, "\n".join(["id,v,city", *rows]).removesuffix("Lyon")))


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ({"Yes": 9, "yes": 9, "No": 9, "no": 9, "Maybe": 9}, 3),
        ({"Y": 9, "y": 9, "N": 9, "n": 9, "U": 9}, 3),
        ({"USA": 9, "usa": 9, "GBR": 9, "gbr": 9}, 2),
        ({"NY": 60, "ny": 25, "CA": 60}, 2),
        ({"İzmir": 9, "izmir": 9, "Aydın": 9, "AYDIN": 9}, 2),
        ({"Baa": 9, "BAA": 9, "GBp": 9, "GBP": 9}, 4),
    ],
)
def test_short_words_match_in_any_case(tmp_path, rows, count):
    texts = [text for text, times in rows.items() for _ in range(times)]
    assert len(set(read(save(tmp_path, texts)).v)) == count


def test_a_run_resumes_with_the_reading_that_it_recorded(tmp_path):
    rows = ["a;Lyon;$1,2M;1y 2m;15/06/35;0", "b;LYON;$850K;3m;31/12/9999;1"]
    path = written(tmp_path, "\n".join(["id;city;sum;age;ends;y", *rows]))
    own = reader(path, date_format="%d/%m/20%y")
    first = own.for_training(Binary)
    record = RecordedReading.model_validate_json(RecordedReading.of(first).model_dump_json())
    again = own.for_training(Binary, pinned=record).data
    assert (again.kinds, again.digest()) == (first.data.kinds, first.data.digest())


def test_nearly_distinct_text_gets_a_warning(tmp_path):
    path = save(tmp_path, [f"k:{at}" for at in range(40)])
    assert "column 'v' has 40 different texts" in read(path).warnings
    assert read(path, categorical="v").warnings == ""
    assert read(save(tmp_path, [f"k:{at % 20}" for at in range(40)])).warnings == ""


def test_spaces_that_look_alike_are_alike(tmp_path):
    found = read(save(tmp_path, ["New York", "New\u00a0York", "\u200bNew York\u202f"]))
    assert found.v == ["New York"] * 3


@pytest.mark.parametrize("last", [["Total", "", 21], ["Summe:", "", 21], ["", "Grand total", 21]])
def test_a_row_of_totals_is_left_out(tmp_path, last):
    rows = [["id", "oil", "v"], *([at, "Total" if at == 1 else "BP", at] for at in range(1, 7))]
    (tmp_path / "data").write_text("\n".join(",".join(map(str, row)) for row in [*rows, last]))
    for path in (tmp_path / "data", save_sheet(tmp_path / "book.xlsx", [*rows, last])):
        found = read(path)
        assert (found.v, "row 8 is a row of totals" in found.warnings) == ([1, 2, 3, 4, 5, 6], True)


def test_a_row_of_sums_without_the_word_is_refused(tmp_path):
    with pytest.raises(DataError, match="row 8 holds the sums"):
        read(save(tmp_path, [1, 2, 3, 4, 5, 6, 21]))
    for chance in ([1, 2, 3, 4, 5, 6, 20], [1, 1, 1, 1, 1, 5]):
        assert read(save(tmp_path, chance)).warnings == ""


@pytest.mark.parametrize(
    "below",
    [
        [["Total", 21], ["Average", 3.5]],
        [["Eindtotaal", 21], ["Count", 6]],
        [["Общий итог", 21], [], ["Source: the ledger"]],
    ],
)
def test_several_rows_of_totals_and_notes_are_left_out(tmp_path, below):
    rows = [["id", "v"], *([at, at] for at in range(1, 6)), [6], *below]
    found = read(save_sheet(tmp_path / "data.xlsx", rows))
    assert found.v == [1, 2, 3, 4, 5, None]
    assert "row 8 is a row of totals" in found.warnings


def test_totals_among_the_rows_are_refused(tmp_path):
    with pytest.raises(DataError, match="row 2, column 'id': the id is 'Total'"):
        read(save_sheet(tmp_path / "data.xlsx", [["id", "v"], ["Total", 3], [1, 1], [2, 2]]))


@pytest.mark.parametrize("form", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([True, False, None], ["0", "1"]),
        ([1.0, 0.0, None], ["false", "true"]),
        (["YES", "No", ""], ["no", "yes"]),
        (["a", "A", ""], ["A", "a"]),
        ([1.0, 0.0, None], []),
        ([1, 0, None], ["0E-10", "1"]),
    ],
)
def test_labels_in_a_file_to_score_may_be_stored_otherwise(tmp_path, form, labels, classes):
    table, events = read_table(save(tmp_path, labels, form), FileForm(), ["id"]), []
    found = read_known_labels(
        table,
        "v",
        Target(objective="binary" if classes else "regression", classes=classes),
        Log(events.append),
    )
    np.testing.assert_array_equal(found, [1, 0, np.nan])
    assert not events
