import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

import vfl
from tests.jobs import backend, customers, mixed_customers, split_job, with_keys, write_job
from tests.ranges import positions_in
from tests.running import command, deploy, finish, page_of, read_table, run, start
from vfl import InputError

NAMED = {"disclose": True}


def screened(frame, out, hosts=1, **keys):
    job = with_keys(split_job(frame, "secureboost", hosts, **keys), host1=NAMED, host2=NAMED)
    return run(job, out, screen=True)


def ratings(done):
    return done.table("bank", "screen").set_index("column")


def bins_by_column(done, frame):
    """Each row's bin, from the ranges in words that the column's owner has."""
    own = done.table("bank", "bins").query("party == 'bank'").rename(columns={"bin": "range"})
    theirs = [done.table(name, "bins") for name in done.views if name != "bank"]
    return {
        column: positions_in(list(each["range"]), frame[column])
        for column, each in pd.concat([own, *theirs]).groupby("column")
    }


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    frame = mixed_customers(3000)
    return frame, screened(frame, tmp_path_factory.mktemp("mixed"), hosts=2)


def test_information_values_are_the_plain_computation_on_the_same_bins(mixed):
    frame, done = mixed
    table, listed = ratings(done), done.table("bank", "bins")
    assert " ".join(done.table("bank", "screen")) == "party column missing iv gain correlation"
    assert table.party.tolist() == ["bank", "bank", "host1", "host1", "host2", "host2"]
    for column, places in bins_by_column(done, frame).items():
        shares = pd.crosstab(places, frame.y, normalize="columns")
        woe = np.log(shares[0] / shares[1])
        assert table.iv[column] == pytest.approx(((shares[0] - shares[1]) * woe).sum(), abs=1e-12)
        assert listed[listed.column == column].woe.tolist() == pytest.approx(woe.tolist())
        assert table.missing[column] == frame[column].isna().mean()


@pytest.mark.full
def test_information_values_are_optbinnings_given_those_bins(mixed):
    from optbinning import OptimalBinning

    frame, done = mixed
    listed = done.table("host1", "bins").query("column == 'x3'")
    own = done.table("bank", "bins").query("column == 'x1'")
    for column, texts in (("x3", listed["range"]), ("x1", own["bin"])):
        edges = [float(edge) for text in texts for edge in re.findall(r"^\[(\S+),", text)]
        binning = OptimalBinning(
            user_splits=edges, user_splits_fixed=[True] * len(edges), monotonic_trend=None
        ).fit(frame[column], frame.y)
        assert len(binning.splits) == 19
        binning.binning_table.build()
        assert ratings(done).iv[column] == pytest.approx(binning.binning_table.iv, abs=1e-9)


def test_a_gain_is_about_what_the_column_takes_off_the_loss_of_a_refitted_model(mixed):
    frame, done = mixed
    places = pd.DataFrame(bins_by_column(done, frame))

    def loss(*columns):
        x = OneHotEncoder().fit_transform(places[list(columns)])
        return log_loss(frame.y, LogisticRegression(C=100).fit(x, frame.y).predict_proba(x))

    alone, constant = loss("x0", "x1"), log_loss(frame.y, np.full(3000, frame.y.mean()))
    for column in ("x2", "x3", "x4", "x5"):
        # By Wilks's theorem, noise takes half a unit off the summed loss for each further bin.
        by_chance = (places[column].nunique() - 1) / 2 / len(frame)
        refitted = (alone - loss("x0", "x1", column) - by_chance) / constant
        assert ratings(done).gain[column] == pytest.approx(refitted, rel=0.15, abs=0.005)


@pytest.mark.parametrize("r", [0.7, 0.9, 0.97])
def test_a_fresher_version_of_a_guest_column_gains_what_a_refit_shows(tmp_path, r):
    random, frame = np.random.default_rng(2), customers(4000, 2)
    frame["y"] = (frame.x0 + frame.x1 + random.logistic(size=4000) > 0).astype(int)
    frame["x1"] = r * frame.x0 + (1 - r**2) ** 0.5 * frame.x1

    def loss(*columns):
        x = frame[list(columns)]
        return log_loss(frame.y, LogisticRegression(C=1e6).fit(x, frame.y).predict_proba(x))

    refitted = (loss("x0") - loss("x0", "x1")) / log_loss(frame.y, np.full(4000, frame.y.mean()))
    found = ratings(screened(frame, tmp_path, backend="plain")).gain["x1"]
    assert found == pytest.approx(refitted, rel=0.3)


@pytest.mark.parametrize("rows", [1500, 12_000])
def test_a_copy_of_a_guest_column_is_correlated_and_gains_nothing(tmp_path, rows):
    frame, random = customers(rows, 3), np.random.default_rng(5)
    frame = frame.assign(copy=np.exp(-frame.x0), noise=random.normal(size=rows))
    frame["half"] = frame.x1 + random.normal(size=rows)
    table = ratings(screened(frame, tmp_path, [["x2", "copy", "noise", "half"]]))
    assert table.correlation["copy"] > 0.99
    assert table.iv["copy"] > 0.3
    assert table.gain[["copy", "noise", "half"]].max() < 0.01 < 0.15 < table.gain["x2"]
    spearman = frame[["x0", "x1", "half", "noise"]].corr("spearman").abs()[["x0", "x1"]].max(axis=1)
    for column in ("half", "noise"):
        assert table.correlation[column] == pytest.approx(spearman[column], abs=0.04)


