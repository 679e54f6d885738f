import numpy as np
import pytest

from vfl import RunError
from vfl.engine.local import LocalEngine
from vfl.events import Log
from vfl.linear.batches import make_batches
from vfl.role.context import Site
from vfl.run.loading import load_job


def batches(rows, seed=0):
    keys = {"seed": seed, "params": {"batch_size": 100}}
    job = load_job({"protocol": "vflwc", "dataset": "synthetic", **keys})
    return make_batches(Site(job, "guest", LocalEngine(), Log(print)), rows)


def fisher_yates(seed, rows):
    """From the raw bits, as the first release's NumPy did it."""
    words = iter(np.random.PCG64([seed, 1]).random_raw(2 * rows).astype("<u8").view("<u4").tolist())
    order = list(range(rows))
    for last in range(rows - 1, 0, -1):
        mask = (1 << last.bit_length()) - 1
        other = next(word & mask for word in words if word & mask <= last)
        order[last], order[other] = order[other], order[last]
    return order


@pytest.mark.parametrize(("seed", "rows"), [(0, 200), (7, 1234), (2**63 - 1, 70_001)])
def test_batches_do_not_depend_on_numpys_generator(monkeypatch, seed, rows):
    for name in ("default_rng", "Generator"):
        monkeypatch.setattr(np.random, name, None)
    expected = [sorted(each) for each in np.array_split(fisher_yates(seed, rows), rows // 100)]
    assert [each.tolist() for each in batches(rows, seed)] == expected


def test_a_numpy_that_shuffles_otherwise_is_refused(monkeypatch):
    monkeypatch.setattr(np.random, "PCG64", np.random.Philox)
    with pytest.raises(RunError, match="shuffles unlike other versions"):
        batches(300)
