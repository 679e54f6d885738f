"""A host's terms stop a guest that asks too much, under their defaults and over all runs."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.jobs import PAIR, STACK, customers, split_job, with_keys
from tests.running import read_table, run
from tests.wired import rows_with
from vfl import InputError
from vfl.run.loading import load_job
from vfl.run.used_ids import write_used_ids
from vfl.terms.limits import Limits

FRAME = customers(600, 8)
QUICK = {"n_estimators": 2, "max_depth": 2}
ABOUT_ROWS = ("size", "outlines", "candidates", "levels", "final scores", "scores", "sums")


def job_of(frame=FRAME, protocol=STACK, **keys):
    """The host has all of `FRAME`."""
    job = split_job(FRAME, protocol, params=QUICK if protocol == STACK else {"epochs": 2}, **keys)
    return with_keys(job, bank={"data": frame[["id", "x0", "x1", "x2", "x3", "y"]]})


def told_nothing(ended):
    return not any(ended.heard_by("bank", name) for name in ABOUT_ROWS)


def strangers(count):
    return customers(count, 8, seed=1).assign(id=[f"guess{at}" for at in range(count)])


@pytest.mark.parametrize("asked", [{}, {"screen": True}], ids=["train", "screen"])
def test_ten_matched_rows_are_refused(alone, asked):
    ended = alone(job_of(pd.concat([FRAME[:10], strangers(500)]), validation_fraction=0), **asked)
    assert "only 10 would train" in str(ended.refused_by("min_overlap").ends["bank"])
    assert told_nothing(ended)
    assert (alone.entries("host1")[0].matched, alone.entries("host1")[0].outcome) == (10, "refused")


def test_a_guest_with_too_few_ids_is_not_even_told_which_match(alone):
    assert alone(job_of(FRAME[:150])).refused_by("min_overlap").heard_by("bank", "tags") == []


def test_only_customers_that_train_count_and_the_host_chooses_how_many(alone):
    validation = {"validation": job_of(FRAME[199:])["parties"]["bank"]["data"]}
    job = with_keys(job_of(FRAME[:199]), bank=validation)
    alone(job).refused_by("min_overlap")
    alone(job, {"min_overlap": 199}).passed()


@pytest.mark.parametrize("key", ["join", "period"])
def test_fifteen_customers_of_many_loans_are_not_screened(alone, key):
    loans = pd.concat([FRAME[:15]] * 60).assign(month=np.repeat(np.arange(60), 15))
    bank = job_of(pd.concat([loans, strangers(300)]))["parties"]["bank"]["data"]
    bank = bank.assign(month=[*loans.month, *[0] * 300], loan=np.arange(len(bank)))
    if key == "join":
        job = with_keys(job_of(), bank={"data": bank, "id": "loan", "join": "id"})
    else:
        telco = pd.concat([loans, FRAME[15:].assign(month=0)])[["id", "month", "x4", "x5"]]
        ids = {"id": ["id", "month"]}
        job = with_keys(job_of(), bank={"data": bank, **ids}, host1={"data": telco, **ids})
    ended = alone(job, screen=True).refused_by("min_overlap")
    assert "only 15 would" in str(ended.ends["bank"])
    assert told_nothing(ended)


def relabelled():
    return FRAME.assign(y=FRAME.y ^ (FRAME.index == 7))


@pytest.mark.parametrize(
    "changed",
    [job_of(relabelled()), job_of(FRAME[1:]), job_of(seed=1), job_of(FRAME.assign(x0=-FRAME.x0))],
    ids=["a label", "a row", "the seed", "a column"],
)
def test_a_file_is_screened_once_but_for_an_unchanged_repeat(alone, changed):
    first = alone(job_of(), screen=True).passed()
    assert told_nothing(alone(changed, screen=True).refused_by("max_screenings"))
    again = alone(job_of(), screen=True).passed()
    assert len({(each.out / "bank/screen.csv").read_bytes() for each in (first, again)}) == 1
    alone(changed, {"max_screenings": 2}, screen=True).passed()


def test_only_other_data_is_another_file_to_screen(alone):
    alone(job_of(), screen=True).passed()
    job, data = job_of(relabelled()), job_of()["parties"]["host1"]["data"]
    alone(with_keys(job, host1={"data": data[::-1]}), screen=True).refused_by("max_screenings")
    alone(with_keys(job, host1={"drop": ["x7"]}), screen=True).refused_by("max_screenings")
    alone(with_keys(job, host1={"data": data.assign(x7=data.x7**2)}), screen=True).passed()


def test_labels_that_could_be_guessed_are_hashed_with_a_secret(alone):
    job = with_keys(job_of(), bank={"data": FRAME[["id"]].assign(x=0, y=1 * (FRAME.index < 12))})
    first = alone(job, screen=True).passed().heard_by("host1", "repeat")
    alone(job, screen=True).passed()
    shutil.rmtree(alone.state("bank"))
    assert alone(job, screen=True).heard_by("host1", "repeat") != first


def test_a_class_of_a_few_customers_is_not_screened(alone):
    ended = alone(job_of(FRAME.assign(y=1 * (FRAME.index < 9))), screen=True)
    assert "A class needs 10" in str(ended.ends["bank"])
    assert told_nothing(ended)


@pytest.mark.parametrize("marks", [np.eye(600, 45), np.tri(600, 45, k=-200)], ids=["one", "steps"])
def test_features_that_single_out_many_customers_need_the_hosts_consent(alone, marks):
    bank = FRAME[["id", "y"]].join(pd.DataFrame(marks).add_prefix("m"))
    job = with_keys(job_of(protocol=PAIR, validation_fraction=0), bank={"data": bank})
    assert told_nothing(ended := alone(job))
    assert "single out 40 or more customers" in str(ended.ends["bank"])
    alone(with_keys(job, bank={"data": bank.iloc[:, :-10]})).passed()
    alone(job, {"accept_column_leakage": True}).passed()


def guessing():
    guesses = pd.concat([FRAME[300:], strangers(7700)])[["id", "x0", "x1", "x2", "x3", "y"]]
    return with_keys(job_of(FRAME[:300]), bank={"validation": guesses})


def test_guessed_ids_are_counted_before_the_host_answers(alone, monkeypatch):
    notes, seen = [], []
    monkeypatch.setattr("vfl.events.Log.note", lambda _, text: notes.append(text))

    def watch(receiver, packet):
        if receiver == "bank" and not seen:
            logged = any("brings 8,300 ids" in text for text in notes)
            seen.append((alone.entries("host1")[0].asked, logged))

    alone.watch = watch
    alone(guessing()).passed()
    assert seen == [(8300, True)]


def test_the_ids_of_a_day_are_bounded_and_a_refused_run_counts(alone, monkeypatch):
    alone(guessing(), {"max_ids": 10_000, "min_overlap": 500}).refused_by("min_overlap")
    ended = alone(guessing(), {"max_ids": 10_000}).refused_by("max_ids")
    assert [packet for to, packet in ended.sent if to == "bank"] == []
    alone(job_of(), {"max_ids": 10_000}).passed()
    monkeypatch.setattr("vfl.terms.host.today", lambda: "2999-01-01")
    alone(guessing(), {"max_ids": 8300, "max_exposure": 1}).passed()


def test_the_defaults_grow_with_the_host():
    limits = Limits(load_job(job_of()).parties["host1"])
    assert [limits.max_ids(rows) for rows in (600, 2_000_000)] == [5_000_000, 20_000_000]
    assert [limits.max_lookups(trained) for trained in (600, 30_000)] == [10_000, 30_000]


def asking(job, count):
    return with_keys(job, bank={"predict": pd.concat([FRAME, strangers(count)])[:count]})


def test_a_batch_past_the_budget_gets_nothing(alone):
    model = alone(job_of()).passed().out
    ended = alone(asking(job_of(), 817), {"max_lookups": 10}, model=model).refused_by("max_lookups")
    assert ended.heard_by("bank", "tags") == []
    assert alone.entries("host1")[-1].asked == 817


def test_a_new_model_brings_no_new_budget(alone):
    """Two models come near `max_exposure` by chance, and that term must not get in the way."""
    jobs = [with_keys(job_of(protocol=each), host1={"max_exposure": 1}) for each in (STACK, PAIR)]
    first, second = (alone(job).passed().out for job in jobs)
    assert json.loads((first / "host1/model.json").read_text())["customers"] == 600
    alone(asking(jobs[0], 10_001), model=first).refused_by("max_lookups")
    alone(asking(jobs[0], 10_000), model=first).passed()
    alone(asking(jobs[1], 10), model=second).refused_by("max_lookups")
    (alone.state("host1") / "lookups" / "bank.json").unlink()
    assert "`max_lookups` is missing" in str(alone(asking(jobs[1], 10), model=second).ends["bank"])


def test_a_host_sums_one_vector_for_every_eight_customers(alone):
    """200 customers allow 25, and a run takes four. The other term must not get in the way."""
    noise = FRAME.assign(y=np.random.default_rng(5).integers(2, size=len(FRAME)))

    def job(rate, rows=slice(200)):
        params = QUICK | {"stages": 4, "learning_rate": rate, "min_child_weight": 1000}
        return job_of(noise[rows], validation_fraction=0) | {"params": params}

    for rate in range(1, 7):
        alone(job(rate / 10)).passed()
    ended = alone(job(0.7)).refused_by("max_exposure")
    assert "one encrypted vector for every 8" in str(ended.ends["bank"])
    assert len(ended.heard_by("host1", "vector")) == 2
    alone(job(0.1)).passed()
    alone(job(0.8, slice(200, 400))).passed()
    alone(job(0.9), {"max_exposure": 1}).passed()


def test_each_guest_has_its_own_counts(alone):
    alone(job_of(), screen=True).passed()
    other = job_of(relabelled())
    other["parties"] = {"insurer": other["parties"]["bank"], "host1": other["parties"]["host1"]}
    alone(other, {"max_ids": 600}, screen=True).passed()


def test_whoever_runs_all_parties_needs_no_terms(tmp_path):
    strict = {
        "min_overlap": 10**6,
        "max_ids": 0,
        "max_exposure": 0,
        "state": str(tmp_path / "state"),
    }
    assert run(with_keys(job_of(), host1=strict), tmp_path / "out").report["rows"]["train"] == 480
    assert not (tmp_path / "state").exists()


def test_a_host_can_list_the_customers_that_a_run_used(alone):
    frame = pd.concat([FRAME[:400], strangers(50)])
    ended = alone(job_of(frame)).passed()
    used, validated = (
        read_table(ended.out / each) for each in ("host1/ids.csv", "bank/scores.csv")
    )
    assert sorted(used.id) == FRAME.id[:400].tolist()
    assert set(used.id[used.use == "validation"]) == set(validated.id[validated.matched])
    scored = alone(asking(job_of(), 5), model=ended.out).passed()
    assert sorted(read_table(scored.out / "host1/ids.csv").id) == FRAME.id.tolist()


@pytest.mark.parametrize(
    ("party", "terms", "words"),
    [
        ("bank", {"max_ids": 5}, "only a host has `max_ids`"),
        ("host1", {"max_exposure": 70}, "max_exposure: it must be less than or equal to 1"),
        ("host1", {"max_exposure": True}, "max_exposure: it must be a number"),
        ("host1", {"min_overlap": -1}, "min_overlap: it must be greater than or equal to 0"),
    ],
)
def test_a_term_that_cannot_be_is_refused(party, terms, words):
    with pytest.raises(InputError, match=words):
        load_job(with_keys(job_of(), **{party: terms}))


def test_the_list_of_ids_keeps_text_and_each_earlier_try(tmp_path):
    ids = ["+4420", "=1+1", 'a,"b"', "a\x1fb"]
    for some in (ids, ids, ids[:1]):
        write_used_ids(tmp_path, {"train": rows_with(some), "validation": rows_with([])})
    assert sorted(each.name for each in tmp_path.iterdir()) == ["ids-2.csv", "ids.csv"]
    assert set(read_table(tmp_path / "ids.csv").id) == {"+4420", "'=1+1", 'a,"b"', "a|b"}


@pytest.mark.full
def test_a_host_on_dask_measures_its_total_there(alone):
    engine = {"engine": {"name": "dask", "workers": 1}}
    alone(job_of(), engine | {"max_exposure": 0.01}).refused_by("max_exposure")
