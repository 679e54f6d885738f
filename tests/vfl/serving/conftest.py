import json

import pytest

from tests.running import run
from tests.serving import applicants, as_replies, small_job


class Trained:
    """A job, its model, its applicants, and what `vfl predict` makes of them."""

    def __init__(self, folder, protocol, hosts=1, **keys):
        self.job, self._folder = small_job(protocol, hosts, **keys), folder
        self.model, self.rows = run(self.job, folder()).out, applicants(self.job)
        self.expected = self.predict(self.job)

    @property
    def id(self):
        return json.loads((self.model / "bank" / "model.json").read_text())["run"]

    def predict(self, job):
        return as_replies(run(job, self._folder(), model=self.model).scores)

    def first(self, matched):
        return next(at for at, row in enumerate(self.expected) if row["matched"] == matched)


@pytest.fixture(scope="session")
def trees(tmp_path_factory):
    """It has the guest's own model, which `without_fallback` leaves unused."""
    keys = {"params": {"guest_only_trees": 0}, "unmatched": "guest_only"}
    trained = Trained(lambda: tmp_path_factory.mktemp("trees"), "vf2boost", **keys)
    trained.without_fallback = trained.job | {"unmatched": "none"}
    return trained


@pytest.fixture(scope="session")
def masked(tmp_path_factory):
    return Trained(lambda: tmp_path_factory.mktemp("masked"), "vflwc", 2)


@pytest.fixture(scope="session")
def stacked(tmp_path_factory):
    """Another model for the files of `trees`."""
    return Trained(lambda: tmp_path_factory.mktemp("stacked"), "stackboost", unmatched="guest_only")


@pytest.fixture(scope="session")
def masked_anew(tmp_path_factory):
    return Trained(lambda: tmp_path_factory.mktemp("masked"), "vflwc", 2, params={"l2": 5})
