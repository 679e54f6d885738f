"""`vfl host` over TLS, with a guest in Python and on the command line."""

import os
import signal
import ssl
import subprocess
from contextlib import ExitStack
from hashlib import sha256

import pandas as pd
import pytest

import vfl
from tests.certificates import Authority
from tests.jobs import STACK, customers, split_job, with_keys, write_job
from tests.ports import free_port
from tests.running import VFL, children_of, command, finish, run, start, wait_until
from tests.serving import Client, applicants, turn, under_load
from vfl.launch.standing import admit
from vfl.run.loading import load_job

FRAME = customers(1000, 16)
JOB = with_keys(split_job(FRAME, STACK), bank={"predict": FRAME[:30][::-1]})
del JOB["protocol"]
# It has hundreds of rounds, so that it can be broken off among them.
LONG = {"protocol": "hetero_lr", "coordinator": False, "params": {"epochs": 150, "batch_size": 400}}


def certified(job, alone, folder):
    keys = {
        name: {
            "state": str(alone.state(name)),
            "tls": {
                key: str(folder / file)
                for key, file in (("ca", "ca.pem"), ("cert", f"{name}.crt"), ("key", f"{name}.key"))
            },
        }
        for name in job["parties"]
    }
    return with_keys(job, **keys)


@pytest.fixture
def host(alone, folder):
    """A host that stands by, with the guest's job, the folder of its runs, and its log."""
    certificates, own = folder(), folder()
    job = certified(
        with_keys(JOB, bank={"address": f"127.0.0.1:{free_port()}"}), alone, certificates
    )
    path = write_job(job, own)
    command("certs", path, "--out", certificates)
    with (own / "log").open("w") as log:
        process = subprocess.Popen(
            [*VFL, "host", path, "--name", "host1", "--out", own / "runs"], stderr=log
        )
    process.job, process.runs, process.log = job, own / "runs", (own / "log").read_text
    yield process
    process.kill()
    process.wait()


@pytest.mark.full
def test_a_notebook_screens_trains_and_predicts_with_a_host_that_stands_by(alone, folder, host):
    job, local = host.job, run(JOB, folder())
    assert set(vfl.screen(job, name="bank").party) == {"bank", "host1"}
    with pytest.raises(vfl.RunError, match="`max_screenings`"):
        vfl.screen(job | {"seed": 1}, name="bank")
    report = vfl.train(job, model := folder(), name="bank")
    assert (model / "bank/scores.csv").read_bytes() == local.scores_file.read_bytes()
    scores = vfl.predict(job, model, name="bank")
    expected = run(JOB, folder(), model=local.out).scores.set_index("id").score
    assert scores.id.tolist() == FRAME.id[:30][::-1].tolist()
    pd.testing.assert_series_equal(scores.set_index("id").score.sort_index(), expected)
    assert (host.runs / report["run"] / "host1/model.json").is_file()

    wait_until(lambda: host.log().count("has finished") == 3)
    host.terminate()
    assert host.wait(20) == 0
    for name, peer in (("bank", "host1"), ("host1", "bank")):
        with open(job["parties"][peer]["tls"]["cert"]) as file:
            fingerprint = sha256(ssl.PEM_cert_to_DER_cert(file.read())).hexdigest()
        assert [each.peers[peer].certificate for each in alone.entries(name)] == [fingerprint] * 4


@pytest.mark.full
def test_it_outlasts_a_stranger_and_broken_runs_and_stops_on_sigterm(alone, folder, host):
    stranger = write_job(certified(host.job, alone, forged := folder()), folder())
    command("certs", stranger, "--out", forged)
    impostor = start("party", stranger, "--name", "bank", "--out", folder())
    wait_until(lambda: "Turned away what answers for bank" in host.log())
    impostor.terminate()
    finish(impostor, 1)
    assert alone.entries("host1") == []

    path, out = write_job(host.job | LONG | {"timeout": 3}, folder()), folder()

    def train_until(rounds):
        guest = start("party", path, "--name", "bank", "--out", out, "--resume")
        checkpoints = out / "bank" / "checkpoints"
        wait_until(lambda: any(int(each.stem) >= rounds for each in checkpoints.glob("*.npz")))
        return guest

    guest = train_until(5)
    guest.kill()
    guest.communicate()
    guest = train_until(25)
    children = children_of(host)
    assert set(children) == {"vfl-log", "vfl-party=host1", "vfl-serve=host1"}
    os.kill(children["vfl-party=host1"], signal.SIGKILL)
    assert "has been silent" in finish(guest, 1)
    guest = train_until(60)
    host.terminate()
    assert "host1 stopped: It was interrupted" in finish(guest, 1)
    assert host.wait(20) == 0
    assert "Traceback" not in host.log()

    entries = alone.entries("host1")
    assert [each.outcome for each in entries] == ["stopped by a peer", "killed", "failed"]
    assert len({each.run for each in entries}) == len(list(host.runs.iterdir())) == 1
    heard = alone.entries("bank")[2].bytes["host1->bank"]
    assert all(entries[1].bytes["host1->bank"][name] >= size for name, size in heard.items())


@pytest.mark.parametrize(
    ("name", "words"), [("host1", "`parties.host1.state` is missing"), ("bank", "only a host")]
)
def test_only_a_host_with_a_state_of_its_own_stands_by(tmp_path, name, words):
    job = load_job(write_job(JOB, tmp_path))
    with pytest.raises(vfl.InputError, match=words):
        admit(job, name, tmp_path / "runs", False, False, False)


@pytest.mark.full
def test_it_serves_while_it_trains_and_outlasts_new_certificates(alone, folder):
    authority, own, port = Authority(folder()), folder(), free_port()
    places = {key: f"127.0.0.1:{free_port()}" for key in ("address", "serve_address")}
    states = {name: {"state": str(alone.state(name))} for name in JOB["parties"]}
    job = authority.certify(with_keys(with_keys(JOB, bank=places), **states))
    path, link, client = write_job(job, own), own / "current", Client(port, None)
    rows, expected = applicants(job), {}

    def train(trees):
        changed = job | {"params": {"n_estimators": trees}}
        run = vfl.train(changed, model := folder(), name="bank")["run"]
        expected[run] = vfl.predict(changed, model, name="bank").score.tolist()
        turn(link, model)
        return run

    with ExitStack() as stack, (own / "log").open("w") as log:

        def begin(*arguments):
            stack.callback((process := subprocess.Popen([*VFL, *arguments], stderr=log)).wait)
            stack.callback(process.terminate)
            return process

        open_job = write_job({key: job[key] for key in job.keys() - {"params"}}, folder())
        host = begin("host", open_job, "--name", "host1", "--out", own / "runs")
        train(3)
        serving = ("--name", "bank", "--model", link, "--http", f"127.0.0.1:{port}", "--insecure")
        guest = begin("serve", path, *serving)
        wait_until(lambda: client.readiness() == "ready")
        with under_load([port], rows[:2], token=None) as replies:
            authority = Authority(authority.folder)
            authority.certify(job)
            wait_until(lambda: (own / "log").read_text().count("taken up its renewed") == 2)
            second = train(5)
            for each in (host, guest):
                each.send_signal(signal.SIGHUP)
            wait_until(lambda: replies[-1]["model_id"] == second)
        assert host.poll() is None
    assert (host.returncode, guest.returncode) == (0, 0)
    assert {each["model_id"] for each in replies} == set(expected)
    for each in replies:
        assert [row["score"] for row in each["rows"]] == expected[each["model_id"]][:2]
