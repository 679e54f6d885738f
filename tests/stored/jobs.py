"""The jobs and the data behind tests/samples. The data comes from plain arithmetic.

A sample is tied to its job and its data, so add to these, and never change them.
"""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from tests.jobs import HIDDEN, STACK, rounds, split_job, with_keys, write_job
from tests.running import read_table

SAMPLES = Path(__file__).parents[1] / "samples"
# What the releases 0.1.0, 0.2.0 and 0.3.0 wrote.
FORMAT1, FORMAT2, FORMAT3 = (SAMPLES / f"format{number}" for number in (1, 2, 3))
# The last rows of each table validate.
AT, HELD = np.arange(150), 20


def name_of(path):
    return "-".join(path.relative_to(SAMPLES).parts)


def require_alike(found, stored, within=1e-12):
    """Of two CSV files. By default numbers differ only as the last bits of two CPUs do."""
    pd.testing.assert_frame_equal(read_table(found), read_table(stored), rtol=1e-12, atol=within)


def sample_job(name):
    protocol = HIDDEN[1] if name == "hidden" else name
    at = np.arange(100)
    frame = pd.DataFrame(
        {
            "id": at,
            "a": at % 7,
            "b": np.where(at % 9, at * 37 % 23, np.nan),
            "c": np.array(list("uvw"))[at % 3],
        }
    )
    frame["y"] = ((frame.a > 4) | (frame.b > 17) | ((frame.c == "u") & (at % 2 == 0))).astype(int)
    return split_job(frame[:80], protocol, [["b", "c"]], frame[80:], params=rounds(protocol, 3))


def folded_job(objective):
    job = sample_job("vflwc") | {"cv": 2, "accept_label_leakage": True}
    job["params"] |= {"objective": objective, "l1": 1}
    bank = job["parties"]["bank"]
    for key in ("data", "validation", "predict"):
        bank[key] = bank[key].assign(y=bank[key].y + bank[key].id % 2, log=bank[key].id / 100)
    bank |= {"offset": "log"} if objective == "poisson" else {}
    return job


def served_job():
    job = sample_job("secureboost") | {"unmatched": "guest_only"}
    job["parties"]["host1"]["data"] = job["parties"]["host1"]["data"].query("id % 10 > 0")
    return job


