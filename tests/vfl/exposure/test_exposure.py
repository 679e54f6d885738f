"""The reported exposure, against attacks on the recorded messages."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from tests import attacks
from tests.jobs import (
    HIDDEN,
    PAIR,
    PROTOCOLS,
    adult_frame,
    backend,
    customers,
    holdout,
    public_frame,
    rounds,
    split_job,
)
from tests.marks import long, slow
from tests.running import page_of, run
from vfl.exposure.labels import leading_components
from vfl.model import checkpoints
from vfl.protocols import ALL, title_of

ALL_ROWS = {"backend": "plain", "validation_fraction": 0}


def labels_of(done, key="auc"):
    return done.report["exposure"]["labels"]["host1"][key]


def columns_of(done):
    return done.report["exposure"]["columns"]["host1"]["r2"]


def run_with_warnings(job, out, **keys):
    """Also gives each party's own warnings."""
    heard = dict.fromkeys([*job["parties"], "coordinator"], "")

    def watch(name, event):
        heard[name] += event.get("warning", "")

    return run(job, out, watch=watch, **keys), heard


def test_vflwc_shows_a_hosts_columns_and_warns_the_host(tmp_path):
    frame = customers(1500, 12)
    frame["x6"] = frame.x6 + frame.x0
    done, heard = run_with_warnings(split_job(frame, "vflwc", **ALL_ROWS), tmp_path)
    scores = attacks.scores_sent_by(done, "host1")
    reached = attacks.recover_columns(scores, frame[list(columns_of(done))])
    assert max(reached.values()) > 0.5
    for column, r2 in reached.items():
        assert r2 - 0.02 <= columns_of(done)[column] <= max(r2, 0) + 0.15
    best = max(roc_auc_score(frame.y, each) for each in scores)
    assert labels_of(done) == pytest.approx(best, abs=0.005)
    assert ("coordinator: false" in heard["host1"], "R²" in heard["bank"]) == (True, False)


def test_hetero_lr_with_epochs_shows_only_what_the_final_score_holds(tmp_path):
    frame = customers(1500, 12)
    done = run(split_job(frame, "hetero_lr", params={"epochs": 10}, **ALL_ROWS), tmp_path)
    [(_, payload)] = attacks.packets(done, "host1", "bank", "final scores")
    final = np.frombuffer(payload, "<i8")
    assert labels_of(done) == pytest.approx(roc_auc_score(frame.y, final))
    for column, r2 in columns_of(done).items():
        assert r2 == pytest.approx(np.corrcoef(final, frame[column])[0, 1] ** 2, abs=0.02)
    assert "R²" not in done.said("warning")


@pytest.mark.parametrize("protocol", [*slow("secureboost"), "vf2boost", HIDDEN[0]])
def test_trees_report_what_the_attacks_reach_and_warn_the_guest_if_shown(tmp_path, protocol):
    frame = customers(1500, 6)
    job = split_job(frame, protocol, 2, params={"n_estimators": 10}, **ALL_ROWS)
    done, heard = run_with_warnings(job, tmp_path)
    reached = attacks.rank_labels(attacks.sets_known_to(done, "host1"), frame.y)
    assert 0.58 < reached <= labels_of(done) + 0.02 < done.report["metrics"]["train"]["auc"] + 0.02
    sides = [left * 2.0 - node for node, left in attacks.nodes_split_by(done, "host1")]
    for column, r2 in attacks.recover_columns(sides, frame[["x2", "x3"]]).items():
        assert r2 - 0.02 <= columns_of(done)[column] <= max(r2, 0) + 0.2
    assert ("`params.partitions: hidden`" in heard["bank"]) == (protocol not in HIDDEN)
    assert "partitions" not in heard["host1"]


def test_the_sample_of_goss_counts(tmp_path):
    frame = customers(2000, intercept=-3)
    params = {"goss": True, "n_estimators": 6}
    job = split_job(frame, "secureboost", params=params, accept_label_leakage=True, **ALL_ROWS)
    done = run(job, tmp_path)
    picks = sum(
        attacks.bits(each, 2000) for _, each in attacks.packets(done, "bank", "host1", "sample")
    )
    assert labels_of(done) >= roc_auc_score(frame.y, picks) > 0.9


