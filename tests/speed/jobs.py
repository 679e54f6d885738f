"""The large jobs of the benchmarks."""

import numpy as np
import pandas as pd

from tests.jobs import LOGISTIC, PAIR, partitions, public_frame, rounds, split_job
from vfl_datasets import named


def lasting(protocol, count):
    """Rounds that are all alike. With a `learning_rate`, a linear model takes the papers' steps."""
    return (
        rounds(protocol, count)
        | partitions(protocol)
        | ({"learning_rate": 1} if protocol in (*LOGISTIC, PAIR) else {"guest_only_trees": 0})
    )


def credit_job(data_dir, protocol, count, **keys):
    train, validation, hosts = public_frame(data_dir, "default_credit")
    return split_job(train, protocol, hosts, validation, params=lasting(protocol, count), **keys)


def million_rows(protocol, count, rows=1_000_000):
    """With 100 columns, and every row training."""
    dataset = {"name": "synthetic", "rows": rows, "features": 100, "validation_fraction": 0}
    return {"protocol": protocol, "dataset": dataset, "params": lasting(protocol, count)}


def wide_data():
    return named.synthetic(100_000, 330, 0)


def wide_job(protocol, trees):
    """The guest has 30 columns, and the host 300. Every row trains."""
    data = wide_data()
    frame = pd.DataFrame(data.features).add_prefix("x")
    frame = frame.assign(id=np.arange(len(frame)), y=data.labels)
    params = lasting(protocol, trees)
    return split_job(frame, protocol, [list(frame)[30:330]], params=params, validation_fraction=0)
