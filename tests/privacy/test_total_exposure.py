"""What a host tells in several runs adds up, and it stops before that passes its limit."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.preprocessing import scale

from tests.jobs import HIDDEN, PAIR, STACK, customers, public_frame, split_job, with_keys
from tests.marks import long, slow
from tests.running import read_table
from vfl.data.rows import Rows
from vfl.exposure.evidence import median_of
from vfl.exposure.total import of_most_told

LIMIT, COLUMNS = 0.7, [f"x{at}" for at in range(2, 12)]
FRAME = customers(13 * 600, 12)
# The customers that come back. Each month has 600 new ones beside them.
REGULARS = FRAME[:600]


def month_of(number, protocol=PAIR, validation=REGULARS, columns=COLUMNS, **params):
    """The labels drift, as they do, so that each month's model is another."""
    frame, random = FRAME[600 * number :][:600], np.random.default_rng(number)
    margins = frame[COLUMNS] @ (0.6 + 0.4 * random.normal(size=10)) + frame.x0
    frame = frame.assign(y=1 * (margins + random.logistic(size=600) > 0))
    own = ["id", "x0", "x1", "y"]
    bank = {"data": frame[own], "predict": REGULARS[own]}
    if validation is not None:
        bank["validation"] = validation[own]
    job = split_job(FRAME[:1], protocol, [columns], params=params)
    return with_keys(job, bank=bank, host1={"data": FRAME[["id", *columns]]})


def attack(scores):
    """The median column's R², for a guest that knows 100 of the regulars."""
    told, truth = scale(np.array(scores, float).T), REGULARS[COLUMNS].to_numpy()
    ridge = RidgeCV(10.0 ** np.arange(-8, 3), alpha_per_target=True).fit(told[:100], truth[:100])
    return np.median(r2_score(truth[100:], ridge.predict(told[100:]), multioutput="raw_values"))


def scores_of_regulars(ended):
    """All that reached the guest, also in a run that was refused later."""
    linear = [np.frombuffer(each, "<i8") for each in ended.heard_by("bank", "final scores")]
    bits = [
        np.unpackbits(np.frombuffer(each, np.uint8)) for each in ended.heard_by("bank", "levels")
    ]
    levels = [each.reshape(1200, -1, 6) @ 2 ** np.arange(6)[::-1] for each in bits]
    return [each[-600:] for each in (*linear, *(own for each in levels for own in each.T))]


def monthly(alone, source, terms=(), protocol=PAIR, **params):
    """Gives the scores that the guest has of the regulars, and how the last run ended."""
    scores, earlier = [], None
    for number in range(1, 13):
        validation = REGULARS if source == "validation" else None
        job = month_of(number, protocol, validation, **params)
        ended = alone(job, terms, earlier=earlier)
        earlier = ended.out
        if source == "validation":
            scores += scores_of_regulars(ended)
        elif not ended.errors:
            ended = alone(job, terms, model=earlier, reasons=2)
            if not ended.errors:
                scores.append(read_table(ended.out / "bank/contributions.csv").iloc[:, -1])
        if ended.errors:
            break
    return scores, ended


@pytest.mark.parametrize(
    ("source", "params"),
    [
        ("validation", {"epochs": 5}),
        *slow(("validation", {}), ("predict", {"epochs": 5})),
        *long(("predict", {}), ("validation", {"protocol": STACK})),
    ],
    ids=str,
)
def test_monthly_retraining_stops_at_the_limit(alone, source, params):
    scores, ended = monthly(alone, source, **params)
    # Rounded scores of trees may stay under the limit for a year.
    if ended.errors or "protocol" not in params:
        ended.refused_by("max_exposure")
    own = max(entry.exposure.get("total", 0) for entry in alone.entries("host1") if entry.exposure)
    found = attack(scores)
    print(f"{source}, {params}: {len(scores)} scores, attack {found:.3f}, own figure {own:.3f}")
    assert found > 0.4
    assert found <= min(own, LIMIT) + 0.05
    assert own <= LIMIT
    assert not ended.errors or alone.entries("host1")[-1].exposure["refused"] > LIMIT


@pytest.mark.full
def test_a_host_that_consents_has_no_limit_and_sees_the_total(alone):
    scores, ended = monthly(alone, "validation", {"accept_column_leakage": True}, epochs=5)
    exposure = ended.passed().report("host1")["exposure"]["columns"]["host1"]
    assert np.median(list(exposure["r2"].values())) < 0.2
    assert exposure["total"]["limit"] is None
    assert attack(scores) > 0.95
    assert ended.total == pytest.approx(attack(scores), abs=0.05)
    assert "In total." in (ended.out / "host1/report.html").read_text()
    alone(month_of(1, epochs=4)).refused_by("max_exposure")


