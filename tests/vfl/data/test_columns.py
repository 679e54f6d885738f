"""What training settles about a column holds for every later file."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.jobs import rounds
from tests.running import run
from tests.tables import read, save, save_sheet
from vfl.data.guest_columns import read_known_labels
from vfl.data.target import Target
from vfl.events import Log
from vfl.launch.staging import stage
from vfl.run.loading import load_job
from vfl.storage import checksum
from vfl_datasets.reading import read_table
from vfl_datasets.table import FileForm


def job(tmp_path, protocol, train, score, signal, **keys):
    labels = pd.DataFrame({"id": [f"r{at:04}" for at in range(len(signal))], "y": signal})
    bank = {"role": "guest", "data": labels, "predict": labels, "label": "y"}
    host = {"role": "host", "data": train, "predict": score, **keys}
    params = rounds(protocol, 3) | ({"guest_only_trees": 0} if "boost" in protocol else {})
    parties = {"bank": bank, "host": host}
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
    frame = pd.DataFrame({"id": ids, "v": [f"{step + 10}/01/2024" for step in STEPS], "w": ids})
    frame[:50].drop(columns="w").to_parquet(parts / "0")
    frame[50:].rename(columns={"v": "V"}).to_parquet(parts / "1")
    content = job(tmp_path, "secureboost", parts, parts, STEPS // 2)
    content["parties"]["host"]["engine"] = {"name": "dask", "workers": 1}
    trained = assert_scores_as_validated(content, tmp_path)
    assert trained.part("host")["columns"]["v"]["date_format"] == "%d/%m/%Y"
    assert "column 'w' has 150 different texts" in trained.said("warning")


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


def test_a_row_of_sums_without_the_word_gets_a_warning(tmp_path):
    assert "row 8 holds the sums" in read(save(tmp_path, [1, 2, 3, 4, 5, 6, 21])).warnings
    assert read(save(tmp_path, [1, 2, 3, 4, 5, 6, 20])).warnings == ""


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


def test_totals_among_the_rows_are_named(tmp_path):
    found = read(save_sheet(tmp_path / "data.xlsx", [["id", "v"], ["Total", 3], [1, 1], [2, 2]]))
    assert "row 2, column 'id': the id is 'Total'" in found.warnings


@pytest.mark.parametrize("form", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([True, False, None], ["0", "1"]),
        ([1.0, 0.0, None], ["false", "true"]),
        (["YES", "No", ""], ["no", "yes"]),
        (["a", "A", ""], ["A", "a"]),
        ([1.0, 0.0, None], []),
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
