"""Chained in onnxruntime, the parts give the scores.csv of `vfl predict`."""

import json

import numpy as np
import pandas as pd
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from tests.jobs import PAIR, STACK, customers, holdout, split_job, with_keys
from tests.running import run
from tests.stacked import crossed, labelled, stack_job, terms_of
from tests.stored import jobs as stored
from tests.stored.test_stack import STORED, stacked_job
from tests.vfl.export.chain import chained, described, feed, outputs_of, require_same, sessions
from vfl import protocols
from vfl.export.parts import FAMILIES
from vfl.export.scores import LINKS
from vfl.objectives import OBJECTIVES

TOWNS = np.array(["Köln", "São Paulo", "東京", "Straße 7", "İzmir"], object)
RESPELT = ["KÖLN", " são  paulo", "Ko\u0308ln", "STRASSE 7", "izmir", "Oslo", "N/A", None]
HOSTS = [["town", "seen", "rate", "share", "small"], ["grade", "debt", "clock", "whole"]]


def untidy(objective, rows=900):
    """Every kind of column. Thresholds are values of these, so later rows lie exactly on them."""
    random = np.random.default_rng(3)
    x = random.integers(0, 5, (rows, 13))
    moments = pd.Timestamp("2024-03-01 10:00:07") + pd.to_timedelta(x[:, 1] * 1001, "ms")
    frame = pd.DataFrame(
        {
            "id": [f"c{at:04}" for at in range(rows)],
            "town": TOWNS[x[:, 0]],
            "seen": moments,
            "rate": [f"{1.1 + 0.7 * each:.1f}%" for each in x[:, 2]],
            "share": 1.1 + x[:, 3],
            "small": np.float32(0.1 * x[:, 4] + 0.7),
            "grade": np.array(["Aa", "AA", "aa", "Ba", "BA"])[x[:, 5]],
            "debt": [f"€{98_765_432_100 + each / 100:,.2f}" for each in x[:, 6]],
            "clock": [f"07:{each:02}:13" for each in x[:, 7]],
            "whole": x[:, 8] * 1.0,
            "score": x[:, 9] * 0.1,
            "born": [f"19{80 + each}-02-03" for each in x[:, 10]],
            "home": TOWNS[x[:, 11]],
            "flag": np.where(x[:, 12] > 1, 1, np.nan),
            "y": ((x - 2).sum(axis=1) + random.normal(size=rows)) / 3,
        }
    )
    for name in ("town", "seen", "debt", "born"):
        frame[name] = frame[name].mask(random.random(rows) < 0.08)
    frame = labelled(frame, objective)
    if objective == "multiclass":
        frame["y"] = np.array(["bas", "moyen", "élevé"])[frame.y]
    return frame


def later(job):
    """With new spellings, categories and placeholders, and gaps where training had none."""

    def changed(frame):
        frame, random = frame.copy(), np.random.default_rng(4)
        others = {
            "town": RESPELT,
            "home": RESPELT,
            "grade": ["aA", " Aa ", "C", None],
            "born": ["9999-12-31", "1900-01-01", "2001-01-01"],
            "whole": [np.nan, 1e12],
            "share": [-999.0],
            "score": [np.nan, -1e9],
        }
        for name in (name for name in others if name in frame):
            some = np.flatnonzero(random.random(len(frame)) < 0.3)
            frame.iloc[some, frame.columns.get_loc(name)] = np.resize(others[name], len(some))
        if "small" in frame:
            frame["small"] = frame.small.astype(float).round(1)
        return frame

    own = {name: party.get("predict", party["data"]) for name, party in job["parties"].items()}
    return with_keys(job, **{name: {"predict": changed(frame)} for name, frame in own.items()})


def untidy_job(protocol, objective="binary", frame=None, keys=(), **params):
    train, validation = holdout(untidy(objective) if frame is None else frame)
    params = {"n_estimators": 16} | params if protocol == STACK else {"epochs": 4} | params
    keys = {"backend": "plain", "params": {"objective": objective} | params, **dict(keys)}
    job = split_job(train, protocol, HOSTS, validation, **keys)
    return with_keys(job, host1={"percent": ["share"], "missing": ["-999", "n/a"]})


