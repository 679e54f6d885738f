"""Runs `vfl serve`: in this process, which is quick and can be watched, or by command."""

import asyncio
import gc
import http.client
import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial

from prometheus_client.parser import text_string_to_metric_families

from tests.jobs import consenting, holdout, mixed_customers, rounds, split_job, write_job
from tests.ports import free_port
from tests.running import VFL, wait_until
from vfl.events import Log
from vfl.launch.child import Parent
from vfl.launch.deployed import credentials_of, keyring_of
from vfl.launch.hangups import Hangups
from vfl.launch.outcomes import Failed, send_outcome
from vfl.ledger.audit import audit
from vfl.ledger.chain import Ledger
from vfl.run.loading import load_job
from vfl.serving import tasks
from vfl.serving.guest import partners, snapshots, switch
from vfl.serving.guest.service import GuestOptions, serve_as_guest
from vfl.serving.host import rows, store
from vfl.serving.host import service as host_service
from vfl.serving.host.service import HostOptions, serve_as_host
from vfl.serving.http.settings import http_settings
from vfl.serving.start import addresses_to_serve
from vfl.transport.line_client import LineClient

TOKEN = "sesame"


def small_job(protocol, hosts=1, frame=None, **keys):
    """Each host lacks a different tenth of the customers."""
    train, validation = holdout(mixed_customers(500) if frame is None else frame)
    keys = {"backend": "plain", **keys, "params": rounds(protocol, 4) | keys.get("params", {})}
    job = split_job(train, protocol, hosts, validation, **keys)
    for party in list(job["parties"].values())[1:]:
        party["data"] = party["data"][len(party["data"]) // 10 :]
    return job


def applicants(job):
    """The guest's `predict` rows, as a client would send them."""
    frame = job["parties"]["bank"]["predict"].drop(columns="y", errors="ignore")
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def as_replies(scores):
    """The rows of a scores.csv, as the service gives them."""
    titles = [name for name in scores if name.startswith("reason_")]
    rows = scores.astype(object).where(scores.notna(), None).to_dict("records")
    for row in rows:
        row.setdefault("model", "federated" if row["matched"] else None)
        if titles:
            reasons = [each for title in titles if (each := row.pop(title))]
            row["reasons"] = reasons if row["model"] else None
        if row["prediction"] is not None and row["prediction"] != row.get("score"):
            whole = isinstance(row["prediction"], float)
            row["prediction"] = str(int(row["prediction"]) if whole else row["prediction"])
    return rows


def replace_file(path, frame):
    frame.to_csv(beside := path.with_suffix(".new"), index=False)
    beside.replace(path)


class Client:
    def __init__(self, port, token=TOKEN, context=None):
        kind = partial(http.client.HTTPSConnection, context=context)
        self.connection = (kind if context else http.client.HTTPConnection)(
            "127.0.0.1", port, timeout=60
        )
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def request(self, path, body=None):
        """Returns the status and the body."""
        try:
            self.connection.request("GET" if body is None else "POST", path, body, self.headers)
            response = self.connection.getresponse()
            return response.status, response.read()
        except (ConnectionResetError, BrokenPipeError):
            # The server closes a connection that has been idle.
            self.connection.close()
            self.connection.request("GET" if body is None else "POST", path, body, self.headers)
            response = self.connection.getresponse()
            return response.status, response.read()

    def post(self, content):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        status, text = self.request("/v1/score", body)
        return status, json.loads(text)

    def score(self, rows, **more):
        status, reply = self.post({"rows": rows, **more})
        assert status == 200, reply
        return reply["rows"]

    def readiness(self):
        try:
            return json.loads(self.request("/readyz")[1])["status"]
        except OSError:
            self.connection.close()
            return None

    def model_id(self):
        return json.loads(self.request("/readyz")[1])["model_id"]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("/metrics")[1].decode())
        samples = (sample for family in families for sample in family.samples)
        return next((s.value for s in samples if s.name == name and s.labels == labels), None)


class _Service:
    """The job's frames become files in `folder`, and the parties' state lies there too."""

    def __init__(self, job, model, folder):
        folder.mkdir(exist_ok=True)
        job = consenting(job)
        self.port, self.address = free_port(), f"127.0.0.1:{free_port()}"
        parties = job["parties"] | {"bank": {"address": self.address} | job["parties"]["bank"]}
        self.path = write_job(job | {"parties": parties}, folder)
        self.names, self.model, self.folder = list(parties), model, folder
        self.client, self.running = Client(self.port), {}
        self._replicas = {"bank": self.client}

    def replica(self, name):
        """Its client."""
        return self._replicas.setdefault(name, Client(free_port()))

    def file_of(self, name):
        return self.folder / f"{name}_data.csv"

    def state(self, name):
        return self.folder / name / "serving"

    def ledger(self, name):
        return Ledger(self.folder / ".vfl" / name)

    def entries(self, name):
        entries, fault = audit(self.ledger(name))
        assert fault is None
        return entries

    def count_of(self, name):
        """That of a host that runs alone."""
        return self.ledger(name).folder / "lookups" / "bank.json"

    def wait_until(self, status="ready"):
        wait_until(lambda: self.check() or self.client.readiness() == status)
        return self

    def start_all(self):
        for name in self.names:
            self.start(name)
        return self.wait_until("ready")

    def close(self):
        with ExitStack() as stack:
            for name in reversed(self.running):
                stack.callback(self.stop, name)


@cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