@pytest.mark.parametrize("name", ["plain", "twisted-elgamal", "paillier", "ou", "phe"])
def test_every_backend_gives_the_same_table(folder, name):
    frame = mixed_customers(150)
    tables = [
        ratings(screened(frame, folder(), backend=backend(each))) for each in (name, "elgamal")
    ]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize("objective", ["regression", "multiclass"])
def test_other_objectives_have_gains_and_no_information_values(tmp_path, objective):
    frame = customers(1000).assign(y=lambda it: it.x0 + 2 * it.x2)
    if objective == "multiclass":
        frame["y"] = np.digitize(frame.y, [-1, 1])
    table = ratings(screened(frame, tmp_path, params={"objective": objective}))
    assert table.iv.isna().all()
    assert table.gain["x3"] < 0.02 < 0.3 < table.gain["x2"]


def test_the_hosts_own_file_says_which_number_is_which(tmp_path, mixed):
    frame, done = mixed
    job = with_keys(
        split_job(frame, "vflwc", [["x2", "x3", "x4", "x5"]]),
        host1={"disclose": {"x2": "use", "x4": "use"}},
    )
    job = with_keys(job, host1={"state": tmp_path / "state"})
    table = vfl.screen(job, tmp_path).query("party == 'host1'").set_index("column")
    assert list(table.index) == ["use #1", "use #2", "#1", "#2"]
    key = read_table(tmp_path / "host1/screen.csv").set_index("public_name").column
    assert table.iv.rename(key).to_dict() == pytest.approx(ratings(done).iv[key].to_dict())


def test_the_overlap_is_reported_and_too_small_a_one_is_refused(folder):
    job = split_job(customers(300), "vflwc")
    host = job["parties"]["host1"]["data"]
    report = run(with_keys(job, host1={"data": host[:200]}), folder(), screen=True).report
    assert report["rows"] == {"screen": 200, "own": 300}
    with pytest.raises(InputError, match=r"Only 99 rows matched.*needs 100"):
        run(with_keys(job, host1={"data": host[:99]}), folder(), screen=True)


@pytest.mark.full
def test_a_deployment_needs_no_coordinator_and_gives_the_local_table(tmp_path):
    job = with_keys(deploy(split_job(mixed_customers(), "hetero_lr")), host1=NAMED)
    path = write_job(job, tmp_path)
    parties = [
        start("screen", path, "--name", name, "--out", tmp_path / name)
        for name in ("host1", "bank")
    ]
    for party in parties:
        finish(party)
    assert "x3" in command("screen", path, "--out", tmp_path / "local")
    deployed, local = (
        (tmp_path / each / "bank/screen.csv").read_text() for each in ("bank", "local")
    )
    assert deployed == local
    assert "Weight of evidence" in (tmp_path / "bank/report.html").read_text()
    assert list(json.loads((tmp_path / "host1/report.json").read_text())["screen"]) == ["listed"]
    assert "earlier run" in command("screen", path, "--out", tmp_path / "local", status=2)


def test_a_column_that_varies_in_few_rows_is_too_rare_to_rate(tmp_path):
    frame = customers(1000, 2).assign(same=1, flag=lambda it: 1 * (it.index < 40))
    frame = frame.assign(own=frame.flag, blank=frame.same.mask(frame.flag == 1))
    frame["beside_gaps"] = frame.flag.mask(frame.index > 800)
    frame["word"] = np.where(frame.flag, "listed", "clear")
    theirs = [["x1", "same", "flag", "blank", "beside_gaps", "word"]]
    done = screened(frame.assign(y=frame.y | frame.flag), tmp_path, theirs, backend="plain")
    table = ratings(done)
    assert set(table.index[table.iv.notna() | table.gain.notna()]) == {"x0", "x1", "same"}
    assert re.search("too rare to rate.*host1's flag", done.said("note"))
    assert re.search("(?s)too rare to rate.*beside_gaps", page_of(done.report, tmp_path))


@pytest.mark.parametrize("heaviest", [10, 1e7])
def test_information_values_use_the_weights(tmp_path, heaviest):
    frame = customers(1500).assign(w=lambda it: np.where(it.x0 > 0, 10.0, 1))
    frame.loc[0, "w"] = heaviest
    done = screened(frame, tmp_path, backend="plain")
    listed = done.table("bank", "bins")
    for column, places in bins_by_column(done, frame).items():
        sums = pd.crosstab(places, frame.y, frame.w, aggfunc="sum")
        good, bad = (sums / sums.sum()).to_numpy().T
        assert ratings(done).iv[column] == pytest.approx(
            (good - bad) @ np.log(good / bad), rel=1e-3
        )
        rates = (sums[1] / sums.sum(axis=1)).tolist()
        assert listed[listed.column == column].rate.tolist() == pytest.approx(rates, rel=1e-3)


def test_one_heavy_row_does_not_hide_what_a_column_gains(folder):
    frame = customers(1500).assign(y=lambda it: it.x0 + 2 * it.x2, w=1.0)
    frame.loc[0, ["x0", "x2", "y"]] = 0
    usual, heavy = (
        ratings(screened(each, folder(), backend="plain", params={"objective": "regression"})).gain
        for each in (frame, frame.assign(w=frame.w.mask(frame.index == 0, 1e7)))
    )
    assert heavy["x2"] == pytest.approx(usual["x2"], abs=0.05)
    assert heavy["x3"] < 0.02