@pytest.mark.parametrize("objective", ["multiclass", "regression"])
def test_several_classes_and_numeric_targets(tmp_path, objective):
    frame = customers(900)
    target = frame.x0 + frame.x2
    frame["y"] = target if objective == "regression" else np.digitize(target, [-1, 1])
    params = {"objective": objective, "n_estimators": 4}
    done = run(split_job(frame, "secureboost", params=params, **ALL_ROWS), tmp_path)
    first = PCA(1).fit_transform(np.array(attacks.sets_sent_to(done, "host1"), float).T)[:, 0]
    if objective == "regression":
        assert 1 > labels_of(done, "rank_correlation") >= abs(spearmanr(first, target)[0]) - 0.02
    else:
        worst = max(0.5 + abs(roc_auc_score(frame.y == each, first) - 0.5) for each in range(3))
        assert labels_of(done) >= worst - 0.02


@pytest.mark.parametrize("sets", [2, 12, 200])
def test_the_leading_components_are_scikit_learns(sets):
    random = np.random.default_rng(0)
    points = random.normal(size=(1000, sets)) * 0.9 ** np.arange(sets)
    points = points @ np.linalg.qr(random.normal(size=(sets, sets)))[0]
    theirs = PCA(min(3, sets), svd_solver="full").fit(points).components_
    ours = leading_components(np.cov(points.T).astype(np.float32), 3)
    assert np.abs(ours @ theirs.T) == pytest.approx(np.eye(len(theirs)), abs=1e-3)


def test_prediction_measures_what_it_tells_and_exits_tell_less_than_sides(folder):
    frame = customers(2000)
    frame["x3"] = pd.cut(frame.x3, 3, labels=list("abc")).astype(object)
    train, validation = holdout(frame.assign(same=1))
    found = []
    for protocol in ("secureboost", HIDDEN[0]):
        job = split_job(
            train,
            protocol,
            [["x2", "x3", "same"]],
            validation,
            backend="plain",
            params={"n_estimators": 6},
        )
        found.append(columns_of(run(job, folder(), model=run(job, folder()).out)))
    shown, hidden = found
    assert shown["x2"] > 0.85
    assert (shown["x3"] > hidden["x3"] - 0.02, shown["same"]) == (True, None)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_too_few_rows_are_not_measured(tmp_path, protocol):
    done = run(
        split_job(customers(199), protocol, params=rounds(protocol, 2), **ALL_ROWS), tmp_path
    )
    assert (labels_of(done), set(columns_of(done).values())) == (None, {None})
    page_of(done.report, tmp_path)
    assert (tmp_path / "report.html").read_text().count("was not measured") == 2


def test_too_few_rows_of_a_label_are_not_measured(tmp_path):
    frame = customers(500).assign(y=np.arange(500) < 19)
    assert (
        labels_of(run(split_job(frame, "vflwc", params={"epochs": 2}, **ALL_ROWS), tmp_path))
        is None
    )


@pytest.mark.parametrize("protocol", ["vflwc", "secureboost"])
def test_a_checkpoint_without_a_record_of_earlier_rounds_is_not_measured(
    folder, monkeypatch, protocol
):
    job = split_job(customers(400), protocol, params=rounds(protocol, 3), **ALL_ROWS)
    save = checkpoints.Checkpoints.save

    def save_less(self, run, done, finished, state):
        lacking = {
            name: type(record)(is_whole=False)
            for name, record in vars(state).items()
            if hasattr(record, "is_whole")
        }
        if done < 3:
            save(self, run, done, finished, replace(state, **lacking))

    monkeypatch.setattr(checkpoints.Checkpoints, "save", save_less)
    first = run(job, folder())
    resumed = run(job, shutil.copytree(first.out, folder() / "copy"), resume=True)
    assert labels_of(first) > 0.5
    assert (labels_of(resumed), set(columns_of(resumed).values())) == (None, {None})


@pytest.mark.parametrize("protocol", ["hetero_lr", "vflwc"])
def test_few_rows_for_a_hosts_columns_warn_the_guest(tmp_path, protocol):
    _, heard = run_with_warnings(
        split_job(customers(150, 10), protocol, params={"epochs": 1}), tmp_path
    )
    assert [name for name, text in heard.items() if "say much about the labels" in text] == ["bank"]