async def _seal_here(order, emit):
    outcomes, work = [], partial(order.carry_out, Parent(emit, receive=None))
    await asyncio.to_thread(send_outcome, outcomes.append, work)
    if isinstance(outcome := outcomes[0], Failed):
        raise outcome.as_error()
    return outcome.result


class InProcess(_Service):
    """`traffic` has each request to a host, as (host, request, reply)."""

    def __init__(self, job, model, folder, monkeypatch):
        super().__init__(job, model, folder)
        self.events, self.traffic = [], []
        self.hangups = {}
        keep_replying = LineClient.keep_replying

        def recorded(client, reply):
            def replying(request):
                self.traffic.append((client._greeting.name, request, answer := reply(request)))
                return answer

            return keep_replying(client, replying)

        monkeypatch.setenv("VFL_API_TOKEN", TOKEN)
        monkeypatch.setattr(LineClient, "keep_replying", recorded)
        monkeypatch.setattr(store, "run_child", _seal_here)
        monkeypatch.setattr(rows, "run_child", _seal_here)
        monkeypatch.setattr(host_service, "_SECONDS_BETWEEN_SEARCHES", 0.01)
        for module in (tasks, switch, host_service):
            monkeypatch.setattr(module, "_SECONDS_BETWEEN_LOOKS", 0.02)
        monkeypatch.setattr(store, "_SECONDS_BETWEEN_LOOKS", 0.02)
        monkeypatch.setattr(snapshots, "_SECONDS_BETWEEN_LOOKS", 0.02)
        monkeypatch.setattr(partners, "_SECONDS_BETWEEN_POLLS", 0.05)
        monkeypatch.setattr(gc, "freeze", lambda: None)

    def _show(self, name, event):
        self.events += [f"{name}: {text}" for text in event.values()]

    def log(self):
        return "\n".join(self.events)

    def start(self, name, model=None, settings=(), **asked):
        """A host's `model` may be a list. A replica of the guest is named like "bank 2"."""
        job, model = load_job(self.path, settings), model or self.model
        party, log = name.split()[0], Log(partial(self._show, name))
        self.hangups[name] = hangups = Hangups()
        addresses = addresses_to_serve(job, party)
        keyring = keyring_of(job, party, credentials_of(job, party, False, addresses), log)
        if party == "bank":
            port = self.port if name == party else self.replica(name).connection.port
            out = self.folder if name == party else self.folder / name
            listening = http_settings(job, f"127.0.0.1:{port}", False)
            options = GuestOptions(model, out, listening, addresses)._replace(**asked)
            service = serve_as_guest(job, options, keyring, lambda _, it: log.emit(it), hangups)
        else:
            models = model if isinstance(model, list) else [model]
            options = HostOptions(
                models=models, addresses=addresses, **{"out": self.folder} | asked
            )
            service = serve_as_host(job, name, options, keyring, log, hangups)

        async def begin():
            return asyncio.ensure_future(service)

        self.running[name] = asyncio.run_coroutine_threadsafe(begin(), _loop()).result()

    def hang_up(self, name):
        self.hangups[name].note()

    def check(self):
        for task in self.running.values():
            if task.done():
                task.result()

    def error_of(self, name):
        wait_until(self.running[name].done)
        return self.running.pop(name).exception()

    def stop(self, name):
        self.client.connection.close()
        _loop().call_soon_threadsafe((task := self.running.pop(name)).cancel)
        wait_until(task.done)
        with suppress(asyncio.CancelledError):
            task.result()

    def sent(self, kind):
        """The payloads of requests of this kind, and of their replies."""
        return [(ask.payload, reply.payload) for _, ask, reply in self.traffic if ask.name == kind]


class ByCommand(_Service):
    def start(self, name, *arguments, **environment):
        """Without a name, all parties run. A variable that is None is not set."""
        environment = os.environ | {"VFL_API_TOKEN": TOKEN} | environment
        environment = {key: value for key, value in environment.items() if value is not None}
        command = [*VFL, "serve", self.path, "--model", self.model, "--out", self.folder]
        command += ["--http", f"127.0.0.1:{self.port}", *(["--name", name] if name else [])]
        with (self.folder / "log").open("a") as log:
            self.running[name] = subprocess.Popen(
                [*command, *arguments], stdout=log, stderr=log, env=environment
            )
        return self

    def log(self):
        return (self.folder / "log").read_text()

    def check(self):
        assert all(process.poll() is None for process in self.running.values()), self.log()

    def hang_up(self, name):
        self.running[name].send_signal(signal.SIGHUP)

    def kill(self, name):
        (process := self.running.pop(name)).kill()
        process.wait()

    def stop(self, name):
        (process := self.running.pop(name)).terminate()
        try:
            assert process.wait(30) == 0, self.log()
        finally:
            process.kill()
        assert "Traceback" not in self.log(), self.log()


def host_frame(job, name="host1"):
    return job["parties"][name]["data"]


def turn(link, model):
    """In one step, as `ln -sfn` need not."""
    (beside := link.with_suffix(".new")).symlink_to(model)
    beside.replace(link)
    return link


@contextmanager
def under_load(ports, rows, token=TOKEN):
    """Gives the list of all replies, of a client for each port. None may fail."""
    replies, stop = [], threading.Event()

    def ask(port):
        client = Client(port, token)
        while not stop.wait(0.02):
            status, reply = client.post({"rows": rows})
            assert status == 200, reply
            replies.append(reply)

    with ThreadPoolExecutor(len(ports)) as pool:
        clients = [pool.submit(ask, port) for port in ports]
        try:
            yield replies
        finally:
            stop.set()
            for each in clients:
                each.result()
