"""A run that a release has begun goes on in every later one.

Beside each unfinished run lie the scores that its release gave on finishing it.
"""

import json
import shutil

import numpy as np
import pytest

from tests.jobs import STACK, with_keys, write_job
from tests.running import deploy, run, run_alone
from tests.stored.jobs import (
    FINISHED,
    FORMAT1,
    FORMAT2,
    FORMAT3,
    UNFINISHED1,
    UNFINISHED2,
    UNFINISHED3,
    as_given,
    earlier_of,
    figures_of,
    name_of,
    read_table,
    require_alike,
)
from vfl import InputError
from vfl.data.inputs import Reader
from vfl.engine.local import LocalEngine
from vfl.events import Log
from vfl.exposure.neighbours import Neighbours
from vfl.objectives import Binary
from vfl.run.loading import load_job
from vfl.upgrades.checkpoints import ReadingOfFormat1

JOBS = {FORMAT1 / "unfinished" / name: job for name, job in UNFINISHED1.items()}
JOBS |= {FORMAT2 / "unfinished" / name: job for name, job in UNFINISHED2.items()}
JOBS |= {FORMAT3 / "unfinished" / name: job for name, job in UNFINISHED3.items()}
# Release 0.1.0 gave linear models another penalty and other features.
REVISED = [
    stored
    for stored, job in JOBS.items()
    if "epochs" in job["params"] and (FORMAT1 in stored.parents or "continued" in stored.name)
]
REREAD = [stored for stored in REVISED if stored.name.endswith(("-dates", "-label"))]
UNCHANGED = [stored for stored in JOBS if stored not in REVISED]
OPENED = [*JOBS, *(stored.with_suffix(".csv") for stored in JOBS)]
OPENED += [stored.with_suffix(".json") for stored in UNCHANGED if FORMAT1 not in stored.parents]
OPENED += [stored.with_suffix(".folds.csv") for stored in JOBS if "cv" in JOBS[stored]]


def leeway(stored, job):
    """Releases up to 0.2.0 stopped short of the optimum in calibrating a binary HeteroLR."""
    is_calibrated = job["protocol"] == "hetero_lr" and "objective" not in job["params"]
    return 1e-3 if is_calibrated and FORMAT3 not in stored.parents else 1e-12


def resume(stored, folder):
    """Requires that both parties go on from the last checkpoint of each model."""
    job, out = as_given(stored.name, JOBS[stored], folder()), folder() / "run"
    resumed = run(job, shutil.copytree(stored, out), resume=True, earlier=earlier_of(stored.name))
    places = {path.parent for path in stored.glob("**/*.npz")}
    last = [max(int(path.stem) for path in place.glob("*.npz")) for place in places]
    said = [line for line in resumed.said("note").splitlines() if line.startswith("Resuming")]
    unit = "stage" if JOBS[stored]["protocol"] == STACK else "round"
    assert sorted(said) == sorted(f"Resuming after {unit} {done}." for done in last)
    return resumed


@pytest.mark.parametrize("stored", UNCHANGED, ids=name_of)
def test_an_unfinished_run_ends_as_in_its_release(folder, monkeypatch, stored):
    if FORMAT3 not in stored.parents:
        # The stored exposure of columns is that of the ridge regression alone.
        monkeypatch.setattr(Neighbours, "best_r2", lambda _, targets: np.zeros(len(targets)))
    resumed, job = resume(stored, folder), JOBS[stored]
    require_alike(resumed.scores_file, stored.with_suffix(".csv"), leeway(stored, job))
    if "cv" in job:
        require_alike(resumed.out / "bank" / "folds.csv", stored.with_suffix(".folds.csv"))
    found = figures_of(resumed.report)
    if FORMAT1 not in stored.parents:
        expected = json.loads(stored.with_suffix(".json").read_text())
        assert found == pytest.approx(expected, abs=max(leeway(stored, job), 1e-6))
    else:
        # Format 1 has no record of what the partner saw.
        assert {found[key] for key in found if key.startswith("exposure")} == {None}


def distance(scores, others):
    assert scores.id.astype(int).tolist() == others.id.astype(int).tolist()
    return (scores.score - others.score).abs().mean()


@pytest.mark.parametrize("stored", REREAD, ids=name_of)
def test_a_linear_run_of_the_first_release_keeps_its_label_and_its_categories(folder, stored):
    """The other penalty alone moves these scores by up to 0.06."""
    assert distance(resume(stored, folder).scores, read_table(stored.with_suffix(".csv"))) < 0.08


@pytest.mark.parametrize("stored", [each for each in REVISED if each not in REREAD], ids=name_of)
def test_a_linear_run_of_the_first_release_ends_near_its_scores_or_a_new_runs(folder, stored):
    """With heavy rows and few epochs, those two are 0.1 to 0.3 apart."""
    found, then = resume(stored, folder).scores, read_table(stored.with_suffix(".csv"))
    anew = run(JOBS[stored] | {"backend": "plain"}, folder()).scores
    assert min(distance(found, then), distance(found, anew)) < distance(then, anew) / 2


