import copy
import errno
import os
import random
import signal
import stat
import time

import pytest

from tests.jobs import LOGISTIC, STACK, TREES, customers, rounds, split_job, write_job
from tests.marks import slow
from tests.running import command, deploy, finish, run, start, wait_until
from vfl import InputError, RunError
from vfl.ledger.audit import audit
from vfl.ledger.chain import Ledger
from vfl.ledger.pairing import differences


def fail_at(party, number):
    def watch(name, event):
        if (name, event.get("round")) == (party, number):
            raise OSError(errno.EIO, "the test pulls the plug")

    return watch


@pytest.mark.parametrize("protocol", [*LOGISTIC, STACK, *slow(*TREES)])
def test_a_resumed_run_ends_as_an_unbroken_one(folder, protocol):
    extra = {
        "vflwc": {"optimizer": "adam", "batch_size": 100},
        "vf2boost": {"subsample": 0.8, "early_stopping_rounds": 9},
        STACK: {"subsample": 0.8, "stages": 4, "learning_rate": 0.1},
    }.get(protocol, {})
    frame, count = customers(800 if protocol == STACK else 300, 6), extra.get("stages", 8)
    job, out = split_job(frame, protocol, 2, params=rounds(protocol, 8) | extra), folder()
    whole = run(job, folder())
    expected = whole.scores_file.read_bytes()
    for party, number in (("bank", 1), ("host1", count // 2), ("host2", count)):
        with pytest.raises(RunError, match="pulls the plug"):
            run(job, out, resume=True, watch=fail_at(party, number))
    # As after a power cut.
    max((out / "bank" / "checkpoints").glob("*.npz")).write_bytes(b"PK")
    resumed = run(job, out, resume=True)
    assert resumed.scores_file.read_bytes() == expected
    assert resumed.report["iterations"] == len(resumed.report["bytes"]["rounds"]) == count
    assert resumed.report["bytes"]["train"] == pytest.approx(whole.report["bytes"]["train"], 0.05)
    assert resumed.report["bytes"]["total"] > whole.report["bytes"]["total"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in out.glob("*/checkpoints/*")} == {0o600}
    assert run(job, out, resume=True).scores_file.read_bytes() == expected


def test_changed_data_or_parameters_and_foreign_checkpoints_are_refused(folder):
    frame = customers()
    job, out, other = split_job(frame, "vflwc", params={"epochs": 9}), folder(), folder()
    for each in (out, other):
        with pytest.raises(RunError):
            run(job, each, watch=fail_at("bank", 6))
    with pytest.raises(InputError, match="the data has changed"):
        run(
            split_job(
                frame.assign(x3=frame.x3.mask(frame.index == 7, 1)), "vflwc", params={"epochs": 9}
            ),
            out,
            resume=True,
        )
    with pytest.raises(InputError, match=r"`params\.l2` has changed"):
        run(job | {"params": {"epochs": 9, "l2": 2}}, out, resume=True)
    (out / "host1").rename(out / "aside")
    (other / "host1").rename(out / "host1")
    with pytest.raises(InputError, match="no checkpoint in common"):
        run(job, out, resume=True)


def test_a_run_goes_on_reading_its_categories_as_categories(folder):
    """Even where the rules would now find dates."""
    frame = customers().assign(x3=[f"2024-{1 + at % 12:02}-15" for at in range(300)])
    job, out = split_job(frame, "secureboost", params={"n_estimators": 4}), folder()
    as_categories = copy.deepcopy(job)
    as_categories["parties"]["host1"]["categorical"] = ["x3"]
    with pytest.raises(RunError):
        run(as_categories, out, watch=fail_at("bank", 3))
    resumed = run(job, out, resume=True)
    assert "Resuming" in resumed.said("note")
    assert resumed.scores_file.read_bytes() == run(as_categories, folder()).scores_file.read_bytes()


def test_a_full_disk_leaves_the_earlier_model_whole(tmp_path, monkeypatch):
    job = split_job(customers(), "vflwc", params={"epochs": 2})
    run(job, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.glob("[bh]*/*.*")}

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RunError, match=r"No space left on device.*(model\.json|customers\.arrow)"):
        run(job, tmp_path, resume=True)
    wait_until(
        lambda: {path: path.read_bytes() for path in tmp_path.glob("[bh]*/*.*")} == before, 10
    )


@pytest.mark.long
@pytest.mark.parametrize("protocol", [*LOGISTIC, *TREES])
def test_twenty_kills_at_random_moments(tmp_path, protocol):
    """Every fourth kill comes in the start-up, and each of the others in a later round."""
    count = 300 if protocol.endswith("boost") else 600
    job = deploy(
        split_job(
            customers(1500), protocol, params=rounds(protocol, count), timeout=2, start_timeout=8
        )
    )
    path, dice = write_job(job, tmp_path), random.Random(0)
    command("train", path, "--out", tmp_path / "unbroken")
    out = tmp_path / "broken"

    def progress():
        return max((int(each.stem) for each in out.glob("bank/checkpoints/*.npz")), default=0)

    def launch():
        return {
            name: start("party", path, "--name", name, "--out", out, "--resume")
            for name in job["parties"]
        }

    for kill in range(20):
        before, parties = progress(), launch()
        if kill % 4:
            wait_until(lambda: progress() > before)  # noqa: B023
        time.sleep(dice.uniform(0, 0.1 if kill % 4 else 2))
        victim = dice.choice(list(parties))
        parties[victim].kill()
        finish(parties.pop(victim), -signal.SIGKILL)
        for survivor in parties.values():
            assert victim in finish(survivor, 1, patience=30).splitlines()[-1]
    assert 10 < progress() < count
    for party in launch().values():
        finish(party)
    assert (out / "bank/scores.csv").read_bytes() == (
        tmp_path / "unbroken/bank/scores.csv"
    ).read_bytes()
    bank, host = (audit(Ledger(tmp_path / ".vfl" / name)) for name in ("bank", "host1"))
    assert (bank.fault, host.fault) == (None, None)
    assert list(differences("bank", bank.entries, host.entries)) == []
