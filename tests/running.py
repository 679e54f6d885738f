"""Runs a job in threads of this process, which is quick and can be watched, or by command."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from vfl.errors import PeerError
from vfl.job.loading import load_job
from vfl.launch.staging import stage
from vfl.party.session import Session
from vfl.party.task import Task
from vfl.report.scores import read_scores
from vfl.report.views import join_views

ROOT = Path(__file__).parents[1]
VFL = [sys.executable, "-m", "vfl"]


@dataclass
class Run:
    out: Path
    report: dict
    # Of (sender, receiver, message).
    messages: list
    events: list

    @property
    def scores_file(self):
        return self.out / self.report["guest"] / "scores.csv"

    @property
    def scores(self):
        return read_scores(self.scores_file)

    @property
    def validation(self):
        return self.report["metrics"]["validation"]

    def share(self, party):
        return json.loads((self.out / party / "model.json").read_text())

    def said(self, kind):
        return "\n".join(event[kind] for event in self.events if kind in event)


def run(job, out, model=None, resume=False, watch=lambda name, event: None):
    """The parties talk gRPC on loopback, as they do in `vfl train`."""
    (scratch := out / "staged").mkdir(parents=True, exist_ok=True)
    job = stage(load_job(job), scratch, training=model is None)
    task, messages, events = Task(out=out, model=model, resume=resume), [], []

    def start(name):
        def emit(event):
            events.append(event)
            watch(name, event)

        session = Session(job, name, task, emit)
        for link in session.network.links.values():

            def send(message, link=link, deliver=link.send):
                messages.append((name, link.peer, message))
                deliver(message)

            link.send = send
        return session

    sessions = {name: start(name) for name in job.parties}
    listeners = {name: each.network for name, each in sessions.items() if each.network.callers}
    addresses = {
        name: f"127.0.0.1:{each.listen('127.0.0.1:0')}" for name, each in listeners.items()
    }
    with ThreadPoolExecutor(len(sessions)) as pool:
        futures = {name: pool.submit(each.run, addresses) for name, each in sessions.items()}
    errors = [future.exception() for future in futures.values() if future.exception()]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, PeerError))
    views = {name: future.result() for name, future in futures.items()}
    return Run(out, join_views(views, job.guest, 0), messages, events)


def start(*arguments, cwd=None, **environment):
    return subprocess.Popen(
        [*VFL, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0, patience=600):
    """Returns all that the command printed."""
    try:
        text = "".join(process.communicate(timeout=patience))
    finally:
        process.kill()
    assert process.returncode == status, text
    assert "Traceback" not in text, text
    return text


def command(*arguments, status=0, **keys):
    return finish(start(*arguments, **keys), status)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, patience=120):
    deadline = time.monotonic() + patience
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def deploy(job):
    """Gives the guest and any coordinator an address on loopback."""
    if job["protocol"] == "hetero_lr":
        job["parties"]["notary"] = {"role": "coordinator"}
    for party in job["parties"].values():
        if party["role"] != "host":
            party["address"] = f"127.0.0.1:{free_port()}"
    return job
