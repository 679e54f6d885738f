"""`vfl simulate`. Only containers that a test started are touched."""

import json
import os
import signal
import socket

import pytest

from tests.jobs import HIDDEN, PAIR, PROTOCOLS, customers, rounds, split_job, with_keys, write_job
from tests.marks import long
from tests.running import command, finish, run, start, wait_until
from vfl import RunError
from vfl.launch import image

# With two hosts the job is large, so CI has that on vflwc alone.
OTHERS = [each for each in PROTOCOLS if each != "vflwc"]
in_docker = pytest.mark.xdist_group("docker")


def own_containers(client, folder):
    """Those of the run whose data lies in `folder`."""
    listed = client.api.containers(all=True, filters={"label": "vfl.run"})
    runs = {
        each["Labels"]["vfl.run"]
        for each in listed
        if any(str(folder) in mount["Source"] for mount in each["Mounts"])
    }
    return {
        each["Names"][0].rpartition("-")[2]: each
        for each in listed
        if each["Labels"]["vfl.run"] in runs
    }


def start_endless(client, tmp_path):
    path = write_job(split_job(customers(), "vflwc", params={"epochs": 1_000_000}), tmp_path)
    process = start("simulate", path, "--out", tmp_path / "out")
    wait_until(
        lambda: (
            [each["State"] for each in own_containers(client, tmp_path).values()] == ["running"] * 2
        )
    )
    containers = {
        name: client.containers.get(each["Id"])
        for name, each in own_containers(client, tmp_path).items()
    }
    wait_until(lambda: containers["bank"].exec_run("ls out/bank/checkpoints").exit_code == 0)
    return process, containers


def assert_nothing_left(client, containers):
    ours = {"label": f"vfl.run={containers['bank'].labels['vfl.run']}"}
    assert (
        client.containers.list(all=True, filters=ours) == client.networks.list(filters=ours) == []
    )
    volumes = {mount.get("Name") for each in containers.values() for mount in each.attrs["Mounts"]}
    assert not volumes & {volume.name for volume in client.volumes.list()}


@pytest.mark.full
@in_docker
@pytest.mark.usefixtures("client")
@pytest.mark.parametrize(
    ("protocol", "hosts"),
    [
        ("stackboost", 1),
        ("vflwc", 2),
        *long(*((each, 1) for each in (*OTHERS, PAIR, HIDDEN[1]) if each != "stackboost")),
        *long(("vflwc", 1), *((each, 2) for each in OTHERS)),
    ],
)
def test_containers_give_the_scores_of_train_and_count_the_same_bytes(tmp_path, protocol, hosts):
    path = write_job(
        split_job(
            customers(30_000 if hosts == 2 else 300, 6), protocol, hosts, params=rounds(protocol, 4)
        ),
        tmp_path,
    )
    (tmp_path / "host1_data.csv").chmod(0o600)
    command("simulate", path, "--out", tmp_path / "out")
    scores = tmp_path / "out" / "bank" / "scores.csv"
    assert scores.read_bytes() == run(path, tmp_path / "here").scores_file.read_bytes()
    assert (scores.stat().st_uid, scores.stat().st_mode & 0o777) == (os.getuid(), 0o600)
    sizes = json.loads((tmp_path / "out" / "report.json").read_text())["bytes"]
    print(protocol, hosts, sizes["total"], sizes["wire"])
    assert sizes["wire"] > sizes["total"]
    if hosts == 2:
        assert 1e7 < sizes["total"] > sizes["wire"] / 1.1


@pytest.mark.full
@in_docker
@pytest.mark.usefixtures("client")
def test_containers_on_bfv_give_the_scores_of_elgamal(tmp_path):
    path = write_job(split_job(customers(4000, 6), "vflwc", params=rounds("vflwc", 3)), tmp_path)
    command("simulate", path, "--set", "backend=bfv", "--out", tmp_path / "out")
    scores = tmp_path / "out" / "bank" / "scores.csv"
    assert scores.read_bytes() == run(path, tmp_path / "here").scores_file.read_bytes()


