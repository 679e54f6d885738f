"""Two replicas behind nginx, as docs/serving.md leads through them."""

import http.client
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pandas as pd
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.certificates import Authority, Issued
from tests.compose import COMPOSE, container_of, follow_the_deployment_guide
from tests.jobs import customers, with_keys, write_job
from tests.markdown import blocks
from tests.ports import free_port
from tests.running import ROOT, command, wait_until
from tests.serving import as_replies
from vfl.launch import image
from vfl.ledger.audit import audit
from vfl.ledger.chain import Ledger
from vfl.ledger.pairing import differences
from vfl.report.scores import read_scores
from vfl.serving.http.body import MOST_BYTES

pytestmark = pytest.mark.xdist_group("docker")

TRAIN, START, TRAIN_AGAIN, CHANGE, RESTART = blocks(
    ROOT / "docs/serving.md", "sh", "Two replicas behind nginx"
)
REPLICAS = ("bank1", "bank2")
CLIENTS, SECONDS = 16, 180


class Caller(http.client.HTTPSConnection):
    """It checks nginx's certificate, and sends nothing twice."""

    def __init__(self, example):
        super().__init__("bank", example.port, timeout=60)
        self.trust = ssl.create_default_context(cafile=example.folder / "bank/certs/ca.pem")
        self.headers = {"Authorization": f"Bearer {example.environment['VFL_API_TOKEN']}"}

    def connect(self):
        plain = socket.create_connection(("127.0.0.1", self.port), self.timeout)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock = self.trust.wrap_socket(plain, server_hostname=self.host)

    def ask(self, path, body=None, **headers):
        self.request("GET" if body is None else "POST", path, body, self.headers | headers)
        response = self.getresponse()
        return response.status, response.read()


class Example:
    """The guide's folder, and the shell in which its commands run."""

    def __init__(self, folder, client, frame):
        follow_the_deployment_guide(folder, frame)
        self.folder, self.client, self.port = folder, client, free_port()
        self.project = f"vfl-replicas-{os.getpid()}"
        self.environment = os.environ | {
            "COMPOSE_PROJECT_NAME": self.project,
            "VFL_IMAGE": image.obtain_image(client, "", print),
            "VFL_PORT": str(self.port),
            "no_proxy": "*",
        }
        if "VFL_NGINX_IMAGE" not in os.environ and client.images.list("vfl-stand-in:python"):
            subprocess.run([ROOT / "docker/stand-ins", "nginx"], check=True)
            self.environment["VFL_NGINX_IMAGE"] = "vfl-stand-in:nginx"
        self.set("telco", telco={"max_exposure": 1, "max_lookups": 10**9})

    def set(self, name, keys=(), **parties):
        path = self.folder / name / "job.yaml"
        job = with_keys(yaml.safe_load(path.read_text()), **parties) | dict(keys)
        path.write_text(yaml.safe_dump(job, sort_keys=False))

    def follow(self, lines):
        lines = lines.replace("docker compose", " ".join(COMPOSE)).replace("8443", str(self.port))
        script = f"trap 'env -0 >exported' EXIT\n{lines}"
        keys = {"cwd": self.folder, "env": self.environment, "stdin": subprocess.DEVNULL}
        status = subprocess.call(["sh", "-ec", script], **keys)
        exported = (self.folder / "exported").read_text().split("\0")[:-1]
        self.environment = dict(each.split("=", 1) for each in exported)
        assert status == 0, lines

    def close(self):
        for name in (*REPLICAS, "telco", "nginx"):
            print(f"The end of {name}'s log:", *self.log(name).splitlines()[-15:], sep="\n  ")
        self.follow("docker compose down --volumes --timeout 0")

    def container(self, name):
        return container_of(self.client, self.project, name)

    def log(self, name):
        try:
            return self.container(name).logs().decode()
        except ValueError:
            return ""

    def address(self, name):
        [network] = self.container(name).attrs["NetworkSettings"]["Networks"].values()
        return network["IPAddress"]

    def ask(self, *request, **headers):
        with closing(Caller(self)) as caller:
            return caller.ask(*request, **headers)

    def model_id(self, version):
        return json.loads((self.folder / "bank/out" / version / "report.json").read_text())["run"]

    def train_another(self):
        self.set("bank", {"params": {"n_estimators": 30, "max_depth": 2}})
        self.follow(TRAIN_AGAIN)

    def change_to(self, version):
        self.follow(CHANGE.replace("v2", version))
        ready = {"status": "ready", "model_id": self.model_id(version)}

        def has_changed():
            time.sleep(0.25)
            return all(json.loads(self.ask(f"/{name}/readyz")[1]) == ready for name in REPLICAS)

        wait_until(has_changed)

    def fallbacks(self, name):
        families = text_string_to_metric_families(self.ask(f"/{name}/metrics")[1].decode())
        [family] = (each for each in families if each.name == "vfl_fallbacks")
        return Counter({each.labels["cause"]: int(each.value) for each in family.samples})