@pytest.mark.parametrize("protocol", [*slow(PAIR), STACK])
def test_twelve_months_of_new_customers_pass_though_a_few_come_back(alone, protocol):
    for number in range(1, 13):
        job = month_of(
            number, protocol, None, ["x2", "x3"], **{"n_estimators": 4} if protocol == STACK else {}
        )
        bank = job["parties"]["bank"]
        bank["data"] = pd.concat([bank["data"], bank["predict"][:10]])
        alone(job).passed()
    assert len(alone.entries("host1")) == 12


@pytest.mark.parametrize("protocol", [STACK, PAIR])
def test_two_scores_are_spared_and_a_repeat_adds_nothing(alone, protocol):
    def job(number):
        params = {"stages": 1, "n_estimators": 4} if protocol == STACK else {}
        own = month_of(1, protocol, columns=["x2"], **params)
        return with_keys(own, bank={"data": own["parties"]["bank"]["data"][number:]})

    first = alone(job(0)).passed()
    assert first.total > LIMIT
    alone(job(0), model=first.out).passed()
    alone(job(1)).passed()
    assert scores_of_regulars(alone(job(2)).refused_by("max_exposure")) == []
    alone(job(0)).passed()
    newer = FRAME[["id", "x2"]].assign(x2=FRAME.x2[::-1].to_numpy())
    alone(with_keys(job(0), host1={"predict": newer}), model=first.out).passed()


@pytest.mark.parametrize(
    ("protocol", "params", "message"),
    [
        (STACK, {}, "levels"),
        (PAIR, {}, "grid scores"),
        (PAIR, {"epochs": 3}, "final scores"),
        ("vflwc", {"epochs": 3, "batch_size": 300}, "scores"),
        (HIDDEN[0], {"n_estimators": 2, "guest_only_trees": 0}, "sides"),
    ],
)
def test_a_written_limit_binds_the_first_answer(alone, protocol, params, message):
    job = month_of(1, protocol, columns=["x2"], **params)
    ended = alone(job, {"max_exposure": 0.1, "accept_column_leakage": True})
    heard = ended.refused_by("max_exposure").heard_by("bank", message)
    # The first scores of fixed steps are all 0.
    assert not any(any(each) for each in heard)


def test_a_table_and_an_earlier_model_are_held_against_the_limit_too(alone, tmp_path):
    job = month_of(1, STACK, columns=["x2"], n_estimators=4)
    model = alone(job).passed().out
    alone.state("host1").rename(tmp_path / "old state")
    for asked, message in (({"model": model}, "scores"), ({"earlier": model}, "levels")):
        ended = alone(job, {"max_exposure": 0.3}, **asked).refused_by("max_exposure")
        assert ended.heard_by("bank", message) == []


def test_scores_on_a_fine_grid_each_count(alone, monkeypatch):
    monkeypatch.setattr("vfl.linear.hetero_lr_search._FIRST_GRID", 1 / 1024)
    ended = alone(month_of(1, columns=["x2", "x3"])).refused_by("max_exposure")
    assert len(ended.heard_by("bank", "grid scores")) == 2


def test_a_further_run_that_cannot_be_measured_is_refused(alone):
    for number in (1, 2):
        alone(month_of(number, validation=REGULARS[:150], epochs=2)).passed()
    ended = alone(month_of(3, validation=REGULARS[:150], epochs=2)).refused_by("max_exposure")
    assert "cannot be measured" in str(ended.ends["bank"])


def test_regulars_among_many_new_customers_are_found(alone, monkeypatch):
    """Only a sample of each run's customers is kept."""
    monkeypatch.setattr("vfl.terms.samples.COLUMN_ROWS", 350)
    for number in range(1, 7):
        job = month_of(number, validation=None, columns=COLUMNS[:3], epochs=2)
        bank = job["parties"]["bank"]
        bank["data"] = pd.concat([bank["data"], bank["predict"][:150]])
        if (ended := alone(job | {"validation_fraction": 0})).errors:
            break
    assert (ended.refused_by("max_exposure"), number) == (ended, 3)


def test_a_customer_is_the_same_in_each_period(alone):
    ids = {"id": ["id", "month"]}
    telco = pd.concat([FRAME[:1200][["id", "x2", "x3"]].assign(month=at) for at in (1, 2, 3)])
    for number in (1, 2, 3):
        job = month_of(number, validation=None, columns=["x2", "x3"], epochs=2)
        bank = job["parties"]["bank"]["data"].assign(id=REGULARS.id.to_numpy(), month=number)
        ended = alone(with_keys(job, bank={"data": bank, **ids}, host1={"data": telco, **ids}))
    ended.refused_by("max_exposure")


