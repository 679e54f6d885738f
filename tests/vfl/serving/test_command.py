"""`vfl serve` as a process: its protection, its log, and a host that freezes."""

import hashlib
import json
import shutil
import signal
import socket
import ssl
import subprocess
from contextlib import ExitStack

import pytest

from tests.jobs import mixed_customers, with_keys
from tests.links import Proxy
from tests.markdown import blocks
from tests.ports import free_port
from tests.running import ROOT, command, run, wait_until
from tests.serving import Client, small_job
from vfl import InputError
from vfl.run.loading import load_job
from vfl.serving.http.settings import http_settings
from vfl.transport.certificates import issue

GUIDE = ROOT / "docs" / "serving.md"


def with_tls(job, certificates, **names):
    def tls(name):
        own = names.get(name, name)
        files = {"ca": "ca.pem", "cert": f"{own}.pem", "key": f"{own}.key"}
        return {"tls": {key: str(certificates / file) for key, file in files.items()}}

    return with_keys(job, **{name: tls(name) for name in job["parties"]})


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    for name, own in issue(["bank", "host1", "other"]).items():
        for file, pem in zip(("ca.pem", f"{name}.pem", f"{name}.key"), own, strict=True):
            (folder / file).write_bytes(pem)
    return folder


@pytest.mark.full
def test_all_parties_run_here_behind_a_token_and_log_no_id_or_value(trees, services):
    service = services(trees.job, trees.model, by_command=True)
    service.start(None, VFL_API_TOKEN=None).wait_until("ready")
    own = (path := service.state("bank") / "token").read_text()
    for token in (None, own[:-1], f"{own}2", "sésame"):
        stranger = Client(service.port, token)
        assert stranger.post({"rows": trees.rows})[0] == 401
        assert [stranger.request(path)[0] for path in ("/metrics", "/openapi.json")] == [401] * 2
        assert stranger.request("/healthz")[0] == 200
    client = Client(service.port, own)
    assert client.score(trees.rows) == trees.expected
    assert client.post({"rows": [trees.rows[0] | {"x0": "confidential"}]})[0] == 422
    client.score([trees.rows[0] | {"x2": "confidential"}])
    assert client.request("/v1/score/confidential?id=confidential")[0] == 404
    metrics = client.request("/metrics")[1].decode()
    assert '"securitySchemes"' in client.request("/openapi.json")[1].decode()
    wait_until(lambda: "Ready." in service.log())
    service.stop(None)
    assert str(path) in service.log()
    assert service.log().endswith("It has stopped.\n")
    for each in (each for name in service.names for each in (service.folder / name).rglob("*")):
        assert each.stat().st_mode & 0o777 == (0o700 if each.is_dir() else 0o600)
    for text in (service.log(), metrics):
        ids = (row["id"] for row in trees.rows)
        assert not any(word in text for word in ("confidential", own, *ids))
    assert not list(service.folder.rglob(".lock"))
    assert not any(service.ledger(name).folder.exists() for name in service.names)


@pytest.mark.parametrize(("callers", "seconds"), [(100, 1000), (1, 0.5)], ids=["many", "for long"])
def test_callers_that_say_nothing_on_the_hosts_port_are_closed(
    trees, services, monkeypatch, callers, seconds
):
    monkeypatch.setattr("vfl.transport.greeting.SECONDS_TO_GREET", seconds)
    service = services(trees.job, trees.model).start_all()
    place = "127.0.0.1", int(service.address.rpartition(":")[2])
    with ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(place, 30)) for _ in range(callers)]
        while silent[-1].recv(1000):
            pass
        assert service.client.score(trees.rows) == trees.expected


def test_without_a_token_of_the_users_a_stranger_is_refused(trees, services, monkeypatch):
    service = services(trees.job, trees.model)
    monkeypatch.delenv("VFL_API_TOKEN")
    assert service.start_all().client.post({"rows": trees.rows})[0] == 401
    client = Client(service.port, (service.state("bank") / "token").read_text())
    assert client.score(trees.rows) == trees.expected


def test_off_loopback_it_needs_tls(trees, certificates, monkeypatch):
    plain, secured = load_job(trees.job), load_job(with_tls(trees.job, certificates))
    assert http_settings(plain, "0.0.0.0:8080", insecure=True).url == "http://0.0.0.0:8080"
    monkeypatch.setenv("VFL_API_TOKEN", "sesame\n")
    with pytest.raises(InputError, match="needs TLS"):
        http_settings(plain, "0.0.0.0:8080", insecure=False)
    assert http_settings(secured, "0.0.0.0:8080", insecure=False).url == "https://0.0.0.0:8080"
    assert http_settings(secured, "0.0.0.0:8080", insecure=True).token == "sesame"
    with pytest.raises(InputError, match="host:port"):
        http_settings(plain, "8080", insecure=False)
    monkeypatch.setenv("VFL_API_TOKEN", "")
    with pytest.raises(InputError, match="VFL_API_TOKEN is empty"):
        http_settings(plain, "127.0.0.1:8080", insecure=False)


