"""The Compose examples, as the guides lead through them."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import textwrap
from itertools import product

import numpy as np
import pandas as pd
import pytest

from tests.compose import COMPOSE, container_of, follow_the_deployment_guide
from tests.jobs import customers, with_keys
from tests.markdown import blocks
from tests.marks import long, slow
from tests.ports import free_port
from tests.running import ROOT, command, read_table, run, wait_until
from vfl.launch import image
from vfl.ledger.audit import audit
from vfl.ledger.chain import Ledger
from vfl.ledger.pairing import differences

pytestmark = pytest.mark.xdist_group("docker")


def follow_the_dask_guide(folder):
    job = folder / "telco" / "job.yaml"
    [engine], [lines] = (
        blocks(ROOT / "docs/deployment.md", each, "Use a Dask cluster") for each in ("yaml", "sh")
    )
    text, count = re.subn(
        r"(    role: host\n)", rf"\1{textwrap.indent(engine, '    ')}", job.read_text()
    )
    assert count == 1
    job.write_text(text)
    *steps, _ = lines.splitlines()
    subprocess.run(["sh", "-ec", "\n".join(steps)], cwd=folder, check=True, capture_output=True)


@contextlib.contextmanager
def composed(folder, client, *files, **settings):
    """Gives the containers of the bank and of the telco."""
    project = f"vfl-test-{os.getpid()}"
    call = [*COMPOSE, "--project-name", project, *(f"--file={file}" for file in files)]
    settings |= {
        "VFL_IMAGE": image.obtain_image(client, "dask" * ("compose.dask.yaml" in files), print),
        "VFL_USER": f"{os.getuid()}:{os.getgid()}",
    }
    with contextlib.ExitStack() as stack:
        keys = {"cwd": folder, "env": os.environ | settings}
        stack.callback(subprocess.run, [*call, "down", "--volumes", "--timeout", "1"], **keys)
        stack.callback(subprocess.run, [*call, "logs", "--tail", "20"], **keys)
        subprocess.run([*call, "up", "--detach"], check=True, **keys)
        yield [container_of(client, project, name) for name in ("bank", "telco")]


def compose(folder, client, *files, **settings):
    """Returns the exit status of the bank and of the telco."""
    with composed(folder, client, *files, **settings) as containers:
        return [each.wait(timeout=600)["StatusCode"] for each in containers]


@pytest.fixture(scope="module")
def plain(tmp_path_factory, client):
    """The folder of the deployment guide, after training."""
    follow_the_deployment_guide(folder := tmp_path_factory.mktemp("plain"), customers())
    for name in ("bank", "telco"):
        command("check", f"{name}/job.yaml", "--name", name, cwd=folder)
    assert compose(folder, client, "compose.yaml") == [0, 0]
    return folder


@pytest.mark.full
def test_two_organisations_and_then_one_with_a_cluster(tmp_path, client, plain):
    assert (
        json.loads((plain / "bank/out/report.json").read_text())["metrics"]["validation"]["auc"]
        > 0.75
    )

    follow_the_deployment_guide(spread := tmp_path, customers())
    follow_the_dask_guide(spread)
    assert compose(spread, client, "compose.yaml", "compose.dask.yaml") == [0, 0]
    assert (
        json.loads((spread / "telco/out/report.json").read_text())["parties"]["telco"]["engine"]
        == "dask"
    )
    assert (
        len({(folder / "bank/out/bank/scores.csv").read_bytes() for folder in (plain, spread)}) == 1
    )
    assert not list((spread / "telco" / "spool").iterdir())


@pytest.mark.full
def test_the_trained_model_is_served_over_https(tmp_path, client, plain):
    shutil.copytree(plain, tmp_path, dirs_exist_ok=True)
    model = json.loads((tmp_path / "bank/out/report.json").read_text())["run"]
    expected = read_table(tmp_path / "bank/out/bank/scores.csv")
    rows = customers().set_index("id").loc[expected.id, ["x0", "x1"]].reset_index(names="customer")
    settings = {"VFL_API_TOKEN": "sesame", "VFL_PORT": str(free_port())}
    [guide] = blocks(ROOT / "docs/serving.md", "sh", "With Compose")
    *_, wait, schema = guide.replace("\\\n", "").replace("8443", settings["VFL_PORT"]).splitlines()
    score = schema.replace("openapi.json", "v1/score")
    score += " --header 'Content-Type: application/json' --data @-"

    def curl(line, body=""):
        keys = {"cwd": tmp_path, "env": os.environ | settings | {"no_proxy": "*"}, "text": True}
        return json.loads(subprocess.check_output(["sh", "-c", line], input=body, **keys))

    files = ("compose.yaml", "compose.serve.yaml")
    with composed(tmp_path, client, *files, **settings) as (_, telco):
        for _ in range(2):
            assert curl(wait) == {"status": "ready", "model_id": model}
            reply = curl(score, json.dumps({"rows": rows.to_dict("records")}))
            assert [row["score"] for row in reply["rows"]] == expected.score.tolist()
            telco.restart()
        assert "/v1/score" in curl(schema)["paths"]
        assert telco.logs().count(b"Sealing") == 1
        for name in ("bank", "telco"):
            assert '"serve"' in (tmp_path / name / "out/.state/ledger.jsonl").read_text()
        with pytest.raises(subprocess.CalledProcessError):
            curl(schema.replace("$VFL_API_TOKEN", "wrong"))


def memory_of_the_host(telco):
    """That of the process which stands by, in KiB."""
    [own] = (
        each for each in telco.top(ps_args="-o pid,rss,args")["Processes"] if "-m vfl" in each[2]
    )
    return int(own[0]), int(own[1])


@pytest.mark.parametrize(("depths", "kills"), [*slow(([2], [1])), *long(([2, 3, 4, 5], [4, 12]))])
def test_a_sweep_runs_against_one_host_that_stands_by(tmp_path, folder, client, depths, kills):
    follow_the_deployment_guide(tmp_path, customers(6000, 14))
    rates = [0.1, 0.2, 0.3, 0.4, 0.5] if len(depths) > 1 else [0.1, 0.2, 0.3]
    sweep = (ROOT / "examples/sweep.py").read_text()
    sweep = sweep.replace("[2, 3, 4, 5], [0.1, 0.2, 0.3, 0.4, 0.5]", f"{depths}, {rates}")
    (tmp_path / "bank/sweep.py").write_text(sweep)
    grid = list(product(depths, rates))
    outs = [tmp_path / f"bank/out/depth-{depth}-rate-{rate}" for depth, rate in grid]

    with composed(tmp_path, client, "compose.yaml", "compose.host.yaml") as (bank, telco):
        memory = []
        for number in kills:
            wait_until((outs[number] / "bank/checkpoints/1.npz").exists, 300)
            bank.kill()
            bank.wait(timeout=60)
            memory.append(memory_of_the_host(telco))
            bank.start()
        assert bank.wait(timeout=500)["StatusCode"] == 0
        wait_until(lambda: telco.logs().count(b"The run has finished") == len(grid))
        memory.append(memory_of_the_host(telco))
        telco.stop(timeout=20)
        assert telco.wait()["StatusCode"] == 0
    print(f"The host's process and its KiB after each kill, and at the end: {memory}")
    assert memory[-1] == (memory[0][0], pytest.approx(memory[0][1], rel=0.02))

    entries = {}
    for name in ("bank", "telco"):
        entries[name], fault = audit(Ledger(tmp_path / name / "out/.state"))
        assert fault is None
    assert [each.outcome for each in entries["bank"]].count("killed") == len(kills)
    assert list(differences("bank", entries["bank"], entries["telco"])) == []
    print(f"The total exposure is {entries['telco'][-1].exposure['total']:.2f}.")
    parties = {
        "bank": {"role": "guest", "data": tmp_path / "bank/bank.csv", "label": "default"},
        "telco": {"role": "host", "data": tmp_path / "telco/telco.csv"},
    }
    job = with_keys({"parties": parties}, bank={"id": "customer"}, telco={"id": "customer"})
    for (depth, rate), out in zip(grid, outs, strict=True):
        local = run(job | {"params": {"max_depth": depth, "learning_rate": rate}}, folder())
        assert local.scores_file.read_bytes() == (out / "bank/scores.csv").read_bytes()
        identifier = json.loads((out / "report.json").read_text())["run"]
        assert (tmp_path / "telco/out" / identifier / "telco/model.json").is_file()


@pytest.mark.long
def test_a_cluster_runs_under_a_memory_limit_that_kills_the_local_engine(tmp_path, client):
    """The telco's table alone takes 915 MiB as floats."""
    frame = customers(300_000)
    wide = np.random.default_rng(0).integers(0, 8, (len(frame), 400), np.int8)
    follow_the_deployment_guide(tmp_path, frame.join(pd.DataFrame(wide).add_prefix("z")))
    for job in tmp_path.glob("*/job.yaml"):
        job.write_text(
            re.sub("params: .*\n", "", job.read_text())
            + "params: {n_estimators: 2, max_depth: 2}\ntimeout: 45\n"
        )
    files = ("compose.yaml", "compose.dask.yaml")
    (tmp_path / "telco" / "spool").mkdir()
    assert compose(tmp_path, client, *files, VFL_MEMORY="512m") == [1, 137]
    (tmp_path / "telco" / "spool").rmdir()
    follow_the_dask_guide(tmp_path)
    assert compose(tmp_path, client, *files, VFL_MEMORY="512m") == [0, 0]
    report = json.loads((tmp_path / "telco/out/report.json").read_text())
    print(f"The party's own process took {report['parties']['telco']['peak_memory'] >> 20} MiB.")
