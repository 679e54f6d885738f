"""The `state` folders of two parties that have trained, screened and predicted alone."""

import shutil

from tests.jobs import STACK, split_job, with_keys
from tests.running import read_table
from tests.stored.jobs import SAMPLES
from vfl.ledger.pairing import differences

OPENED = [SAMPLES / "format3" / "state"]


def job_of(**keys):
    frame = read_table(OPENED[0] / "customers.csv")
    params = {"n_estimators": 4, "max_depth": 2} | keys.pop("params", {})
    return with_keys(
        split_job(frame, STACK, [["x3"]], params=params, **keys), bank={"predict": frame}
    )


def test_stored_ledgers_are_sound_and_their_counts_go_on(alone):
    shutil.copytree(OPENED[0], alone.folder / "state")
    bank, host = alone.entries("bank"), alone.entries("host1")
    assert [(each.command, each.asked) for each in host] == [
        (command, 300) for command in ("train", "screen", "predict")
    ]
    assert (host[0].matched, host[2].lookups, host[2].model) == (300, 360, bank[0].run)
    assert list(differences("bank", bank, host)) == []
    alone(job_of(seed=1), screen=True).refused_by("max_screenings")
    refused = alone(job_of(params={"learning_rate": 0.7})).refused_by("max_exposure")
    assert refused.heard_by("bank", "levels") == []
