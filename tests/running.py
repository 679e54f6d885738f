"""Runs a job in threads of this process, which is quick and can be watched, or by command."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from packaging.version import Version

from tests.jobs import consenting, for_few_customers
from tests.ports import free_port
from vfl.errors import Error
from vfl.job.schema import STATE_FOLDER
from vfl.launch.deployed import run_party
from vfl.launch.outcomes import Finished
from vfl.launch.runs import run_parties
from vfl.launch.threads import Threads
from vfl.report.files import write_report
from vfl.report.scores import read_scores
from vfl.results import Report
from vfl.run.loading import load_job
from vfl.run.session import Session
from vfl.run.task import Task

ROOT = Path(__file__).parents[1]
VFL = [sys.executable, "-m", "vfl"]


# From 3.1 on pandas reads numbers exactly by default, and warns of this option.
_EXACT = {} if Version(pd.__version__) >= Version("3.1") else {"float_precision": "round_trip"}


def read_table(path):
    """Only an empty cell is missing, and numbers keep their last bit."""
    return pd.read_csv(path, keep_default_na=False, na_values="", **_EXACT)


@dataclass
class Run:
    out: Path
    report: dict
    # Of (sender, receiver, message).
    messages: list
    events: list
    # Each party's own report.
    views: dict

    @property
    def scores_file(self):
        return self.out / self.report["guest"] / "scores.csv"

    @property
    def scores(self):
        return read_scores(self.scores_file)

    @property
    def validation(self):
        return self.report["metrics"]["validation"]

    def part(self, party):
        return json.loads((self.out / party / "model.json").read_text())

    def table(self, party, name):
        return read_table(self.out / party / f"{name}.csv")

    def said(self, kind):
        return "\n".join(event[kind] for event in self.events if kind in event)


def run(job, out, watch=lambda name, event: None, alter=None, **asked):
    """The parties talk gRPC on loopback, as they do in `vfl train`.

    `alter` takes the sender, the receiver and a packet, and returns the packet to deliver.
    What else is `asked` goes to the `Task`.
    """
    messages, events, views = [], [], {}

    class Watched(Threads):
        def handle(self, name, update):
            if isinstance(update, Finished):
                views[name] = update.result

        def session(self, name, emit):
            session = super().session(name, lambda event: (watch(name, event), emit(event)))
            for link in session.network.links.values():

                def send(message, link=link, deliver=link.send):
                    messages.append((name, link.peer, message))
                    deliver(message if alter is None else alter(name, link.peer, message))

                link.send = send
            return session

    task = Task(out=out, **asked)
    loaded = load_job(job, to_screen=task.screen)
    with tempfile.TemporaryDirectory() as state:
        # Jobs that are no files would all share their aliases, in the working directory.
        own = {
            name: party.model_copy(update={"state": Path(state, name)})
            for name, party in loaded.parties.items()
            if party.state.is_relative_to(STATE_FOLDER.absolute())
        }
        loaded = loaded.model_copy(update={"parties": loaded.parties | own})
        _, report = run_parties(loaded, task, Watched, lambda _, event: events.append(event))
    return Run(out, report.as_json(), messages, events, views)


def run_alone(jobs, outs, **asked):
    """Each party with its own job and folder, as with --name. Returns its report or its error."""

    class Joined(Session):
        """No process ends here, so the work of a party that failed would go on in the next test."""

        def run(self, addresses):
            try:
                return super().run(addresses)
            finally:
                self.wait_for_work()

    def run_one(name):
        job, task = load_job(jobs[name]), Task(out=outs[name], **asked)
        try:
            return run_party(job, name, task, lambda _: None, insecure=False, allow_plain=True)
        except Error as error:
            return error

    with patch("vfl.launch.deployed.Session", Joined), ThreadPoolExecutor(len(jobs)) as threads:
        return dict(zip(jobs, threads.map(run_one, jobs), strict=True))


def page_of(report, folder):
    """Writes a report from its JSON, and returns the page."""
    write_report(folder, Report.model_validate(report))
    return (folder / "report.html").read_text()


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


def children_of(process):
    """The process ids, by title."""
    pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    commands = {int(pid): Path(f"/proc/{pid}/cmdline").read_text() for pid in pids}
    titles = {
        re.search("vfl-(log|(party|serve)=[^\0]+)", each)[0]: pid for pid, each in commands.items()
    }
    assert len(titles) == len(pids), commands
    return titles


def wait_until(condition, patience=120):
    deadline = time.monotonic() + patience
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def deploy(job, consents=True):
    """A copy of the job, with an address on loopback for the guest and any coordinator."""
    job = for_few_customers(consenting(job) if consents else job)
    if job["protocol"] == "hetero_lr":
        job["parties"]["notary"] = {"role": "coordinator"}
    for party in job["parties"].values():
        if party["role"] != "host":
            party["address"] = f"127.0.0.1:{free_port()}"
    return job


def figures(*arguments):
    """The numbers that a Python program prints."""
    words = subprocess.check_output([sys.executable, *arguments], text=True).split()
    found = [float(word) for word in words if word[-1].isdigit()]
    assert found
    return found