def compare(job, folder, **asked):
    """Trains, predicts and exports. It returns the training run and the parts' outputs."""
    trained, job = run(job, folder(), **asked), later(job)
    predicted = run(job, folder(), model=trained.out, accept_changes=True)
    found = chained(sessions(job, trained.out), job)
    require_same(found, predicted.scores_file)
    assert found.iloc[:, 0].nunique() > 3
    return trained, found


@pytest.mark.parametrize(
    ("protocol", "objective"),
    [
        (STACK, "regression"),
        pytest.param(STACK, "multiclass", marks=pytest.mark.full),
        ("vflwc", "multiclass"),
        ("hetero_lr", "binary"),
        pytest.param("vflwc", "regression", marks=pytest.mark.long),
    ],
)
def test_every_kind_of_column_is_read_as_in_prediction(folder, protocol, objective):
    trained, _ = compare(untidy_job(protocol, objective), folder)
    if objective == "regression":
        for name, columns in zip(("host1", "host2"), HOSTS, strict=True):
            assert set(trained.part(name)["importance"]) == set(columns)


@pytest.mark.parametrize("protocol", [pytest.param(STACK, marks=pytest.mark.long), "vflwc"])
def test_an_offset_is_an_input(folder, protocol):
    frame = untidy("poisson").assign(log=lambda it: it.index % 7 / 8 - 0.5)
    job = with_keys(untidy_job(protocol, "poisson", frame), bank={"offset": "log"})
    trained, _ = compare(job, folder)
    job["parties"]["bank"]["predict"] = job["parties"]["bank"]["predict"].assign(log=np.nan)
    with pytest.raises(InvalidArgument, match="The offset 'log' is missing"):
        chained(sessions(job, trained.out), job)


def test_a_monotone_table_of_points_with_weighted_positives(folder):
    job = untidy_job(STACK, keys={"scorecard": {"pdo": 30}}, max_depth=1, scale_pos_weight=3)
    trained, found = compare(with_keys(job, host2={"monotone": {"whole": 1}}), folder)
    assert trained.part("bank")["model"]["correction"] != 0
    assert len(trained.part("host1")["model"]["scores"][0]["parts"]) > 1
    assert list(found) == ["score", "prediction", "points"]


@pytest.mark.parametrize("unmatched", ["none", "guest_only"])
def test_a_row_that_a_host_lacks_has_no_score_or_the_guests_own(folder, unmatched):
    job = untidy_job(STACK, keys={"unmatched": unmatched, "scorecard": True}, n_estimators=6)
    job = with_keys(job, host2={"data": job["parties"]["host2"]["data"][100:]})
    _, found = compare(job, folder)
    assert (found.score.isna() if unmatched == "none" else found.model == "guest_only").sum() > 9


@pytest.mark.long
@pytest.mark.parametrize("protocol", [STACK, PAIR])
def test_a_model_with_folds_and_one_that_goes_on_from_it(folder, protocol):
    frame = customers(400, 6)
    train, validation = holdout(frame)
    params = {"n_estimators": 4} if protocol == STACK else {"epochs": 2, "scale_pos_weight": 2}
    keys = {"backend": "plain", "params": params, "accept_label_leakage": True}
    job = split_job(train, protocol, 1, validation, **keys)
    first = run(job | {"cv": 2}, folder())
    compare(job, folder, earlier=first.out)


@pytest.mark.full
@pytest.mark.parametrize("turning", ["margin", "category", "gaps"])
def test_a_later_stage_has_its_multiplier(folder, turning):
    frame = crossed()
    turns = frame.x0 > 0 if turning != "margin" else frame.x0 + frame.x1.fillna(0)
    frame["y"] = 3 * turns + frame.x2 * (1 + 4 * (turns - turns.mean()))
    if turning == "category":
        frame["x0"] = np.where(turns, "a", np.resize(["b", "c"], len(frame)))
    elif turning == "gaps":
        frame["x0"] = np.where(turns, None, np.resize(["b", "c"], len(frame)))
    job = stack_job(frame, [["x2", "x3", "x4", "x5"]], objective="regression", n_estimators=30)
    trained, _ = compare(job, folder)
    used = terms_of(trained)[-1]["multiplier"]
    expected = {"margin": (None, None), "category": ("x0", "a"), "gaps": ("x0", None)}
    assert (used["column"], used["category"]) == expected[turning]