def mixed_job(protocol, **params):
    """Has heavy rows, and at each party a category and a column of one value and gaps."""
    frame = pd.DataFrame({"id": AT, "a": AT % 7, "b": AT * 37 % 23, "w": np.where(AT < 2, 60, 1)})
    frame["c"], frame["d"] = np.array(list("uvw"))[AT % 3], np.array(list("pq"))[AT // 4 % 2]
    frame["e"], frame["f"] = np.where(AT % 4, 1, np.nan), np.where(AT % 5, np.nan, 1)
    frame["y"] = ((frame.a > 4) | (frame.b > 17) | ((frame.c == "u") & (AT % 4 == 0))).astype(int)
    params = rounds(protocol, 6) | params
    return split_job(frame[:-HELD], protocol, [["b", "c", "e"]], frame[-HELD:], params=params)


def loans(objective="binary", at=AT):
    """The label depends on every column, and on noise."""
    a, b, c, d, e = at % 7, at * 37 % 23, at % 3, at // 4 % 2, at * 29 % 31
    margin = 4 * a + b - 7 * c + 6 * d - e + at * at * 17 % 37 - 22
    labels = {
        "binary": 1 * (margin > 0),
        "multiclass": np.array(["high", "low", "middle"])[np.digitize(margin, [-8, 8])],
        "regression": 100 + 2.5 * margin,
        "poisson": np.maximum(margin + 12, 0) // 9,
    }
    columns = {
        "id": at,
        "a": a,
        "b": np.where(at % 9, b, np.nan),
        "c": np.array(list("uvw"))[c],
        "d": np.array(list("pq"))[d],
        "e": e / 4,
        "y": labels[objective],
    }
    return pd.DataFrame(columns)


def job_of(protocol, frame=None, hosts=(("b", "c", "e"),), bank=(), host=(), keys=(), **params):
    """`bank` and `host` have more keys of those parties, and `keys` more of the job."""
    frame = loans(params.get("objective", "binary")) if frame is None else frame
    is_boosted = "n_estimators" in rounds(protocol, 0)
    params = rounds(protocol, 6) | ({"max_depth": 2} if is_boosted else {}) | params
    keys = {"backend": "plain", "params": params, **dict(keys)}
    job = split_job(frame[:-HELD], protocol, hosts, frame[-HELD:], **keys)
    return with_keys(job, bank=dict(bank), host1=dict(host))


def lacking_rows(job):
    """Each host lacks another tenth of the ids, and has the rest in order."""
    hosts = list(job["parties"].items())[1:]
    kept = {
        name: {"data": party["data"][party["data"].id % 10 != at].sort_values("id")}
        for at, (name, party) in enumerate(hosts)
    }
    return with_keys(job, **kept)


def with_offset():
    return loans("poisson").assign(log=AT % 5 / 8 - 0.5)


def with_signs():
    """Amounts that both releases read as numbers."""
    frame = loans()
    return frame.assign(
        a=[f"${1200 + 350 * each:,}" for each in frame.a],
        rate=[f"{at * 13 % 40}%" for at in AT],
        e=[f"{each:.2f}%" for each in frame.e + 0.07],
        debt=[f"€{at * 37 % 23 * 410.5:,.2f}" for at in AT],
    )


def with_dates_and_amounts():
    """Release 0.1.0 read the dates, and amounts with a unit or a currency's code, as categories."""
    opened, fee, day, load = AT // 4 % 4, AT // 5 % 3, AT % 3, AT * 7 % 11 % 4
    # The middle values matter, so categories and numbers give different models.
    margin = 3 * (opened == 1) + 3 * (fee == 1) + 4 * (day == 1) + 3 * (load == 2)
    return (
        with_signs()
        .drop(columns="d")
        .assign(
            opened=[f"2024-{1 + 3 * each:02}-15" for each in opened],
            fee=[f"USD {100 + 250 * each}" for each in fee],
            c=[f"{13 + each}/03/2023" for each in day],
            b=[f"{1.5 + each} kg" for each in load],
            y=1 * (margin + AT % 7 // 2 + AT * AT * 17 % 37 // 6 > 7),
        )
    )


def with_typed_columns():
    """Dates and decimals as Parquet holds them."""
    frame = loans()
    return frame.assign(
        a=[Decimal(107 * int(each) + 13) / 100 for each in frame.a],
        d=pd.Timestamp("2024-01-15") + pd.to_timedelta(AT // 4 % 2 * 180, "D"),
        c=(pd.Timestamp("2023-03-13") + pd.to_timedelta(AT % 3, "D")).date,
        e=[Decimal(int(at) * 29 % 31 * 7 + 1) / 100 for at in AT],
        y=np.where(AT % 6 == 1, 1, frame.y),
    )


def with_words():
    """Release 0.1.0 took "no default" as positive, since it sorts later."""
    frame = loans()
    return frame.assign(y=np.array(["no default", "default"])[frame.y])


TWO_HOSTS, WITH_DEBT = (("b", "c"), ("e",)), (("b", "c", "e", "debt"),)
PAIR, LEAKY = {"coordinator": False}, {"accept_label_leakage": True}
ELGAMAL, PLAIN = {"backend": "elgamal"}, {"backend": "plain"}
ALONE, POINT = {"unmatched": "guest_only"}, {"decimal": "."}
CARD = {
    "keys": {"scorecard": True},
    "bank": {"monotone": {"a": 1}},
    "host": {"monotone": {"b": 1, "e": -1}, "disclose": {"b": "usage"}},
    "max_depth": 1,
}
OFFSET = {"frame": with_offset(), "bank": {"offset": "log"}, "objective": "poisson"}
STOPPING = {"n_estimators": 20, "learning_rate": 1.5, "early_stopping_rounds": 4}
BATCHES = {"batch_size": 50, "keys": LEAKY | {"seed": 7}}
# Enough rows for a run to measure its exposure.
MANY = loans(at=np.arange(300))

# Runs of three rounds, with their models and the checkpoints of the second round.
FINISHED = {FORMAT1 / name: sample_job(name) for name in ("hetero_lr", "secureboost")}
FINISHED |= {
    FORMAT2 / name: sample_job(name) for name in ("secureboost", "vf2boost", "hidden", "hetero_lr")
}
FINISHED |= {FORMAT2 / name: folded_job(name) for name in ("multiclass", "poisson")}
# In format2/models, each with the scores, reasons and contributions that it predicted.
MODELS = {
    "vflwc": job_of("vflwc"),
    "vflwc-hosts": lacking_rows(job_of("vflwc", hosts=TWO_HOSTS, host={"disclose": True})),
    "vflwc-regression": job_of("vflwc", objective="regression", l1=40),
    "vflwc-guest-only": lacking_rows(job_of("vflwc", keys=ALONE | {"scorecard": True})),
    "vflwc-dates": job_of("vflwc", with_dates_and_amounts(), WITH_DEBT),
    "vflwc-from": job_of("vflwc", epochs=2),
    "hetero_lr-pair": job_of("hetero_lr", keys=PAIR),
    "hetero_lr-hosts": job_of("hetero_lr", hosts=TWO_HOSTS),
    "hetero_lr-regression": job_of("hetero_lr", objective="regression"),
    "shown-hosts": lacking_rows(job_of("secureboost", hosts=TWO_HOSTS, n_estimators=3)),
    "shown-multiclass": job_of("secureboost", objective="multiclass", n_estimators=2),
    "shown-regression": job_of("vf2boost", objective="regression", n_estimators=3),
    "shown-poisson": job_of("secureboost", **OFFSET, n_estimators=3),
    "shown-scorecard": job_of("secureboost", **CARD),
    "shown-dates": job_of("secureboost", with_dates_and_amounts(), WITH_DEBT, n_estimators=3),
    "shown-from": lacking_rows(job_of("vf2boost", hosts=TWO_HOSTS, n_estimators=2)),
    "hidden-hosts": lacking_rows(
        job_of("secureboost", hosts=TWO_HOSTS, keys=ALONE, partitions="hidden", n_estimators=3)
    ),
    "hidden-multiclass": job_of(
        "vf2boost", objective="multiclass", partitions="hidden", n_estimators=2
    ),
    "hidden-poisson": job_of("secureboost", **OFFSET, partitions="hidden", n_estimators=3),
    "hidden-scorecard": job_of("secureboost", **CARD, partitions="hidden"),
    "hidden-from": lacking_rows(
        job_of("secureboost", hosts=TWO_HOSTS, keys=ALONE, partitions="hidden", n_estimators=2)
    ),
}
# The model that a job of this name goes on from.
EARLIER = {"vflwc-from": "vflwc", "shown-from": "shown-hosts", "hidden-from": "hidden-hosts"}
# The models whose services' folders are in format2/serving.
SERVED = ("vflwc-hosts", "shown-scorecard", "hidden-hosts")

# In format2/unfinished. Release 0.1.0 began those that are "continued".
UNFINISHED2 = {
    "default-partitions": job_of("secureboost", keys=ELGAMAL),
    "shown": job_of("secureboost", partitions="shown", subsample=0.8, colsample_bytree=0.7),
    "shown-stopping": job_of("secureboost", **STOPPING),
    "shown-multiclass": job_of("secureboost", objective="multiclass", n_estimators=4),
    "shown-scorecard": job_of("secureboost", **CARD),
    "shown-from": lacking_rows(job_of("secureboost", hosts=TWO_HOSTS, n_estimators=4)),
    "shown-folds": job_of("secureboost", keys={"cv": 2}, n_estimators=3),
    "hidden": job_of("secureboost", partitions="hidden", goss=True),
    "hidden-stopping": job_of("secureboost", partitions="hidden", **STOPPING),
    "hidden-multiclass": job_of(
        "secureboost", partitions="hidden", objective="multiclass", n_estimators=4
    ),
    "hidden-from": lacking_rows(
        job_of("secureboost", hosts=TWO_HOSTS, partitions="hidden", n_estimators=4)
    ),
    "vf2boost": job_of("vf2boost", **OFFSET),
    "vf2boost-hidden": job_of("vf2boost", partitions="hidden", objective="regression"),
    "vflwc": job_of("vflwc", hosts=TWO_HOSTS, keys=ELGAMAL),
    "vflwc-sgd": job_of("vflwc", optimizer="sgd"),
    "vflwc-adam": job_of("vflwc", optimizer="adam", **BATCHES),
    "vflwc-l1": job_of("vflwc", l1=3, keys={"backend": {"name": "paillier", "key_bits": 512}}),
    "vflwc-regression-l1": job_of("vflwc", objective="regression", l1=40),
    "vflwc-multiclass": job_of("vflwc", objective="multiclass"),
    "vflwc-poisson": job_of("vflwc", **OFFSET),
    "vflwc-tol": job_of("vflwc", epochs=30, tol=0.002),
    "vflwc-folds": job_of("vflwc", keys=LEAKY | {"cv": 2}, epochs=4),
    "vflwc-from": job_of("vflwc", l2=5),
    "hetero_lr": job_of("hetero_lr", hosts=TWO_HOSTS),
    "hetero_lr-adam": job_of("hetero_lr", optimizer="adam", **BATCHES),
    "hetero_lr-regression-l1": job_of("hetero_lr", objective="regression", l1=40),
    "hetero_lr-pair": job_of("hetero_lr", keys=PAIR),
    "hetero_lr-pair-regression": job_of(
        "hetero_lr", keys=PAIR, objective="regression", optimizer="sgd"
    ),
    "shown-exposure": job_of("secureboost", MANY, n_estimators=3),
    "hidden-exposure": job_of("secureboost", MANY, n_estimators=3, partitions="hidden"),
    "vflwc-exposure": job_of("vflwc", MANY, epochs=3),
    "hetero_lr-exposure": job_of("hetero_lr", MANY, keys=PAIR, epochs=3),
    "continued-secureboost": mixed_job("secureboost", max_depth=2) | PLAIN,
    "continued-vflwc": mixed_job("vflwc") | PLAIN,
    "continued-hetero_lr": mixed_job("hetero_lr") | PLAIN,
}
# In format1/unfinished.
UNFINISHED1 = {
    "hetero_lr": mixed_job("hetero_lr"),
    "vflwc": mixed_job("vflwc"),
    "vflwc-adam": mixed_job("vflwc", optimizer="adam") | PLAIN,
    "secureboost": mixed_job("secureboost", max_depth=2) | PLAIN,
    "secureboost-multiclass": job_of("secureboost", objective="multiclass", n_estimators=4),
    "vf2boost-stopping": job_of("vf2boost", **STOPPING),
    "secureboost-exposure": job_of("secureboost", MANY, n_estimators=4),
    "secureboost-signs": job_of("secureboost", with_signs(), WITH_DEBT, POINT),
    "secureboost-dates": job_of("secureboost", with_dates_and_amounts(), WITH_DEBT, POINT),
    "vflwc-dates": job_of(
        "vflwc", with_dates_and_amounts(), WITH_DEBT, POINT, keys=LEAKY, epochs=12
    ),
    "secureboost-typed": job_of("secureboost", with_typed_columns()),
    "secureboost-label": job_of("secureboost", with_words()),
    "vflwc-label": job_of("vflwc", with_words(), epochs=12),
}


def crossed_loans():
    """They are enough for a multiplier of StackBoost, and have an interaction for that to find."""
    frame = loans("regression", np.arange(2200))
    return frame.assign(y=frame.y + 20 * (frame.a - 3) * (frame.e - 4))


# StackBoost gives a host no tree on fewer rows.
ENOUGH = loans(at=np.arange(600))
CLASSES = {"frame": loans("multiclass", np.arange(600)), "objective": "multiclass"}
# In format3/models, as `MODELS` are in format2.
MODELS3 = {
    "stack-scorecard": job_of(STACK, ENOUGH, **CARD, stages=2),
    "stack-hosts": lacking_rows(job_of(STACK, ENOUGH, TWO_HOSTS, keys=ALONE, n_estimators=3)),
    "stack-multiclass": job_of(STACK, **CLASSES, n_estimators=2),
    "shown": job_of("secureboost", n_estimators=3, scale_pos_weight=2),
    "hidden": job_of("vf2boost", **OFFSET, partitions="hidden", n_estimators=3),
    "vflwc": job_of("vflwc", with_dates_and_amounts(), WITH_DEBT, host={"disclose": True}),
    "vflwc-multiclass": job_of("vflwc", objective="multiclass"),
    "hetero_lr-hosts": job_of("hetero_lr", hosts=TWO_HOSTS),
    "hetero_lr-pair": job_of("hetero_lr", keys=PAIR),
}
# In format3/unfinished.
UNFINISHED3 = {
    "stack": job_of(STACK, ENOUGH, keys=ELGAMAL, stages=4, early_stopping_rounds=4),
    "stack-multiplier": job_of(STACK, crossed_loans(), objective="regression", stages=4),
    "stack-multiclass": job_of(STACK, **CLASSES, n_estimators=4, stages=4),
    "stack-scorecard": job_of(STACK, ENOUGH, **CARD, stages=4),
    "stack-from": lacking_rows(job_of(STACK, ENOUGH, TWO_HOSTS, keys=ALONE, stages=4)),
    "shown": job_of("secureboost", MANY, subsample=0.8, scale_pos_weight=2),
    "hidden-stopping": job_of("vf2boost", MANY, partitions="hidden", **STOPPING),
    "vflwc": job_of("vflwc", MANY, TWO_HOSTS),
    "vflwc-adam": job_of("vflwc", optimizer="adam", **BATCHES),
    "hetero_lr": job_of("hetero_lr", hosts=TWO_HOSTS),
    "hetero_lr-pair": job_of("hetero_lr", MANY, keys=PAIR),
}


def as_given(name, job, folder):
    """The job as a sample's run had it: text comes from CSV files, and the rest from frames."""
    return write_job(job, folder) if name.endswith(("-signs", "-dates", "-label")) else job


def earlier_of(name):
    if name == "stack-from":
        return FORMAT3 / "models" / "stack-hosts"
    return FORMAT2 / "models" / EARLIER[name] if name in EARLIER else None


def figures_of(report):
    """What a report says of all rounds, those before a resumption too."""
    exposure = report["exposure"]
    figures = {"iterations": report["iterations"]}
    for name, losses in report["history"].items():
        figures |= {f"{name} loss {at}": loss for at, loss in enumerate(losses)}
    for party, share in (report.get("importance_by_party") or {}).items():
        figures[f"importance of {party}"] = share
    for host, found in exposure["columns"].items():
        figures |= {f"exposure of {name}": r2 for name, r2 in found["r2"].items()}
        labels = exposure["labels"][host]
        figures[f"exposure to {host}"] = labels["auc" if "auc" in labels else "rank_correlation"]
    return figures


def estimators_data(objective):
    """The columns of numbers, and the labels."""
    frame = loans(objective)
    return frame[["a", "b", "e"]], frame.y


# Their pickles are in format2/estimators: the class, the objective of the data, and the arguments.
ESTIMATORS2 = {
    "logistic": ("VerticalLogisticRegression", "binary", {"epochs": 3}),
    "softmax": ("VerticalLogisticRegression", "multiclass", {"epochs": 3, "protocol": "vflwc"}),
    "linear": ("VerticalLinearRegression", "regression", {"epochs": 3, "coordinator": False}),
    "poisson": ("VerticalPoissonRegressor", "poisson", {"epochs": 3, "hosts": [["b"], ["e"]]}),
    "classifier": ("VerticalBoostingClassifier", "multiclass", {"n_estimators": 2, "max_depth": 2}),
    "regressor": (
        "VerticalBoostingRegressor",
        "regression",
        {"n_estimators": 3, "max_depth": 2, "partitions": "hidden"},
    ),
}
ESTIMATORS1 = {
    "logistic": ESTIMATORS2["logistic"],
    "classifier": ESTIMATORS2["classifier"],
    "regressor": ("VerticalBoostingRegressor", "regression", {"n_estimators": 3, "max_depth": 2}),
}
ESTIMATORS3 = {
    "logistic": ESTIMATORS2["logistic"],
    "linear": ESTIMATORS2["linear"],
    "poisson": ESTIMATORS2["poisson"],
    "stack-classifier": (
        "VerticalBoostingClassifier",
        "binary",
        {"protocol": STACK, "n_estimators": 3, "max_depth": 2, "stages": 2, "scale_pos_weight": 2},
    ),
    "stack-regressor": (
        "VerticalBoostingRegressor",
        "regression",
        {"protocol": STACK, "n_estimators": 3, "max_depth": 2, "accept_changes": True},
    ),
    "hidden-classifier": (
        "VerticalBoostingClassifier",
        "multiclass",
        {"protocol": "secureboost", "partitions": "hidden", "n_estimators": 2, "max_depth": 2},
    ),
}


def answers_of(estimator, x):
    """All that a fitted estimator says, in JSON's types."""
    methods = ("predict", "predict_proba", "decision_function")
    attributes = ("classes_", "coef_", "intercept_", "feature_importances_", "n_iter_")
    found = {name: getattr(estimator, name)(x) for name in methods if hasattr(estimator, name)}
    found |= {name: getattr(estimator, name) for name in attributes if hasattr(estimator, name)}
    return {name: np.asarray(value).tolist() for name, value in found.items()}
