"""`validate_from`, `cv` and `join`."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.jobs import HIDDEN, PAIR, claims, customers, holdout, rounds, split_job, with_keys
from tests.markdown import blocks
from tests.marks import slow
from tests.running import ROOT, command, page_of, run
from vfl import InputError


def job_of(frame, protocol="vflwc", hosts=None, validation=None, params=None, **keys):
    keys = {"backend": "plain", "params": rounds(protocol, 3) | (params or {})} | keys
    return split_job(frame, protocol, hosts or [["x2", "x3"]], validation, **keys)


DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(300) * 7 % 300, "D")


@pytest.mark.parametrize(
    ("column", "value", "keys"),
    [
        (DAYS.strftime("%Y-%m-%d"), "2024-08-03", {}),
        (DAYS.strftime("%d/%m/%Y"), "2024-08-03", {}),
        (DAYS.strftime("%d/%m/%Y"), "03/08/2024", {}),
        (DAYS, date(2024, 8, 3), {}),
        (DAYS + pd.Timedelta(hours=13), "2024-08-03", {}),
        (DAYS.strftime("%Y%m%d").astype(int), 20240803, {}),
    ],
    ids=["iso", "day first", "day first, as the file", "typed", "with times", "numbers"],
)
def test_rows_at_or_past_a_value_validate(folder, column, value, keys):
    frame, is_late = customers(), DAYS >= "2024-08-03"
    split = {"validate_from": {"column": "day", "value": value}} | keys
    done = run(with_keys(job_of(frame.assign(day=column)), bank=split), folder())
    by_hand = run(job_of(frame[~is_late], validation=frame[is_late]), folder())
    assert done.scores_file.read_bytes() == by_hand.scores_file.read_bytes()
    assert "day" not in done.part("bank")["columns"]


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        (DAYS, "2030-01-01", "leaves no row to validate.*from '2024-01-01' to '2024-10-26'"),
        (DAYS, "2024-01-01", "leaves no row to train"),
        (DAYS, "summer", "is no date"),
        (np.arange(300), "2024-08-03", "is no number"),
        (DAYS.where(DAYS[3] != DAYS), "2024-08-03", "row 4, .* needs a value in every row"),
        (np.resize(["early", "late"], 300), "late", "neither dates nor numbers"),
    ],
    ids=range(6),
)
def test_a_split_that_cannot_be_made(folder, column, value, words):
    job = job_of(customers().assign(day=column))
    with pytest.raises(InputError, match=words):
        run(with_keys(job, bank={"validate_from": {"column": "day", "value": value}}), folder())


@pytest.mark.parametrize("protocol", ["vflwc", HIDDEN[1], *slow("hetero_lr", PAIR, "secureboost")])
def test_each_fold_equals_its_split_alone_after_one_alignment(folder, protocol):
    train, validation = holdout(customers(600))
    done = run(job_of(train, protocol, validation=validation, cv=3), folder())
    assert sum(packet.name == "tags" for _, _, packet in done.messages) == 1
    without = run(job_of(train, protocol, validation=validation), folder())
    assert done.scores_file.read_bytes() == without.scores_file.read_bytes()
    assert done.report["iterations"] == 3

    folds, cv = done.table("bank", "folds"), done.report["cv"]
    assert folds.id.tolist() == train.id.tolist()
    assert folds.fold.value_counts().tolist() == [160] * 3
    for number, figures in enumerate(cv["folds"], 1):
        is_held = (folds.fold == number).to_numpy()
        alone = run(job_of(train[~is_held], protocol, validation=train[is_held]), folder())
        assert alone.scores.score.tolist() == folds.score[is_held].tolist()
        own = alone.report["metrics"]["guest_only"]["auc"]
        assert figures == alone.validation | {
            "guest_only": own,
            "partners_gain": figures["auc"] - own,
        }
        assert figures["auc"] == pytest.approx(
            roc_auc_score(train.y[is_held], folds.score[is_held])
        )
    table = pd.DataFrame(cv["folds"])
    assert cv["mean"] == pytest.approx(table.mean().to_dict())
    assert cv["std"] == pytest.approx(table.std(ddof=0).to_dict())
    page_of(done.report, page := folder())
    assert f"{cv['mean']['auc']:.4f}" in (page / "report.html").read_text()


def test_the_folds_do_not_follow_the_labels(folder):
    frame = customers()
    first, second = (
        run(job_of(each, cv=3), folder()).table("bank", "folds").fold
        for each in (frame, frame.assign(y=frame.y.to_numpy()[::-1]))
    )
    assert first.equals(second)


@pytest.mark.full
def test_a_run_resumes_within_a_fold(folder):
    whole = run(job := job_of(customers(), "hetero_lr", cv=3), folder())
    expected = whole.report["cv"], whole.scores_file.read_bytes(), whole.report["exposure"]
    for pattern in (
        "model.json",
        "checkpoints/*.npz",
        "checkpoints/fold-3/*",
        "checkpoints/fold-2/3.npz",
    ):
        for path in whole.out.glob(f"*/{pattern}"):
            path.unlink()
    resumed = run(job, whole.out, resume=True)
    assert (
        resumed.report["cv"],
        resumed.scores_file.read_bytes(),
        resumed.report["exposure"],
    ) == expected
    assert sum(packet.name.endswith("/residuals") for _, _, packet in resumed.messages) == 1 + 3 + 3


@pytest.mark.full
def test_exposure_counts_what_all_folds_sent(folder):
    """One model's three mixes cannot give ten columns, but those of six models can."""
    frame, theirs = customers(4000, 12), [f"x{at}" for at in range(2, 12)]
    without, folded = (
        np.median(
            list(
                run(job_of(frame, hosts=[theirs], cv=cv), folder())
                .report["exposure"]["columns"]["host1"]["r2"]
                .values()
            )
        )
        for cv in (None, 5)
    )
    assert (without < 0.5, folded > without + 0.3) == (True, True)


