"""Small jobs whose results are pinned. Their data is made by integer arithmetic alone."""

from collections import Counter

import numpy as np
import pandas as pd

from tests.jobs import LOGISTIC, TREES, split_job

ROWS, HELD = 240, 20
TRAITS = ("gaps", "categories", "weights")
LINEAR_CASES = {
    "newton": {"params": {"epochs": 5}},
    "three hosts with gaps": {"hosts": 3, "gaps": True, "params": {"epochs": 4, "l2": 10}},
    "sgd in batches": {"seed": 7, "params": {"optimizer": "sgd", "epochs": 2, "batch_size": 100}},
    "adam": {"params": {"optimizer": "adam", "epochs": 3, "learning_rate": 0.2}},
    "tol on a drawn split": {"drawn": True, "seed": 3, "params": {"tol": 0.01}},
    "weights": {"weights": True, "params": {"epochs": 4}},
    "categories": {"categories": True, "params": {"epochs": 4}},
}
SMALL = {"n_estimators": 3, "max_depth": 3, "max_bin": 8}
TREE_CASES = {
    "defaults": {"params": {"n_estimators": 3}},
    "two hosts with gaps, categories and weights": {
        "hosts": 2,
        "gaps": True,
        "categories": True,
        "weights": True,
        "params": SMALL | {"reg_lambda": 3, "gamma": 0.2, "min_child_weight": 2},
    },
    "samples of rows and columns": {
        "drawn": True,
        "seed": 5,
        "params": SMALL | {"subsample": 0.7, "colsample_bytree": 0.7},
    },
    "goss": {"accept_label_leakage": True, "params": SMALL | {"goss": {"other_rate": 0.3}}},
    "early stopping": {
        "params": SMALL | {"n_estimators": 20, "learning_rate": 1.5, "early_stopping_rounds": 1}
    },
    "multiclass": {"params": SMALL | {"objective": "multiclass", "n_estimators": 2}},
    "regression": {"params": SMALL | {"objective": "regression", "guest_only_trees": 0}},
}
CASES = {
    f"{protocol}, {name}": {"protocol": protocol, **case}
    for protocols, cases in ((LOGISTIC, LINEAR_CASES), (TREES, TREE_CASES))
    for protocol in protocols
    for name, case in cases.items()
}
# The release let rare categories escape `l2`, and took too small steps on weighted rows.
CORRECTED = [f"{protocol}, {name}" for protocol in LOGISTIC for name in ("weights", "categories")]
PREDICTED = [name for name in CASES if "hosts" in name or "multiclass" in name]


def _scattered(column):
    """Integers from −500 to 500."""
    return np.array(
        [pow(row + 31 * column + 2, 7 + 4 * column, 99991) % 1001 - 500 for row in range(ROWS)]
    )


def _frame(objective, gaps, categories, weights):
    x, row = [_scattered(column) for column in range(8)], np.arange(ROWS)
    margin = 2 * x[0] - x[1] + x[2] + 3 * x[4] - 2 * x[5] + x[6] + 3 * _scattered(8) - 200
    frame = pd.DataFrame({f"x{at}": column / 100 for at, column in enumerate(x)})
    if gaps:
        frame["x0"], frame["x4"] = frame.x0.mask(row % 9 == 0), frame.x4.mask(row % 7 == 0)
    if categories:
        frame["x1"] = np.array(["north", "south", "west"])[(x[1] + 500) // 334]
        frame["x5"] = np.array(["a", "b", "c", None])[(x[5] + 500) // 251]
    if weights:
        frame["w"] = 0.5 + row % 5
    labels = {
        "binary": 1 * (margin > 0),
        "multiclass": np.digitize(margin, [-800, 500]),
        "regression": margin / 10,
    }
    return frame.assign(id=[f"c{at:04}" for at in row], y=labels[objective])


def _frame_of(name):
    keys = CASES[name]
    return _frame(keys["params"].get("objective", "binary"), *(keys.get(each) for each in TRAITS))


def tables_of(name):
    """The pooled training and validation rows of a case whose split is not drawn."""
    frame = _frame_of(name)
    return frame[HELD:], frame[:HELD]


def job_of(name):
    frame = _frame_of(name)
    keys = {key: value for key, value in CASES[name].items() if key not in TRAITS}
    if keys.pop("drawn", False):
        return split_job(frame, validation_fraction=0.1, **keys)
    return split_job(frame[HELD:], validation=frame[:HELD], **keys)


def scores_of(result):
    """Each column of scores.csv."""
    return {name: column.tolist() for name, column in result.scores.items()}


def traffic_of(result):
    """The bytes of payload for each link and message, wherever every run has the same."""
    # Floats in JSON vary in length with their last bit, and orders hold opaque ids.
    varying = {"product", "penalty", "scales", "order"}
    if result.report["protocol"] == "vf2boost":
        # What the guest guesses, and the hosts then build or drop, depends on who is faster.
        varying |= {"rows", "reply", "candidates"}
    links = {}
    for sender, receiver, message in result.messages:
        if (name := message.name.rpartition("/")[2]) not in varying:
            links.setdefault(f"{sender}->{receiver}", Counter())[name] += len(message.payload)
    return {link: dict(sorted(sizes.items())) for link, sizes in sorted(links.items())}