def test_a_customers_old_periods_add_up_though_new_ones_come(alone):
    """Each month has other values, and each run trains on all months so far."""
    ids, own = {"id": ["id", "month"]}, ["x2", "x3", "x4"]
    months = [
        FRAME[600 * at :][:600].assign(id=REGULARS.id.to_numpy(), month=at) for at in range(1, 6)
    ]
    for number in range(1, 6):
        frame = pd.concat(months[:number])
        frame["y"] = 1 * (frame[own[number % 3]] > 0)
        job = month_of(1, validation=None, epochs=2)
        bank, host = frame[["id", "month", "x0", "y"]], pd.concat(months)[["id", "month", *own]]
        ended = alone(with_keys(job, bank={"data": bank, **ids}, host1={"data": host, **ids}))
        if ended.errors:
            break
    assert (ended.refused_by("max_exposure"), number) == (ended, 3)


def test_scores_of_a_newer_file_do_not_wipe_out_those_of_the_older(alone):
    own = ["x2", "x3", "x4"]
    newer = FRAME[["id", *own]].assign(id=FRAME.id[::-1].to_numpy())
    for number in (1, 2):
        job = with_keys(month_of(number, columns=own, epochs=2), host1={"predict": newer})
        alone(job, model=alone(job).passed().out).passed()
    alone(month_of(3, columns=own, epochs=2)).refused_by("max_exposure")


def test_a_model_of_many_scores_predicts_for_a_small_file_of_new_customers(alone):
    job = month_of(1, STACK, None, objective="multiclass", n_estimators=4)
    bank = job["parties"]["bank"]
    bank["data"] = bank["data"].assign(y=np.digitize(FRAME.x2[600:1200], [-0.5, 0.5]))
    trained = alone(job).passed()
    assert len(trained.heard_by("bank", "levels")) == 3
    alone(with_keys(job, host1={"predict": REGULARS[:150]}), model=trained.out).passed()


def test_only_so_many_rough_scores_are_spared(alone, monkeypatch):
    monkeypatch.setattr("vfl.terms.exposure.SPARED_ROUGH_SCORES", 1)
    ended = alone(month_of(1, columns=["x2"])).refused_by("max_exposure")
    assert len(ended.heard_by("bank", "grid scores")) == 1


def figure_of(told, columns):
    rows = Rows.at_hand({f"x{at}": each for at, each in enumerate(columns.T)}, len(columns))
    rows.kinds.update(dict.fromkeys(rows._columns, "number"))
    return median_of(of_most_told(rows, told, np.ones(len(told))))


def test_linear_scores_add_up_though_no_two_customers_were_told_the_same_ones():
    random = np.random.default_rng(0)
    columns = random.normal(size=(2000, 10))
    told = columns @ random.normal(size=(10, 24))
    told[random.random(told.shape) < 0.5] = np.nan
    assert figure_of(told, columns) > 0.95


def test_idle_scores_do_not_hide_the_telling_ones():
    random = np.random.default_rng(0)
    columns = random.normal(size=(2000, 10))
    told = np.hstack([random.normal(size=(2000, 400)), columns @ random.normal(size=(10, 10))])
    assert figure_of(told, columns) > 0.9
    assert figure_of(told[:, :400], columns) < 0.1


def test_the_best_known_group_counts_and_not_those_told_most():
    random = np.random.default_rng(0)
    columns, told = random.normal(size=(1000, 4)), np.full((1000, 144), np.nan)
    for group in range(7):
        told[100 * group :, 20 * group :][:100, :20] = random.normal(size=(100, 20))
    told[700:, 140:] = np.tanh(columns[700:])
    assert figure_of(told, columns) > 0.8


@pytest.mark.long
def test_twenty_tunings_on_public_data_fit_under_the_default(alone, data_dir):
    train, validation, hosts = public_frame(data_dir, "default_credit")
    for depth, rate in product([2, 3, 4, 5], [0.1, 0.2, 0.3, 0.4, 0.5]):
        params = {"max_depth": depth, "learning_rate": rate}
        ended = alone(split_job(train, STACK, hosts, validation, params=params)).passed()
    print(f"After twenty runs, the host's own figure is {ended.total:.2f}.")
    assert ended.total > alone.entries("host1")[0].exposure["total"] + 0.1