@contextmanager
def calling(example, rows, clients, pause):
    """Gives a list of (the rows' positions, the status or error, the body, the seconds)."""
    calls, stop = [], threading.Event()

    def call(number):
        caller, random = Caller(example), np.random.default_rng(number)
        while not stop.wait(pause):
            some = random.integers(len(rows), size=random.choice([1, 1, 1, 20])).tolist()
            body, started = json.dumps({"rows": [rows[at] for at in some]}), time.perf_counter()
            try:
                outcome = caller.ask("/v1/score", body.encode())
            except (OSError, http.client.HTTPException) as error:
                outcome = repr(error), b""
            calls.append((some, *outcome, time.perf_counter() - started))
            # Clients come and go, so that certificates are checked all along.
            if outcome[0] != 200 or random.random() < 0.02:
                caller.close()
        caller.close()

    with ThreadPoolExecutor(clients) as pool:
        callers = [pool.submit(call, number) for number in range(clients)]
        try:
            yield calls
        finally:
            stop.set()
            for each in callers:
                each.result()


def require_right(calls, expected):
    """`expected` has the rows of each model. Returns how many replies each has given."""
    assert Counter(status for _, status, _, _ in calls) == {200: len(calls)}
    models = Counter()
    for some, _, body, _ in calls:
        model = (reply := json.loads(body))["model_id"]
        assert reply == {"model_id": model, "rows": [expected[model][at] for at in some]}
        models[model] += 1
    assert models.keys() == expected.keys()
    first, second = expected.values()
    assert first != second
    return models


def as_rows(frame):
    return frame[["id", "x0", "x1"]].rename(columns={"id": "customer"}).to_dict("records")


@pytest.mark.full
def test_the_model_changes_and_a_replica_moves_while_all_are_answered(tmp_path, client):
    with closing(Example(tmp_path, client, frame := customers())) as example:
        example.follow(TRAIN)
        # It has a low address, which the replica will get when it restarts.
        lodger = client.containers.run(
            example.environment["VFL_IMAGE"],
            entrypoint="sleep 600",
            network=f"{example.project}_default",
            detach=True,
        )
        try:
            example.follow(START)
            example.train_another()
        finally:
            lodger.remove(v=True, force=True)
        scores = {
            example.model_id(each): read_scores(tmp_path / "bank/out" / each / "bank/scores.csv")
            for each in ("v1", "v2")
        }
        rows = as_rows(frame.set_index("id").loc[scores[example.model_id("v1")].id].reset_index())
        with calling(example, rows, clients=2, pause=0.05) as calls:
            example.change_to("v2")
            before = example.address("bank1")
            example.follow(RESTART)
            after = example.address("bank1")
            assert after != before
            wait_until(lambda: f'replicas="{after}:8080" said="200"' in example.log("nginx"))
        require_right(calls, {model: as_replies(each) for model, each in scores.items()})

        body = json.dumps({"rows": rows[:1]}).encode()
        assert example.ask("/v1/score", body.ljust(MOST_BYTES))[0] == 200
        too_long = {"Content-Length": str(MOST_BYTES + 1)}
        assert example.ask("/v1/score?c000001", b"", **too_long)[0] == 413
        assert example.ask("/c000001", Referer="c000001")[0] == 404
        assert example.ask("/v1/score", body, Authorization="Bearer c000001")[0] == 401
        assert example.ask("/bank1/metrics", Authorization="")[0] == 401
        example.container("telco").stop(timeout=0)
        status, reply = example.ask("/v1/score", body)
        assert (status, b"telco" in reply) == (503, True)
        wait_until(lambda: 'said="503, 503"' in example.log("nginx"))
        assert "c000" not in example.log("nginx")

        # It has had a SIGHUP, and is still started again.
        (second := example.container("bank2")).exec_run(["sh", "-c", "kill 1"])
        wait_until(lambda: second.reload() or second.attrs["RestartCount"])


