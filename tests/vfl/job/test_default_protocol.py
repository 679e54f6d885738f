"""A job that names no `protocol`."""

import pytest

from tests.jobs import PAIR, STACK
from tests.running import run
from tests.serving import InProcess, applicants, as_replies, small_job
from vfl import InputError
from vfl.commands.checking import check_job
from vfl.run.loading import load_job

PARTIES = {"bank": {"role": "guest"}, "telco": {"role": "host"}}


def without(job, *keys):
    return {key: value for key, value in job.items() if key not in keys}


def test_it_checks_screens_and_trains_as_stackboost(folder):
    named = small_job(STACK)
    job = without(named, "protocol")
    assert load_job(job).agreed() == load_job(named).agreed()
    assert list(check_job(load_job(job), None, lambda *_: None)) == ["bank", "host1"]
    assert run(job, folder(), screen=True).report["screen"]["columns"]
    done = run(job, folder())
    assert done.report["protocol"] == done.part("host1")["protocol"] == "stackboost"


@pytest.mark.parametrize(
    ("keys", "cure"),
    [
        ({"params": {"epochs": 5}}, "`epochs` .* write `protocol: hetero_lr` or `protocol: vflwc`"),
        ({"params": {"learning_rate": 1, "l2": 5}}, "`l2` .* `protocol: hetero_lr`"),
        ({"params": {"goss": True}}, "`goss` .* `protocol: secureboost` or `protocol: vf2boost`"),
        ({"coordinator": False}, "`coordinator`.* write `protocol: hetero_lr`"),
        ({"parties": PARTIES | {"notary": {"role": "coordinator"}}}, "write `protocol: hetero_lr`"),
        ({"backend": "bfv"}, "write `protocol: hetero_lr` or `protocol: vflwc`"),
        ({"params": {"stage": 1}}, "Did you mean 'stages'"),
    ],
)
def test_a_key_of_another_protocol_is_answered_with_the_one_to_name(keys, cure):
    with pytest.raises(InputError, match=cure):
        load_job({"parties": PARTIES} | keys)


def test_a_key_of_another_protocol_without_a_value_counts_as_not_given():
    job, other = {"parties": PARTIES, "params": {"stages": 2}}, ["protocol=secureboost"]
    plain = load_job({"parties": PARTIES}, other)
    assert load_job(job, [*other, "params.stages=null"]).params == plain.params
    with pytest.raises(InputError, match="Did you mean 'stages'"):
        load_job(job, ["params.stage=null"])


@pytest.mark.parametrize("protocol", [PAIR, "secureboost"])
def test_it_scores_and_serves_the_model_of_another_protocol(folder, monkeypatch, protocol):
    named = small_job(protocol)
    trained, job = run(named, folder()), without(named, "protocol", "params", "coordinator")
    scored = run(job, folder(), model=trained.out)
    assert scored.report["protocol"] == named["protocol"]
    assert scored.scores_file.read_bytes() == trained.scores_file.read_bytes()
    service = InProcess(job, trained.out, folder(), monkeypatch)
    try:
        assert service.start_all().client.score(applicants(job)) == as_replies(trained.scores)
    finally:
        service.close()
    with pytest.raises(InputError, match=f"by {named['protocol']} .* Name that `protocol`"):
        run(job, folder(), earlier=trained.out)