@pytest.mark.parametrize("protocol", [STACK, "vflwc"])
def test_a_guest_without_features_and_a_host_without_anything_to_add(folder, protocol):
    train, validation = holdout(customers(400, 2).assign(same=1.0))
    job = split_job(train, protocol, [["x0", "x1"], ["same"]], validation, backend="plain")
    trained, _ = compare(job, folder)
    assert trained.part("bank")["columns"] == {}
    assert not trained.part("host2")["importance"]


def test_names_of_columns_collide_with_nothing(folder):
    names = ["score", "score_input", "prediction", "bank/0", "bank/7", "host1/3", "größe (m²)"]
    frame = customers(300, 7).rename(columns={f"x{at}": name for at, name in enumerate(names)})
    train, validation = holdout(frame)
    job = split_job(train, "vflwc", [names[5:]], validation, backend="plain", params={"epochs": 2})
    trained, _ = compare(job, folder)
    inputs = {
        port.get("column"): port["name"] for port in described(sessions(job, trained.out)["bank"])
    }
    renamed = {"score": "score_input_input", "prediction": "prediction_input"}
    assert {name: inputs[name] for name in names[:5]} == {
        name: name for name in names[:5]
    } | renamed


SAMPLES = {
    stored.FORMAT2 / "models" / name: job
    for name, job in stored.MODELS.items()
    if job["protocol"] in ("vflwc", "hetero_lr") and name != "vflwc-dates"
} | {
    path: job for path, job in stored.FINISHED.items() if job["protocol"] in ("vflwc", "hetero_lr")
}


@pytest.mark.parametrize("path", [*SAMPLES, STORED], ids=stored.name_of)
def test_a_stored_model_gives_its_stored_scores(path):
    job = stacked_job() if path == STORED else SAMPLES[path]
    require_same(chained(sessions(job, path), job), path / "bank" / "scores.csv")


def test_a_stored_model_with_dates_and_amounts_gives_its_stored_scores():
    path, job = stored.FORMAT2 / "models" / "vflwc-dates", stored.MODELS["vflwc-dates"]
    table = job["parties"]["host1"]["data"]
    job = with_keys(job, host1={"data": table.assign(c=pd.to_datetime(table.c, dayfirst=True))})
    require_same(chained(sessions(job, path), job), path / "bank" / "scores.csv")


@pytest.mark.parametrize("path", [STORED, stored.FORMAT2 / "multiclass"], ids=stored.name_of)
@pytest.mark.parametrize("rows", [0, 1])
def test_any_number_of_rows_will_do(path, rows):
    job = stacked_job() if path == STORED else SAMPLES[path]
    parts, bank = sessions(job, path), job["parties"]["bank"]
    few = chained(parts, with_keys(job, bank={"predict": bank["predict"][:rows]}))
    pd.testing.assert_frame_equal(few, chained(parts, job)[:rows], check_dtype=bool(rows))


def test_an_infinite_number_is_refused():
    host = sessions(job := stacked_job(), STORED)["host1"]
    inputs = feed(host, job["parties"]["host1"]["data"][:3].assign(e=[1, np.inf, 2]))
    with pytest.raises(InvalidArgument, match="A number in 'e' is infinite"):
        outputs_of(host, inputs)


def test_parts_of_different_runs_do_not_fit_together():
    paths = [stored.FORMAT2 / "models" / name for name in ("vflwc", "vflwc-from")]
    job = SAMPLES[paths[0]]
    first, second = (sessions(job, path) for path in paths)
    run_id = json.loads((paths[0] / "bank" / "model.json").read_text())["run"]
    with pytest.raises(ValueError, match=f"scores_of_host1_{run_id[:8]}.*missing"):
        chained(first | {"host1": second["host1"]}, job)


def test_every_protocol_and_objective_is_exported_or_says_why_not():
    for protocol in protocols.ALL:
        assert (protocol.prediction.guest_model in FAMILIES) != bool(protocol.why_no_export)
    assert set(LINKS) == set(OBJECTIVES.values())