class Certificates:
    """Those of both parties, and that of nginx, which keeps its key."""

    def __init__(self, folder):
        self.folder, self.authority = folder, Authority(folder)
        self.key = Issued("bank").key
        for name in ("bank", "telco"):
            shutil.copy(folder / "ca.pem", folder / name / "certs")

    def issue(self, seconds):
        keys = {"by": self.authority.root, "days": (-1, seconds / 86400)}
        for name in ("bank", "telco"):
            self._put(Issued(name, **keys), f"{name}/certs/{name}.crt", f"{name}/certs/{name}.key")
        self._put(Issued("bank", key=self.key, **keys), "bank/https/cert.pem", "bank/https/key.pem")

    def _put(self, issued, *paths):
        own = issued.credentials(b"")
        for path, content in zip(paths, (own.certificate, own.key), strict=True):
            (beside := self.folder / "new.pem").write_bytes(content)
            beside.replace(self.folder / path)


def predicted(example, version, rows):
    """By `vfl predict`, with both parts of the model on one machine."""
    folder, model = example.folder, example.folder / "predicted" / version
    shutil.copytree(folder / "bank/out" / version / "bank", model / "bank")
    shutil.copytree(folder / "telco/out" / example.model_id(version) / "telco", model / "telco")
    job = {"unmatched": "guest_only", "parties": {}}
    for name in ("bank", "telco"):
        own = yaml.safe_load((folder / name / "job.yaml").read_text())["parties"][name]
        job["parties"][name] = {"role": own["role"], "id": own["id"]}
    data = {"data": str(folder / "telco/telco.csv")}
    job = with_keys(job, bank={"predict": pd.DataFrame(rows)}, telco=data)
    command("predict", write_job(job, model), "--model", model, "--out", model / "out")
    by_id = {row["id"]: row for row in as_replies(read_scores(model / "out/bank/scores.csv"))}
    return [by_id[row["customer"]] for row in rows]


@pytest.mark.long
def test_no_failure_and_no_fallback_through_changes_renewals_and_a_restart(tmp_path, client):
    frame = customers(6000, 14)
    # The telco lacks every tenth applicant.
    applicants = frame[:1000].assign(id=lambda own: own.id.mask(own.index % 10 == 0, "x" + own.id))
    rows = as_rows(applicants)
    with closing(Example(tmp_path, client, frame)) as example:
        example.set("bank", {"unmatched": "guest_only"})
        example.follow(TRAIN)
        example.train_another()
        expected = {example.model_id(each): predicted(example, each, rows) for each in ("v1", "v2")}
        # No process is to know a certificate that outlasts the run.
        example.follow("docker compose stop telco")
        certificates, lifetime = Certificates(tmp_path), 40 + SECONDS / 3
        certificates.issue(lifetime)
        expiry = time.monotonic() + lifetime
        example.follow(START)
        started, fallbacks, times = time.monotonic(), Counter(), {}

        def at(share, event):
            time.sleep(max(0, started + share * SECONDS - time.monotonic()))
            times[event] = round(time.monotonic() - started)

        with calling(example, rows, CLIENTS, pause=0) as calls:
            at(0.1, "the renewal")
            certificates.issue(90 * 86400)
            assert time.monotonic() < expiry - 5, "The machine is too slow for this schedule."
            at(0.2, "the change")
            example.change_to("v2")
            at((expiry + 1 - started) / SECONDS, "the old certificates are past")
            at(0.65, "the change back")
            example.change_to("v1")
            at(0.8, "the restart")
            fallbacks.update(example.fallbacks("bank1"))
            example.follow(RESTART)
            at(max(1, (time.monotonic() + 5 - started) / SECONDS), "the end")
        for name in REPLICAS:
            fallbacks.update(example.fallbacks(name))
        log = example.log("nginx").splitlines()
        passed_on = sum(" POST " in line and "," in line for line in log)
        example.follow("docker compose stop")
    print(f"\n{CLIENTS} clients. Seconds until {times}")
    print(f"Requests by status: {dict(Counter(status for _, status, _, _ in calls))}")
    print(f"The longest took {max(call[-1] for call in calls):.2f} s.")
    print(f"nginx passed {passed_on} on to the other replica. Fall-backs: {dict(fallbacks)}")
    print(f"Replies by model: {dict(require_right(calls, expected))}")
    assert {cause for cause, count in fallbacks.items() if count} == {"unmatched"}
    entries = {name: audit(Ledger(tmp_path / name / "out/.state")) for name in ("bank", "telco")}
    assert [fault for _, fault in entries.values()] == [None, None]
    assert not list(differences("bank", entries["bank"][0], entries["telco"][0]))