@pytest.mark.parametrize("protocol", ["hetero_lr", PAIR])
def test_a_guest_with_many_columns_counts_as_seeing_the_scores_of_every_round(folder, protocol):
    frame, theirs = customers(260, 40), ["x36", "x37", "x38", "x39"]
    wide, heard = run_with_warnings(split_job(frame, protocol, [theirs], **ALL_ROWS), folder())
    assert [
        name for name, text in heard.items() if "solve its gradient for the scores" in text
    ] == ["host1"]
    [(_, payload)] = attacks.packets(wide, "host1", "bank", "final scores")
    from_the_final = attacks.recover_columns([np.frombuffer(payload, "<i8")], frame[theirs])
    assert sum(columns_of(wide).values()) > sum(from_the_final.values()) + 1


def test_an_outlier_does_not_hide_that_a_column_is_known(tmp_path):
    frame = customers(1000)
    frame.loc[500, "x2"] = 99_999
    done = run(split_job(frame, HIDDEN[0], params={"n_estimators": 8}, **ALL_ROWS), tmp_path)
    sides = [left * 2.0 - node for node, left in attacks.nodes_split_by(done, "host1")]
    reached = attacks.recover_columns(sides, frame[["x2", "x3"]].rank())["x2"]
    assert columns_of(done)["x2"] >= reached - 0.02 > 0.7


def test_a_host_knows_its_own_splits_for_rows_outside_the_sample_too(tmp_path):
    frame, params = customers(2000), {"n_estimators": 8, "subsample": 0.3}
    done = run(split_job(frame, HIDDEN[0], params=params, **ALL_ROWS), tmp_path)
    model, nodes = done.part("host1")["model"], {}
    for rule, (tree, path) in zip(model["splits"], model["places"], strict=True):
        node, left = nodes.get((tree, path), True), frame[rule["column"]] < rule["threshold"]
        nodes[tree, 2 * path], nodes[tree, 2 * path + 1] = node & left, node & ~left
    assert labels_of(done) >= attacks.rank_labels(list(nodes.values()), frame.y) - 0.02 > 0.7


@pytest.mark.parametrize(
    ("protocol", "screen"), [("stackboost", False), ("vflwc", False), ("stackboost", True)]
)
def test_every_partys_report_says_that_nothing_was_encrypted(tmp_path, protocol, screen):
    done = run(split_job(customers(300), protocol, backend="plain"), tmp_path, screen=screen)
    for report in (done.report, *done.views.values()):
        assert sum("does not encrypt" in each for each in report["warnings"]) == 1


def test_a_coordinators_weak_key_warns_those_whose_data_it_hides(tmp_path):
    job = split_job(customers(80), "hetero_lr", backend=backend("paillier"), params={"epochs": 1})
    done, heard = run_with_warnings(job, tmp_path)
    assert all("512 bits is weak" in text for text in heard.values())
    assert sum("512 bits is weak" in each for each in done.report["warnings"]) == 1


@pytest.mark.full
@pytest.mark.parametrize("name", ["default_credit", *long("adult")])
@pytest.mark.parametrize("protocol", ["hetero_lr", "vflwc"])
def test_linear_models_on_public_data(tmp_path, data_dir, name, protocol):
    train, validation, hosts = (
        adult_frame(data_dir) if name == "adult" else public_frame(data_dir, name)
    )
    done = run(split_job(train, protocol, hosts, validation, backend="plain"), tmp_path)
    ordered, ours = train.sort_values("id", key=lambda ids: ids.astype(str)), columns_of(done)
    [(_, final)] = attacks.packets(done, "host1", "bank", "final scores")
    told = [np.frombuffer(final, "<i8")[: len(train)]]
    rounded = list(attacks.scores_sent_by(done, "host1", 1 / 256 if protocol == "vflwc" else 1 / 4))
    reached = attacks.recover_columns(told + rounded, ordered[hosts[0]].select_dtypes("number"))
    print(
        f"\n{name}, {protocol}: AUC {done.validation['auc']:.4f}, labels {labels_of(done):.3f},",
        f"median R² {np.median(list(ours.values())):.2f}, highest {max(ours.values()):.2f}",
        f"(the test's median of the numeric columns {np.median(list(reached.values())):.2f})",
    )
    assert labels_of(done) >= max(roc_auc_score(ordered.y, each) for each in told + rounded) - 0.02
    assert all(ours[column] >= r2 - 0.02 for column, r2 in reached.items()), (ours, reached)


@pytest.mark.parametrize("protocol", [each for each in ALL if each.shows_columns], ids=title_of)
def test_a_protocol_that_shows_the_columns_advises_stackboost(protocol):
    assert "`protocol: stackboost`" in protocol.column_risk.cure
    assert not protocol.shows_labels or "`protocol: stackboost`" in protocol.label_risk.cure