def test_a_column_that_singles_out_rows_of_one_fold_is_kept_out_of_all_folds(folder):
    """The first gradients of two models differ by that of one fold's rows."""
    frame = customers(900)
    keys = {"cv": 3, "validation_fraction": 0}
    folds = run(job_of(frame, **keys), folder()).table("bank", "folds").fold
    place = folds.groupby(folds).cumcount()
    frame["rare"] = (place < np.where(folds == 1, 1, 20)).astype(int)

    def columns(**more):
        done = run(job_of(frame, hosts=[["x2", "x3", "rare"]], **keys, **more), folder())
        return [int(packet.payload) for _, _, packet in done.messages if packet.name == "columns"]

    assert columns() == [2, 2, 2, 3]
    assert columns(accept_label_leakage=True) == [3, 3, 3, 3]


@pytest.mark.parametrize(
    ("frame", "keys", "words"),
    [
        (customers(), {"cv": 20}, "A fold has 12 rows for the 2 columns.*a lower `cv`"),
        (customers(), {"cv": 2, "params": {"batch_size": 100}}, "each fold has other batches"),
        (
            customers().assign(y=np.arange(300) < 3),
            {"cv": 5},
            "only [0-3] training rows have the label 'true'",
        ),
        (customers(30), {"cv": 50}, "only 24 customers train"),
        (customers(), {"cv": 1}, "cv"),
    ],
    ids=range(5),
)
def test_folds_that_are_refused(folder, frame, keys, words):
    with pytest.raises(InputError, match=words):
        run(job_of(frame, **keys), folder())


def loans():
    """Each of 250 customers has about three, whose ids do not follow the customers'."""
    people, random = customers(250), np.random.default_rng(4)
    frame = people.iloc[random.integers(250, size=750)].rename(columns={"id": "customer"})
    frame = frame.assign(id=[f"l{at:04}" for at in range(750)], x0=random.normal(size=750).round(3))
    return people[20:], frame.assign(
        y=(frame.x0 + frame.x2 + random.logistic(size=750) > 0).astype(int)
    )


def joined(job, people):
    return with_keys(job, bank={"join": "customer"}, host1={"data": people[["id", "x2", "x3"]]})


