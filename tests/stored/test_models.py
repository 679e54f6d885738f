"""A model that a release has stored scores as it did, and an edited one is refused."""

import hashlib
import json
import shutil

import pytest

from tests.running import run
from tests.stored.jobs import (
    FINISHED,
    FORMAT1,
    FORMAT2,
    FORMAT3,
    MODELS,
    MODELS3,
    as_given,
    name_of,
    require_alike,
    sample_job,
    served_job,
)
from vfl import InputError

SERVED = FORMAT2 / "served"
JOBS = {FORMAT2 / "models" / name: job for name, job in MODELS.items()}
JOBS |= {FORMAT3 / "models" / name: job for name, job in MODELS3.items()}
OPENED = [*FINISHED, SERVED, *JOBS]


@pytest.mark.parametrize("stored", FINISHED, ids=name_of)
def test_a_model_scores_as_its_training_did(tmp_path, stored):
    predicted = run(FINISHED[stored], tmp_path, model=stored)
    require_alike(predicted.scores_file, stored / "bank" / "scores.csv")


@pytest.mark.parametrize("stored", JOBS, ids=name_of)
def test_a_model_gives_its_scores_reasons_and_contributions(folder, stored):
    job = as_given(stored.name, JOBS[stored], folder())
    reasons = 0 if stored.name.endswith("multiclass") else 2
    out = run(job, folder(), model=stored, reasons=reasons).out
    for file in ["scores.csv", "contributions.csv"] if reasons else ["scores.csv"]:
        require_alike(out / "bank" / file, stored / "bank" / file)


def test_a_guests_own_model_scores_the_rows_that_the_host_lacks(tmp_path):
    predicted = run(served_job(), tmp_path, model=SERVED)
    assert set(predicted.scores.model) == {"federated", "guest_only"}
    require_alike(predicted.scores_file, SERVED / "bank" / "scores.csv")


def test_of_the_first_releases_models_only_trees_give_no_reasons(folder):
    with pytest.raises(InputError, match=r"need each node's cover.*Train it anew"):
        run(sample_job("secureboost"), folder(), model=FORMAT1 / "secureboost", reasons=2)
    linear = run(sample_job("hetero_lr"), folder(), model=FORMAT1 / "hetero_lr", reasons=2)
    assert linear.scores.reason_1.notna().any()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format": 1', '"format": 99', "Upgrade vfl"),
        ('"format": 1', '"format": 2', "damaged or was edited"),
        ('"threshold": ', '"threshold": 1', "damaged or was edited"),
    ],
)
def test_a_newer_or_an_edited_model_is_refused(tmp_path, old, new, words):
    path = shutil.copytree(FORMAT1 / "secureboost", tmp_path / "model") / "bank" / "model.json"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=words):
        run(sample_job("secureboost"), tmp_path / "out", model=tmp_path / "model")


def lose_a_weight(share):
    share["model"]["weights"].pop()


def name_another_column(share):
    share["model"]["features"][0]["column"] = "absent"


def make_a_leaf_text(share):
    share["model"]["trees"][0] = {"leaf": "high"}


def name_another_host(share):
    share["model"]["trees"][1] = {
        "party": "other",
        "split": 0,
        "gain": 1,
        "left": {"leaf": 0},
        "right": {"leaf": 0},
    }


@pytest.mark.parametrize(
    ("protocol", "edit"),
    [
        ("hetero_lr", lose_a_weight),
        ("hetero_lr", name_another_column),
        ("secureboost", make_a_leaf_text),
        ("secureboost", name_another_host),
    ],
)
def test_a_model_that_makes_no_sense_is_refused_despite_its_checksum(folder, protocol, edit):
    def predict(edit):
        model = shutil.copytree(FORMAT1 / protocol, folder() / "model")
        path = model / "bank" / "model.json"
        share = json.loads(path.read_text())
        del share["format"], share["sha256"]
        edit(share)
        checksum = hashlib.sha256(json.dumps(share, sort_keys=True).encode()).hexdigest()
        path.write_text(json.dumps(share | {"format": 1, "sha256": checksum}))
        return run(sample_job(protocol), folder(), model=model)

    assert predict(lambda _: None).report["protocol"] == protocol
    with pytest.raises(InputError, match="damaged or was edited"):
        predict(edit)
