"""`--from`: going on from an earlier model."""

import shutil

import numpy as np
import pytest

from tests.jobs import HIDDEN, holdout, mixed_customers, rounds, split_job, with_keys, write_job
from tests.marks import long
from tests.running import command, run
from tests.stored.jobs import FORMAT1, sample_job
from vfl import InputError


def job_of(protocol, count, frame=None, params=None, **keys):
    train, validation = holdout(mixed_customers(600) if frame is None else frame)
    keys = {"backend": "plain", "params": rounds(protocol, count) | (params or {})} | keys
    return split_job(train, protocol, [["x2", "x3"], ["x4", "x5"]], validation, **keys)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def three_classes():
    frame = mixed_customers(600)
    return frame.assign(y=frame.y + (frame.x3 > 0))


@pytest.mark.full
@pytest.mark.parametrize(
    ("protocol", "frame", "params"),
    [
        ("secureboost", None, {"subsample": 0.8, "colsample_bytree": 0.5}),
        (HIDDEN[1], None, {}),
        *long(("secureboost", three_classes(), {"objective": "multiclass"})),
        ("secureboost", three_classes(), {"objective": "poisson", "max_depth": 1}),
    ],
    ids=["sampled", "hidden", "classes", "stumps"],
)
def test_ten_trees_and_ten_more_equal_twenty(folder, protocol, frame, params):
    job = job_of(protocol, 10, frame, params)
    first, twenty = run(job, folder()), run(job_of(protocol, 20, frame, params), folder())
    before = contents(first.out)
    more = run(job, folder(), earlier=first.out)
    assert contents(first.out) == before
    assert more.scores_file.read_bytes() == twenty.scores_file.read_bytes()
    assert more.report["metrics"] == twenty.report["metrics"]
    for party in job["parties"]:
        assert more.part(party)["model"] == twenty.part(party)["model"]
    assert more.part("bank")["run"] != first.part("bank")["run"] == more.report["from"]

    for path in more.out.glob("*/checkpoints/10.npz"):
        path.unlink()
    with pytest.raises(InputError, match="`--from` has changed"):
        run(job, more.out, resume=True)
    resumed = run(job, more.out, earlier=first.out, resume=True)
    assert resumed.scores_file.read_bytes() == twenty.scores_file.read_bytes()


@pytest.mark.full
@pytest.mark.parametrize("protocol", ["vflwc", "hetero_lr", "vf2boost"])
def test_on_next_months_data_it_starts_where_the_model_stood(folder, protocol):
    first, later = run(job_of(protocol, 15), folder()), mixed_customers(800, seed=5)
    job = job_of(protocol, 1, later.assign(x3=later.x3 * 1.3))
    anew, more = run(job, folder()), run(job, folder(), earlier=first.out)
    assert more.report["history"]["train"][0] < 0.9 * anew.report["history"]["train"][0]
    assert run(job, folder(), model=more.out).scores.equals(more.scores)


@pytest.mark.full
def test_early_stopping_keeps_the_earlier_trees(folder):
    first = run(job_of("vf2boost", 4), folder())
    job = job_of("vf2boost", 100, params={"early_stopping_rounds": 2})
    more, whole = run(job, folder(), earlier=first.out), run(job, folder())
    assert more.scores_file.read_bytes() == whole.scores_file.read_bytes()
    assert run(job, folder(), model=more.out).scores.equals(more.scores)


@pytest.mark.parametrize("protocol", ["hetero_lr", "secureboost"])
def test_from_a_model_of_the_first_release(folder, protocol):
    job = sample_job(protocol)
    more = run(job, folder(), earlier=FORMAT1 / protocol)
    assert more.report["history"]["train"][0] < run(job, folder()).report["history"]["train"][0]
    assert run(job, folder(), model=more.out).scores.equals(more.scores)


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    return run(job_of("vf2boost", 3), tmp_path_factory.mktemp("earlier")).out


def changed(**columns):
    return job_of("vf2boost", 3, mixed_customers(600).assign(**columns))


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (changed(age=1.5), "columns that the model of --from lacks: 'age'"),
        (with_keys(changed(), host1={"drop": "x3"}), "host1: .* does not read from .*: 'x3'"),
        (changed(x0="text"), "'text' is not a number. It was one in training"),
        (
            changed(y=np.resize(["no", "yes"], 600)),
            "has the classes '0', '1', and this job has 'no', 'yes'",
        ),
        (with_keys(changed(), bank={"positive_label": 0}), "`positive_label` as they were"),
        (with_keys(changed(log=0.0), bank={"offset": "log"}), "Only one of .* has an `offset`"),
        (with_keys(changed(), host1={"monotone": {"x3": 1}}), "they would not hold"),
        (job_of("vf2boost", 3, params={"objective": "regression"}), "has the objective binary"),
        (job_of("vf2boost", 3, params={"max_depth": 1}), "deeper trees"),
        (job_of(HIDDEN[1], 3), "was trained by vf2boost with `params.partitions: shown`"),
        (job_of("vflwc", 3), "was trained by vf2boost"),
    ],
    ids=range(11),
)
def test_another_kind_of_model_is_refused(folder, earlier, job, words):
    with pytest.raises(InputError, match=words):
        run(job, folder(), earlier=earlier)


def test_shares_of_different_runs_and_the_models_own_folder_are_refused(folder, earlier):
    mixed = run(job := changed(), folder()).out
    with pytest.raises(InputError, match="would overwrite the model of --from"):
        run(job, mixed, earlier=mixed, resume=True)
    shutil.copy(earlier / "host2" / "model.json", mixed / "host2")
    with pytest.raises(InputError, match="models of bank and host2 come from different runs"):
        run(job, folder(), earlier=mixed)


@pytest.mark.full
@pytest.mark.xdist_group("docker")
@pytest.mark.parametrize("verb", ["train", *long("simulate")])
def test_the_commands_go_on_and_cross_validate(folder, earlier, verb):
    job, out = changed() | {"cv": 2}, folder()
    said = command(verb, write_job(job, folder()), "--from", earlier, "--out", out)
    assert "partners gain" in said
    expected = run(job, folder(), earlier=earlier).out
    for name in ("scores.csv", "folds.csv"):
        assert (out / "bank" / name).read_bytes() == (expected / "bank" / name).read_bytes()


@pytest.mark.parametrize("protocol", ["vflwc", "hetero_lr"])
def test_a_regression_keeps_its_weights_though_the_targets_spread_wider(folder, protocol):
    frame = mixed_customers(600)
    frame = frame.assign(y=5 * frame.x0 + 3 * frame.x3)
    first = run(job_of(protocol, 15, frame, {"objective": "regression"}), folder())
    frame.loc[[1, 2], "y"] = 500, -500
    params = {"objective": "regression", "learning_rate": 1e-9}
    more = run(job_of(protocol, 1, frame, params), folder(), earlier=first.out)
    assert np.abs(more.scores.score - first.scores.score).max() < 0.5