@pytest.mark.full
@pytest.mark.parametrize(
    ("protocol", "params"),
    [
        ("vflwc", {}),
        ("hetero_lr", {"batch_size": 150}),
        (HIDDEN[0], {}),
        ("vf2boost", {"subsample": 0.7}),
    ],
)
def test_join_gives_the_model_of_rows_repeated_by_hand(folder, monkeypatch, protocol, params):
    # Rows that are repeated by hand pass for customers, so that limit would part the two.
    monkeypatch.setattr("vfl.trees.hidden.Hidden.min_node_customers", 1)
    people, frame = loans()
    train, validation = holdout(frame)
    job = job_of(train, protocol, None, validation, params, unmatched="guest_only")
    known = frame[frame.customer.isin(people.id)][["id", "x2", "x3"]]
    by_hand = with_keys(job, bank={"drop": "customer"}, host1={"data": known})
    runs = [(each, run(each, folder())) for each in (joined(job, people), by_hand)]
    assert len({done.scores_file.read_bytes() for _, done in runs}) == 1
    scored = [run(each, folder(), model=done.out, reasons=2) for each, done in runs]
    assert scored[0].scores.equals(scored[1].scores)
    assert set(scored[0].scores.matched) == {True, False}
    told = [
        np.frombuffer(p.payload, "<u4") for _, _, p in runs[0][1].messages if p.name == "customers"
    ]
    # Only a random draw of rows needs their order.
    assert [np.array_equal(each, np.sort(each)) for each in told] == [not params, True]
    assert "How many of the guest's rows" in " ".join(runs[0][1].report["learns"]["host1"])


def test_no_customer_is_on_both_sides_of_a_random_split(folder):
    people, frame = loans()
    done = run(joined(job_of(frame, cv=3), people), folder())
    customer, folds = frame.set_index("id").customer, done.table("bank", "folds")
    assert not set(customer[done.scores.id]) & set(customer[folds.id])
    assert folds.groupby(customer[folds.id].to_numpy()).fold.nunique().max() == 1
    assert roc_auc_score(frame.set_index("id").y[folds.id], folds.score) > 0.7


@pytest.mark.full
def test_the_guides_job_is_checked_screened_and_trained(tmp_path):
    frame = claims(3000)
    people = frame[["id", "x4", "x5"]][:1500].rename(columns={"id": "customer"})
    frame = frame.assign(customer=np.resize(people.customer, 3000), start=np.resize(DAYS, 3000))
    frame = frame.assign(start=frame.start + pd.Timedelta(days=300)).drop(columns=["x4", "x5"])
    names = {"id": "policy", "y": "claims", "exposure": "log_years"}
    frame.rename(columns=names).to_csv(tmp_path / "policies.csv", index=False)
    people.to_csv(tmp_path / "telco.csv", index=False)
    (tmp_path / "job.yaml").write_text(blocks(ROOT / "docs/models.md", "yaml")[0])
    command("check", "job.yaml", cwd=tmp_path)
    assert "x0" in command("screen", "job.yaml", cwd=tmp_path)
    command("train", "job.yaml", "--out", "model", cwd=tmp_path)
    page = (tmp_path / "model" / "report.html").read_text()
    for words in ("Cross-validation", "Poisson deviance", "logarithm of the expected", "log_years"):
        assert words in page
    part = json.loads((tmp_path / "model" / "insurer" / "model.json").read_text())
    assert list(part["columns"]) == ["x0", "x1", "x2", "x3"]


def test_many_loans_do_not_make_up_for_few_customers(folder):
    people, frame = loans()
    few = frame.assign(customer=np.resize(people.id[:15], len(frame)))
    with pytest.raises(InputError, match="has 12 customers for the 2 columns"):
        run(joined(job_of(few), people), folder())


def test_a_class_that_only_validates_is_named(folder):
    frame = customers().assign(day=np.arange(300))
    frame = frame.assign(y=frame.y.mask(frame.day > 290, 2))
    job = job_of(frame, params={"objective": "multiclass"})
    done = run(with_keys(job, bank={"validate_from": {"column": "day", "value": 250}}), folder())
    assert "No matched training row has the label '2'" in done.said("warning")
