import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

from tests.jobs import customers, features, holdout, public_frame, split_job
from tests.running import run
from vfl import InputError
from vfl_datasets import named

PARAMS = {"n_estimators": 30, "max_depth": 4, "learning_rate": 0.3, "max_bin": 32}


def both(tmp_path, train, validation, hosts=1, objective="binary", backend="elgamal", **changes):
    """Our validation metric and XGBoost's, each with higher meaning better."""
    params = PARAMS | changes
    job = split_job(
        train,
        "secureboost",
        hosts,
        validation,
        backend=backend,
        params=params | {"objective": objective, "guest_only_trees": 0},
    )
    ours = run(job, tmp_path).validation
    kind = xgboost.XGBRegressor if objective == "regression" else xgboost.XGBClassifier
    model = kind(tree_method="hist", n_jobs=1, enable_categorical=True, **params)
    model.fit(features(train), train.y, sample_weight=train.get("w"))
    x, y = features(validation), validation.y
    if objective == "regression":
        theirs = {"rmse": np.sqrt(np.mean((model.predict(x) - y) ** 2))}
    else:
        theirs = {"accuracy": np.mean(model.predict(x) == y)}
    if objective == "binary":
        theirs["auc"] = roc_auc_score(y, model.predict_proba(x)[:, 1])
    print("ours", ours, "XGBoost", theirs)
    return ours, theirs


@pytest.mark.full
def test_default_credit(tmp_path, data_dir):
    ours, theirs = both(tmp_path, *public_frame(data_dir, "default_credit"))
    assert ours["auc"] >= theirs["auc"] - 0.005


@pytest.mark.long
def test_vehicle(tmp_path, data_dir):
    ours, theirs = both(
        tmp_path, *public_frame(data_dir, "vehicle_scale"), objective="multiclass", backend="plain"
    )
    assert ours["accuracy"] >= theirs["accuracy"] - 0.03


@pytest.mark.full
def test_motor_with_two_hosts(tmp_path, data_dir):
    ours, theirs = both(
        tmp_path,
        *public_frame(data_dir, "motor", ("host_1", "host_2"), "idx", "motor_speed"),
        objective="regression",
    )
    assert ours["rmse"] <= theirs["rmse"] * 1.2


@pytest.mark.long
@pytest.mark.usefixtures("data_dir")
def test_mnist(tmp_path):
    """On plain integers, which give the scores of every backend in a fraction of the time."""
    images, labels = named.mnist()
    frame = pd.DataFrame(images).add_prefix("x").assign(id=np.arange(70_000), y=labels)
    ours, theirs = both(tmp_path, frame[:60_000], frame[60_000:], backend="plain", max_depth=6)
    assert ours["accuracy"] >= theirs["accuracy"] - 0.005


@pytest.mark.long
def test_adult_from_its_own_text(tmp_path, data_dir):
    """Split by columns and given ids, with the spaces, question marks and lack of a header kept."""
    for part in ("train", "test"):
        rows = [
            line.split(",")
            for line in (data_dir / "uci" / f"adult-{part}.csv").read_text().splitlines()
            if line
        ]
        for party, columns in (("bank", [*range(7), 14]), ("host", range(7, 14))):
            lines = (
                ",".join([f"{part}{at}", *(row[column] for column in columns)])
                for at, row in enumerate(rows)
            )
            (tmp_path / f"{party}-{part}.csv").write_text("\n".join(lines) + "\n")
    parties = {
        name: {
            "role": role,
            "header": False,
            "id": 1,
            "data": tmp_path / f"{name}-train.csv",
            "validation": tmp_path / f"{name}-test.csv",
        }
        for name, role in (("bank", "guest"), ("host", "host"))
    }
    parties["bank"] |= {"label": 9, "positive_label": ">50K"}
    job = {"protocol": "secureboost", "backend": "plain", "parties": parties}
    job["params"] = {"partitions": "shown"}
    with pytest.raises(InputError, match=r"row 1.*'<=50K\.' is not one of '<=50K', '>50K'"):
        run(job, tmp_path / "refused")
    test_file = parties["bank"]["validation"]
    test_file.write_text(test_file.read_text().replace("K.", "K"))
    ours = run(job, tmp_path / "out").validation["auc"]

    pooled = pd.concat(
        pd.read_csv(
            data_dir / "uci" / f"adult-{part}.csv",
            header=None,
            skipinitialspace=True,
            na_values="?",
        )
        for part in ("train", "test")
    )
    y = pooled.pop(14).str.startswith(">")
    x = pooled.astype(dict.fromkeys(pooled.select_dtypes(exclude="number"), "category"))
    model = xgboost.XGBClassifier(n_jobs=1, enable_categorical=True, **PARAMS).fit(
        x[:32_561], y[:32_561]
    )
    theirs = roc_auc_score(y[32_561:], model.predict_proba(x[32_561:])[:, 1])
    print("ours", ours, "XGBoost", theirs)
    assert ours >= theirs - 0.005