@pytest.mark.full
@in_docker
@pytest.mark.usefixtures("client")
def test_containers_give_the_scorecard_of_train(tmp_path):
    job = split_job(customers(), HIDDEN[0], params={"max_depth": 1}, scorecard=True)
    path = write_job(
        with_keys(job, host1={"monotone": {"x2": 1}, "disclose": {"x3": "usage"}}), tmp_path
    )
    command("simulate", path, "--out", tmp_path / "out")
    here = run(path, tmp_path / "here").out
    for name in ("bank/scorecard.csv", "host1/scorecard.csv", "bank/scores.csv"):
        assert (tmp_path / "out" / name).read_text() == (here / name).read_text()
    kept = {path.name for path in (tmp_path / "out" / "bank").iterdir()}
    assert kept >= {path.name for path in (here / "bank").iterdir()} - {"checkpoints"}


@pytest.mark.full
@in_docker
def test_a_container_has_only_its_own_data_and_ctrl_c_removes_it(tmp_path, client):
    process, containers = start_endless(client, tmp_path)
    try:

        def shell(line):
            return containers["host1"].exec_run(["sh", "-c", line]).output.decode().strip()

        assert (
            shell("find / -name bank_data.csv -o -name host1_data.csv 2>/dev/null")
            == "/data/data/host1_data.csv"
        )
        assert "bank_data" not in shell("cat job.yaml")
        assert shell("awk '$2 ~ /^.data/ {print substr($4, 1, 2)}' /proc/mounts") == "ro"
        assert shell("id -u") != "0"
        assert shell("which gcc cc rustc cargo; pip list 2>/dev/null | grep -i torch") == ""
        [network] = containers["host1"].attrs["NetworkSettings"]["Networks"]
        assert client.networks.get(network).attrs["Internal"]
    finally:
        process.send_signal(signal.SIGINT)
        finish(process, 130)
    assert_nothing_left(client, containers)


@pytest.mark.full
@in_docker
def test_a_killed_container_is_named_with_its_last_lines(tmp_path, client):
    process, containers = start_endless(client, tmp_path)
    containers["host1"].kill()
    printed = finish(process, 1, patience=30)
    assert "host1 was killed" in printed
    assert "round: " in printed.partition("Its last log lines")[2]
    assert_nothing_left(client, containers)


@pytest.mark.full
@in_docker
def test_running_out_of_memory_is_named(tmp_path, client):
    path = write_job(split_job(customers(), "vflwc"), tmp_path)
    printed = command(
        "simulate", path, "--set", "parties.bank.memory=30MiB", "--out", tmp_path / "out", status=1
    )
    assert "bank ran out of memory. Raise `parties.bank.memory`" in printed
    assert own_containers(client, tmp_path) == {}


@pytest.mark.full
@in_docker
def test_a_failed_build_shows_its_last_lines(tmp_path, client):
    path = write_job(split_job(customers(), "vflwc"), tmp_path)
    # The finished image has no cargo, so it fails as a base for the first stage.
    without_rust = image.obtain_image(client, "", print)
    printed = command(
        "simulate", path, "--out", tmp_path / "out", status=1, VFL_RUST_IMAGE=without_rust
    )
    assert "could not be built" in printed
    assert "cargo: not found" in printed


def test_no_daemon_is_one_clear_error(tmp_path):
    path = write_job(split_job(customers(), "vflwc"), tmp_path)
    printed = command(
        "simulate",
        path,
        "--out",
        tmp_path / "out",
        status=1,
        DOCKER_HOST=f"unix://{tmp_path}/absent.sock",
    )
    assert "No Docker daemon answers" in printed


def test_no_permission_is_one_clear_error(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/guarded.sock")
    monkeypatch.setattr(socket.socket, "connect", refuse)
    with pytest.raises(RunError, match="no permission to use Docker"):
        image.connect()


@pytest.mark.full
@in_docker
def test_a_simulated_party_starts_its_workers_in_its_container(tmp_path, client):
    job = split_job(customers(), "vflwc", params={"epochs": 2})
    expected = run(job, tmp_path / "local").scores_file.read_bytes()
    job["parties"]["host1"]["engine"] = {"name": "dask", "workers": 2}
    path = write_job(job, tmp_path)
    assert "host1: Dask runs 2" in command("simulate", path, "--out", tmp_path / "out")
    assert (tmp_path / "out/bank/scores.csv").read_bytes() == expected
    remote = "parties.host1.engine={name: dask, address: '127.0.0.1:1'}"
    assert "`engine.workers` instead" in command(
        "simulate", path, "--set", remote, "--out", tmp_path / "no", status=2
    )
