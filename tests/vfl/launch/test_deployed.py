"""`vfl party` and the commands that lead up to it."""

import json
import signal
import stat

import pytest
import yaml

from tests.jobs import customers, holdout, split_job, write_job
from tests.markdown import blocks
from tests.ports import free_port
from tests.running import ROOT, command, deploy, finish, run, start, wait_until


@pytest.mark.full
def test_parties_with_tls_start_in_any_order_and_read_only_their_own_files(tmp_path):
    train, validation = holdout(customers())
    job = deploy(split_job(train, "hetero_lr", 1, validation, params={"epochs": 3}))
    expected = run(job, tmp_path / "together").scores_file.read_bytes()
    for name, party in job["parties"].items():
        party["tls"] = {
            "ca": "certs/ca.pem",
            "cert": f"certs/{name}.crt",
            "key": f"certs/{name}.key",
        }
    path = write_job(job, tmp_path)
    command("certs", path)
    assert stat.S_IMODE((tmp_path / "certs" / "bank.key").stat().st_mode) == 0o600
    assert "is for host1, not for bank" in command(
        "check",
        path,
        "--name",
        "bank",
        "--set",
        "parties.bank.tls={ca: certs/ca.pem, cert: certs/host1.crt, key: certs/host1.key}",
        status=2,
    )

    def launch(verb, name, *more):
        other = "host1" if name == "bank" else "bank"
        return start(
            verb,
            path,
            "--name",
            name,
            "--set",
            f"parties.{other}.data=absent.csv",
            "--out",
            tmp_path / verb / name,
            *more,
        )

    for party in [launch("party", name) for name in ("host1", "notary", "bank")]:
        finish(party)
    for party in [
        launch("predict", name, "--model", tmp_path / "party" / name) for name in ("bank", "host1")
    ]:
        finish(party)
    assert {
        (tmp_path / verb / "bank/bank/scores.csv").read_bytes() for verb in ("party", "predict")
    } == {expected}
    view = json.loads((tmp_path / "party/host1/report.json").read_text())
    assert (list(view["parties"]), "metrics" in view, view["rows"]["train"]) == (
        ["host1"],
        False,
        240,
    )


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("parties.bank.address=bank.invalid:7000", "--insecure"),
        ("backend=plain", "--allow-plain"),
    ],
)
def test_an_unsafe_deployment_is_refused_before_dialling(tmp_path, setting, words):
    path = write_job(deploy(split_job(customers(), "vflwc")), tmp_path)
    assert words in command(
        "party", path, "--name", "host1", "--set", setting, "--out", tmp_path / "out", status=2
    )


@pytest.mark.full
def test_all_others_name_a_killed_host(tmp_path):
    job = deploy(
        split_job(
            customers(300, 6), "vflwc", 2, params={"epochs": 100_000}, timeout=3, start_timeout=60
        )
    )
    path = write_job(job, tmp_path)
    parties = {
        name: start("party", path, "--name", name, "--out", tmp_path / "out")
        for name in job["parties"]
    }
    wait_until(lambda: any(tmp_path.glob("out/bank/checkpoints/*")))
    parties["host2"].kill()
    finish(parties.pop("host2"), -signal.SIGKILL)
    for survivor in parties.values():
        assert "host2 has been silent" in finish(survivor, 1, patience=30)


@pytest.mark.full
def test_init_writes_a_job_that_checks_and_trains(tmp_path):
    frame = customers().rename(columns={"id": "Customer No", "y": "defaulted"})
    frame[["x0", "defaulted", "Customer No"]].assign(remark=frame["Customer No"] + "!").to_csv(
        tmp_path / "my bank.csv", sep=";", decimal=","
    )
    frame[["Customer No", "x2"]][50:].to_excel(tmp_path / "telco.xlsx", index=False)
    command("init", "my bank.csv", "telco.xlsx", cwd=tmp_path)
    assert "exists" in command("init", "telco.xlsx", cwd=tmp_path, status=2)
    assert "250 of the guest's 300 ids" in command("check", "job.yaml", cwd=tmp_path)
    assert "Raise it to" in command(
        "check", "job.yaml", "--set", "backend.max_bits=10", cwd=tmp_path, status=2
    )
    result = run(tmp_path / "job.yaml", tmp_path / "out")
    kinds = {name: each["kind"] for name, each in result.part("my_bank")["columns"].items()}
    assert (kinds, result.validation["auc"] > 0.7) == ({"x0": "number"}, True)


@pytest.mark.full
def test_the_guides_deployment_with_a_coordinator(tmp_path):
    [text] = blocks(ROOT / "docs/deployment.md", "yaml", "Add a coordinator")
    job, frame = yaml.safe_load(text), customers(300, 6)
    own = {"bank": ["x0", "x1", "y"], "telco": ["x2", "x3"], "shop": ["x4", "x5"]}
    for name, party in job["parties"].items():
        party["tls"] = {
            "ca": "certs/ca.pem",
            "cert": f"certs/{name}.crt",
            "key": f"certs/{name}.key",
        }
        if "address" in party:
            party["address"] = f"127.0.0.1:{free_port()}"
        if name in own:
            party["data"] = frame[["id", *own[name]]]
    job["parties"]["bank"]["label"] = "y"
    path = write_job(job, tmp_path)
    command("certs", path)
    parties = [
        start("party", path, "--name", name, "--out", tmp_path / name) for name in job["parties"]
    ]
    for party in parties:
        finish(party)
    assert (
        json.loads((tmp_path / "bank/report.json").read_text())["metrics"]["validation"]["auc"]
        > 0.8
    )