@pytest.mark.full
@pytest.mark.parametrize(
    "changes",
    [
        {"subsample": 0.6},
        {"colsample_bytree": 0.5},
        {"gamma": 5, "min_child_weight": 20, "reg_lambda": 0},
    ],
)
def test_sampling_and_regularisation(tmp_path, changes):
    frame = customers(5000, 6)
    ours, theirs = both(tmp_path, *holdout(frame.assign(w=1 + frame.y)), backend="plain", **changes)
    assert ours["auc"] >= theirs["auc"] - 0.01


@pytest.mark.parametrize("protocol", ["secureboost", "vf2boost"])
@pytest.mark.parametrize("gaps", [0, 0.15])
def test_the_trees_are_xgboosts_split_for_split(tmp_path, protocol, gaps):
    frame, random = customers(800, 6), np.random.default_rng(3)
    names = list(features(frame))
    frame[names] = (frame[names] * 2).round().clip(-4, 4).mask(random.random((800, 6)) < gaps)
    params = {"max_depth": 3, "min_child_weight": 3, "gamma": 0.2, "reg_lambda": 2}
    job = split_job(
        frame,
        protocol,
        2,
        validation_fraction=0,
        params=params | {"n_estimators": 8, "guest_only_trees": 0},
    )
    result = run(job, tmp_path)
    model = result.part("bank")["model"]

    def rounded_gradients(margins, _):
        p = 1 / (1 + np.exp(-margins.astype(float)))
        return np.rint((p - frame.y.to_numpy()) * 65536) / 65536, np.rint(
            p * (1 - p) * 65536
        ) / 65536

    matrix = xgboost.DMatrix(frame[names], base_margin=np.full(800, model["base_margins"][0]))
    booster = xgboost.train(
        params | {"tree_method": "hist", "nthread": 1}, matrix, 8, obj=rounded_gradients
    )

    def compare(ours, theirs, rows):
        """Thresholds between which no row lies are tied, so splits are compared by their rows."""
        assert ours["cover"] == pytest.approx(theirs["cover"], rel=1e-5)
        if "leaf" in theirs:
            assert ours["leaf"] == pytest.approx(theirs["leaf"], abs=1e-5)
            return 0
        rule = ours.get("rule") or result.part(ours["party"])["model"]["splits"][ours["split"]]
        assert (rule["column"], ours["gain"]) == (
            theirs["split"],
            pytest.approx(theirs["gain"], rel=1e-3),
        )
        column = rows[rule["column"]]
        left = (column < (np.inf if rule["threshold"] is None else rule["threshold"])) | (
            column.isna() & rule["missing_left"]
        )
        yes = (column < theirs["split_condition"]) | (
            column.isna() & (theirs["missing"] == theirs["yes"])
        )
        assert left.equals(yes) or left.equals(~yes)
        first, second = theirs["children"][:: 1 if left.equals(yes) else -1]
        return (
            1
            + compare(ours["left"], first, rows[left])
            + compare(ours["right"], second, rows[~left])
        )

    dumps = map(json.loads, booster.get_dump(with_stats=True, dump_format="json"))
    assert sum(compare(*pair, frame) for pair in zip(model["trees"], dumps, strict=True)) > 40