@pytest.mark.parametrize("stored", FINISHED, ids=name_of)
def test_a_finished_run_that_lost_its_last_round_ends_as_it_did(tmp_path, stored):
    job = FINISHED[stored]
    # With its report it would be left as it is.
    out = shutil.copytree(stored, tmp_path / "resumed", ignore=shutil.ignore_patterns("report.*"))
    resumed = run(job, out, resume=True)
    models = 1 + job.get("cv", 0)
    assert resumed.said("note").count("Resuming after round 2") == 2 * models
    expected = stored / "bank" / "scores.csv"
    if stored == FORMAT1 / "hetero_lr":
        assert distance(resumed.scores, read_table(expected)) < 0.02
    else:
        require_alike(resumed.scores_file, expected, leeway(stored, job))
    if "cv" in job:
        require_alike(resumed.out / "bank" / "folds.csv", stored / "bank" / "folds.csv")
    else:
        assert set(json.loads((stored / "report.json").read_text())) <= set(resumed.report)


@pytest.mark.parametrize(
    ("stored", "change", "key"),
    [
        (FORMAT1 / "unfinished" / "secureboost", {"partitions": "hidden"}, "partitions"),
        (FORMAT2 / "unfinished" / "default-partitions", {"partitions": "hidden"}, "partitions"),
        (FORMAT2 / "unfinished" / "hidden-stopping", {"partitions": "shown"}, "partitions"),
        (FORMAT1 / "unfinished" / "vflwc-adam", {"l1": 1}, "l1"),
        (FORMAT2 / "unfinished" / "vflwc-sgd", {"objective": "regression"}, "objective"),
        (FORMAT2 / "unfinished" / "vflwc-regression-l1", {"l1": 41}, "l1"),
    ],
    ids=lambda each: name_of(each) if hasattr(each, "parent") else "",
)
def test_a_key_that_a_checkpoint_leaves_unsaid_cannot_change(tmp_path, stored, change, key):
    job = JOBS[stored] | {"params": JOBS[stored]["params"] | change}
    with pytest.raises(InputError, match=rf"Cannot resume: .*`params\.{key}`.* changed"):
        run(job, shutil.copytree(stored, tmp_path / "run"), resume=True)


@pytest.mark.parametrize(
    "stored",
    [FORMAT1 / "unfinished" / "secureboost", FORMAT2 / "unfinished" / "default-partitions"],
    ids=name_of,
)
def test_a_run_that_had_shown_partitions_by_default_goes_on_with_the_keys_it_names(folder, stored):
    out, job = shutil.copytree(stored, folder() / "run"), JOBS[stored]
    unsaid = {key: value for key, value in job["params"].items() if key != "partitions"}
    with pytest.raises(InputError, match=r"with `params\.partitions: shown` in the job"):
        run(job | {"params": unsaid}, out, resume=True)
    # Its parties now consent, which the checkpoints know nothing of.
    path, names = write_job(deploy(job), folder(), "parquet"), job["parties"]
    ended = run_alone(dict.fromkeys(names, path), dict.fromkeys(names, out), resume=True)
    assert [each for each in ended.values() if isinstance(each, Exception)] == []
    require_alike(out / "bank" / "scores.csv", stored.with_suffix(".csv"))


@pytest.mark.parametrize(("party", "column"), [("bank", "y"), ("bank", "a"), ("host1", "e")])
def test_other_data_cannot_resume_a_run_of_the_first_release(tmp_path, party, column):
    stored = FORMAT1 / "unfinished" / "secureboost-exposure"
    spec = JOBS[stored]["parties"][party]
    frame = spec["data"].copy()
    frame.loc[7, column] = 1 - frame.loc[7, column]
    job = with_keys(JOBS[stored], **{party: {"data": frame}})
    with pytest.raises(InputError, match="the data has changed"):
        run(job, shutil.copytree(stored, tmp_path / "run"), resume=True)


def test_a_column_listed_as_categorical_stays_so_under_an_upgraded_reading(tmp_path):
    job = with_keys(JOBS[FORMAT1 / "unfinished" / "secureboost-typed"], bank={"categorical": ["a"]})
    spec = load_job(write_job(job, tmp_path, "parquet")).parties["bank"]
    reader = Reader("bank", spec, LocalEngine(), Log(lambda _: None))
    assert reader.for_training(Binary, pinned=ReadingOfFormat1()).data.kinds["a"] == "category"


def test_a_linear_run_that_had_its_30_epochs_by_default_resumes_with_the_same_job(tmp_path):
    stored = FORMAT2 / "unfinished" / "vflwc-tol"
    job = JOBS[stored] | {"params": JOBS[stored]["params"] | {"epochs": None}}
    resumed = run(job, shutil.copytree(stored, tmp_path / "run"), resume=True)
    assert "Resuming after" in resumed.said("note")
    require_alike(resumed.scores_file, stored.with_suffix(".csv"))
