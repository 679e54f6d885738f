"""Every threshold counts customers, however many loans or months each has."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.jobs import HIDDEN, STACK, customers, split_job, with_keys
from tests.privacy.wire import payloads
from tests.running import run
from vfl import InputError
from vfl.data.headcount import Headcount
from vfl.data.inputs import RecordedReading
from vfl.data.rows import Rows, Split
from vfl.errors import RunError
from vfl.exposure.columns import recoverable
from vfl.exposure.evidence import watched_in
from vfl.exposure.labels import best_ranking
from vfl.objectives import Binary
from vfl.screening import bins, sketches
from vfl.stack import messages as stack_messages
from vfl_datasets.categories import Categories
from vfl_datasets.ids import SEPARATOR

QUICK = {"backend": "plain", "validation_fraction": 0}
THEIRS = ["x2", "x3"]


def one_heavy(people, loans):
    return np.where(np.arange(people) == 0, loans, 1)


def with_loans(frame, loans, protocol="vflwc", theirs=THEIRS, **keys):
    """The guest has so many rows for each of the host's."""
    job = split_job(frame, protocol, [theirs], **QUICK, **keys)
    own = job["parties"]["bank"]["data"]
    own = own.loc[own.index.repeat(loans)].rename(columns={"id": "customer"})
    return with_keys(job, bank={"data": own.assign(id=np.arange(len(own))), "join": "customer"})


def with_months(frame, months, protocol="vflwc", theirs=THEIRS, known_to="host1", **keys):
    """Both have so many rows for each customer, and only one's column is named like a period."""
    frame = frame.loc[frame.index.repeat(months)]
    frame = frame.assign(p=frame.groupby("id").cumcount()).reset_index(drop=True)
    job = split_job(frame, protocol, [theirs], **QUICK, **keys)
    files = {"bank": frame.drop(columns=theirs), "host1": frame[["id", "p", *theirs]]}
    for party, data in files.items():
        name = "month" if party == known_to else "p"
        own = {"data": data.rename(columns={"p": name}), "id": ["id", name]}
        job = with_keys(job, **{party: own})
    return job


def with_the_guests_months(*arguments, **keys):
    return with_months(*arguments, known_to="bank", **keys)


each_way = pytest.mark.parametrize("repeated", [with_loans, with_months, with_the_guests_months])


@each_way
def test_a_screening_needs_100_customers(tmp_path, repeated):
    with pytest.raises(InputError, match="Only 99 customers matched"):
        run(repeated(customers(99), 3), tmp_path, screen=True)


def test_a_guest_cannot_take_back_a_hosts_period(tmp_path):
    def widen(sender, receiver, packet):
        return packet._replace(payload=b"[0,1]") if packet.name == "agreed parts" else packet

    with pytest.raises(RunError, match="'agreed parts' out of turn or in a wrong form"):
        run(with_months(customers(100), 2), tmp_path, screen=True, alter=widen)


