"""A report says which run it is of, and has all that it takes to repeat that."""

import hashlib
import json

from tests.jobs import STACK, customers, holdout, split_job, with_keys, write_job
from tests.running import run

TRAIN, VALIDATION = holdout(customers(400))
JOB = split_job(TRAIN, STACK, 1, VALIDATION, backend="plain", seed=5, params={"n_estimators": 3})


def test_a_validator_repeats_a_run_from_its_manifest(folder):
    path = write_job(split_job(TRAIN, STACK, backend="plain", seed=5, cv=2), files := folder())
    first = run(path, folder())
    manifest = first.report["manifest"]
    for party, own in manifest["files"].items():
        content = (files / f"{party}_data.csv").read_bytes()
        assert own["data"]["sha256"] == hashlib.sha256(content).hexdigest()
    assert manifest["job"]["params"]["max_depth"] == 4
    assert (manifest["split"]["by"], manifest["split"]["fraction"]) == ("validation_fraction", 0.2)

    again = run(manifest["job"], folder())
    assert again.scores_file.read_bytes() == first.scores_file.read_bytes()
    assert again.report["manifest"] == manifest
    assert again.report["run"] != first.report["run"] == first.part("host1")["run"]
    other = run(manifest["job"] | {"seed": 6}, folder()).report["manifest"]["split"]
    assert other["train"] != manifest["split"]["train"]


def test_a_prediction_names_its_model_and_a_resumed_run_keeps_its_id(folder):
    trained = run(JOB, folder())
    scored = run(JOB, folder(), model=trained.out)
    for view in scored.views.values():
        assert view["model"] == trained.report["run"] != view["run"] == scored.report["run"]
    assert list(scored.report["manifest"]["files"]["bank"]) == ["predict"]
    assert run(JOB, trained.out, resume=True).report["run"] == trained.report["run"]


def test_a_manifest_has_no_secret_and_nothing_of_another_partys(alone, folder):
    private = {"drop": ["x3"], "max_ids": 123_456}
    job = with_keys(JOB, host1=private, bank={"proxy": "http://me:sesame@127.0.0.1:9"})
    ended = alone(job | {"run": "opensesame"}).passed()
    for views in ({"bank": ended.report("bank")}, run(job, folder()).views):
        assert views["bank"]["manifest"]["job"]["parties"]["host1"] == {"role": "host"}
        assert list(views["bank"]["manifest"]["files"]) == ["bank"]
        assert "sesame" not in json.dumps(views)
    own = ended.report("host1")["manifest"]
    assert private.items() <= own["job"]["parties"]["host1"].items()
    assert own["split"]["train"] == ended.report("bank")["manifest"]["split"]["train"]
    assert "sesame" not in (alone.state("bank") / "ledger.jsonl").read_text()