@pytest.mark.full
def test_a_host_dials_through_its_proxy_and_needs_its_own_certificate(
    trees, services, certificates
):
    service = services(with_tls(trees.job, certificates), trees.model, by_command=True)
    service.start("bank", "--insecure")
    as_other = {"cert": certificates / "other.pem", "key": certificates / "other.key"}
    settings = [f"--set=parties.host1.tls.{key}={path}" for key, path in as_other.items()]
    service.start("host1", *settings, "--set=parties.host1.tls_name=other")
    assert service.running.pop("host1").wait(120) == 2
    assert "its certificate is not for host1" in service.log()

    proxy = Proxy(service.address)
    service.start("host1", f"--set=parties.host1.proxy=http://{proxy.address}")
    assert service.wait_until("ready").client.score(trees.rows) == trees.expected
    # The first byte of a TLS handshake.
    assert {opening[0] for opening in proxy.openings} == {22}
    for name, peer in (("bank", "host1"), ("host1", "bank")):
        der = ssl.PEM_cert_to_DER_cert((certificates / f"{peer}.pem").read_text())
        [pairing] = (each.peers[peer] for each in service.entries(name) if each.peers)
        assert pairing.certificate == hashlib.sha256(der).hexdigest()


@pytest.mark.full
def test_a_frozen_host_holds_up_one_request_and_comes_back(trees, services):
    service = services(trees.job, trees.model, by_command=True).start_all()
    service.running["host1"].send_signal(signal.SIGSTOP)
    try:
        for _ in range(100):
            _, reply = service.client.post({"rows": trees.rows[:3]})
            assert {row["model"] for row in reply["rows"]} == {"guest_only"}
    finally:
        service.running["host1"].send_signal(signal.SIGCONT)
    assert "does not answer in time" in reply["warnings"][0]
    assert service.wait_until("ready").client.score(trees.rows) == trees.expected
    lookups = json.loads(service.count_of("host1").read_text())["lookups"]
    assert lookups <= 3 + len(trees.rows)


@pytest.mark.full
def test_what_keeps_it_from_starting_is_named(trees, services, folder):
    service = services(trees.job, trees.model).start_all()

    def refusal(*arguments, model=trees.model):
        return command("serve", service.path, "--model", model, *arguments, status=2)

    elsewhere = ("--out", folder(), "--http", f"127.0.0.1:{free_port()}")
    assert "in use by another vfl serve" in refusal("--out", service.folder)
    assert "Cannot listen" in refusal("--out", folder(), "--http", f"127.0.0.1:{service.port}")
    assert "does not exist" in refusal(*elsewhere, "--set", "parties.host1.data=lost.csv")
    mixed = run(trees.without_fallback, folder()).out
    assert "trained without that key" in refusal(*elsewhere, model=mixed)
    shutil.copy(trees.model / "bank" / "model.json", mixed / "bank")
    assert "come from different runs" in refusal(*elsewhere, model=mixed)


@pytest.mark.full
def test_the_guides_first_request(folder, services, monkeypatch):
    frame = mixed_customers(500)[["id", "x0", "x2", "x3", "y"]]
    frame = frame.set_axis(["id", "income", "region", "usage", "y"], axis=1)
    job = small_job("vf2boost", [["usage"]], frame.assign(id=frame.id.str[-3:]), scorecard=True)
    for party in job["parties"].values():
        for key in party.keys() & {"data", "validation", "predict"}:
            party[key] = party[key].rename(columns={"id": "customer"})
        party["id"] = "customer"
    service = services(job, run(job, folder()).out)
    monkeypatch.delenv("VFL_API_TOKEN")
    service.start_all()
    (_, line), [reply] = (blocks(GUIDE, each, "Try it on one machine") for each in ("sh", "json"))
    line = line.replace("8080", str(service.port))
    line = line.replace("model/bank/serving", str(service.state("bank")))
    [row] = json.loads(subprocess.check_output(["sh", "-c", f"no_proxy='*' {line}"]))["rows"]
    [shown] = json.loads(reply)["rows"]
    assert [(key, type(row[key])) for key in row] == [(key, type(shown[key])) for key in shown]