def test_a_screening_shows_no_customer_by_its_many_loans(tmp_path):
    frame = customers(120, 30).assign(
        gap=lambda it: it.x2.mask(it.index == 0), flag=lambda it: 1 * (it.index == 0)
    )
    job = with_loans(frame, one_heavy(120, 361), theirs=["x3", "gap", "flag"])
    done = run(with_keys(job, host1={"disclose": True}), tmp_path, screen=True)
    assert json.loads(payloads(done, "bank", "host1", "plan")[0])[0] == 120 // 8
    [outlines] = payloads(done, "host1", "bank", "outlines")
    told = {name: (sorted(rows), *rest) for name, _, rows, *rest in json.loads(outlines)}
    assert told["x3"] == ([60, 420], 0, 1, False)
    assert told["flag"] == ([480], 0, 0, True)
    # Its gap counts like anyone's.
    assert (len(told["gap"][0]), told["gap"][1]) == (2, 480 // 120)


@pytest.mark.parametrize("kind", ["number", "category"])
@pytest.mark.parametrize("changes", [0, 0.3])
def test_every_bin_has_50_customers(kind, changes):
    random = np.random.default_rng(0)
    for _ in range(40):
        people = random.integers(100, 500)
        owners = np.repeat(np.arange(people), random.zipf(1.7, people).clip(max=200))
        values = random.poisson(random.uniform(0.05, 6), people) - 1
        values = values[owners] + (random.random(len(owners)) < changes)
        column = np.where(values < 0, np.nan, values)
        if kind == "category":
            column = Categories(values.astype(np.int32), [f"n{at:02}" for at in range(40)])
        found, codes = bins.fit("v", column, kind, heads := Headcount.of(owners))
        assert pd.Series(owners).groupby(codes).nunique().min() >= 50
        expected = [
            min(len(set(owners[feature[codes] != value])) for value in feature)
            for feature in sketches.features_of(found)
        ]
        assert sketches.count_exceptions(found, codes, heads).tolist() == expected


def features_at_host(done):
    return [each["column"] for each in done.part("host1")["model"]["features"]]


def job_with_telling_columns(repeated, **params):
    """Each would show the labels of the first customer, who has half of all rows."""
    frame = customers(200).assign(
        flag=lambda it: 1 * (it.index == 0), copy=lambda it: it.x3 + (it.index == 0)
    )
    theirs, params = [*THEIRS, "flag", "copy"], {"epochs": 1} | params
    return repeated(frame, one_heavy(200, 200), theirs=theirs, params=params)


@each_way
def test_a_host_drops_features_that_single_out_one_customer(tmp_path, repeated):
    assert features_at_host(run(job_with_telling_columns(repeated), tmp_path)) == THEIRS


def test_a_lone_feature_is_dropped_too(tmp_path):
    frame = customers(200).assign(flag=lambda it: 1 * (it.index == 0))
    job = with_loans(frame, one_heavy(200, 200), theirs=["flag"], params={"epochs": 1})
    assert features_at_host(run(job, tmp_path)) == []


def cut_off(sender, receiver, packet):
    if packet.name.startswith("3/"):
        raise RunError("The link is cut.")
    return packet


def test_a_run_resumes_with_one_customers_spellings(tmp_path):
    job = with_loans(customers(200), 2, params={"epochs": 4})
    job["parties"]["bank"]["data"]["c"] = ["Ann Lee", "ann  lee", *["red", "blue"] * 199]
    with pytest.raises(RunError):
        run(job, tmp_path, alter=cut_off)
    assert "Resuming after" in run(job, tmp_path, resume=True).said("note")


def test_a_run_resumes_with_the_features_that_it_began_with(tmp_path, monkeypatch):
    job, recorded = job_with_telling_columns(with_loans, epochs=4), RecordedReading.of
    with monkeypatch.context() as release:
        release.setattr("vfl.linear.safeguards._customers_of", lambda rows: Headcount(len(rows)))
        older = {"counts_customers": False}
        release.setattr(RecordedReading, "of", lambda it: recorded(it).model_copy(update=older))
        with pytest.raises(RunError):
            run(job, tmp_path, alter=cut_off)
    resumed = run(job, tmp_path, resume=True)
    assert "Resuming after" in resumed.said("note")
    assert features_at_host(resumed) == [*THEIRS, "flag", "copy"]


def test_months_are_no_further_customers_for_a_gradient(folder):
    with pytest.raises(InputError, match="A batch has 23 customers for the 3 columns"):
        run(with_months(customers(23), 20, theirs=["x1", *THEIRS]), folder())
    with pytest.raises(InputError, match="Only 9 customers among"):
        run(with_months(customers(100).assign(y=lambda it: 1 * (it.index < 9)), 5), folder())


@each_way
def test_a_host_sums_no_node_of_under_64_customers(tmp_path, repeated):
    frame = customers(127).assign(x2=lambda it: 1 * (it.index < 63), x0=0, x1=0)
    params = {"n_estimators": 1, "guest_only_trees": 0, "max_depth": 2, "objective": "regression"}
    frame = frame.assign(y=4 * frame.x2 + frame.x3)
    done = run(repeated(frame, 3, HIDDEN[0], params=params), tmp_path)
    # The root, and its one child of 64.
    assert len(done.part("host1")["model"]["splits"]) == 2


@pytest.mark.parametrize("repeated", [with_months, with_the_guests_months])
def test_stackboost_offers_no_side_with_the_months_of_under_32(tmp_path, repeated):
    frame = customers(200).assign(x2=lambda it: 1 * (it.index < 31), x3=lambda it: it.index % 2)
    done = run(repeated(frame, 4, STACK, params={"stages": 1, "n_estimators": 1}), tmp_path)
    root = np.frombuffer(payloads(done, "host1", "bank", "candidates")[0], stack_messages.CANDIDATE)
    # The node itself, and the split on x3.
    assert len(root) == 2


def test_a_model_names_no_category_of_one_customer(tmp_path):
    frame = customers(200).assign(x2=lambda it: np.where(it.index == 0, "Ann Lee", "other"))
    for repeated in (with_loans, with_months):
        out = tmp_path / repeated.__name__
        part = run(repeated(frame, one_heavy(200, 30), params={"epochs": 1}), out).part("host1")
        assert "Ann Lee" not in json.dumps(part)


def rows_of(column, owners, are_months):
    """A host's, with a row of its file for each customer or for each of its months."""
    rows = replace(Rows.at_hand({"v": column}, len(column)), kinds={"v": "number"})
    if not are_months:
        return rows.take(owners)
    ids = pa.array([f"{owner}{SEPARATOR}{at}" for at, owner in enumerate(owners)])
    rows = Rows.at_hand({"v": column[owners]}, len(owners))
    return replace(rows, kinds={"v": "number"}, ids=ids, lasting_parts=(0,))


@pytest.mark.parametrize("are_months", [False, True])
def test_an_attack_knows_100_customers_and_estimates_the_others(are_months):
    random = np.random.default_rng(0)
    column, noise = random.normal(size=(2, 200))
    wide = random.normal(size=(200, 80))

    def r2(column, told, loans):
        owners = np.repeat(np.arange(len(column)), loans)
        return recoverable(rows_of(column, owners, are_months), told[owners])["v"]

    assert r2(column[:199], column[:199, None], 5) is None
    # Noise tells customers apart, and so would give a known customer's other rows.
    assert r2(column, noise[:, None], 20) < 0.1
    # It takes 80 customers to solve for this column.
    assert r2(wide.sum(axis=1), wide, one_heavy(200, 2000)) > 0.99


def test_many_loans_crowd_no_customer_out_of_an_attack():
    owners = np.repeat(np.arange(300), one_heavy(300, 50_000))
    rows = rows_of(np.zeros(300), owners, are_months=False)
    watched, _ = watched_in(Split(rows, rows.take(np.arange(0))), 1000)
    assert (len(set(watched)), len(set(owners[watched]))) == (1000, 300)


@pytest.mark.parametrize(("people", "bad", "auc"), [(199, 50, None), (200, 19, None), (200, 20, 1)])
def test_an_attack_on_labels_needs_200_customers_and_20_of_a_class(people, bad, auc):
    labels = 1.0 * (np.arange(people) < bad)
    rows = replace(Rows.at_hand({}, people), _labels=labels).take(np.repeat(np.arange(people), 3))
    assert best_ranking(Binary(("0", "1")), rows, [rows.labels]) == auc
