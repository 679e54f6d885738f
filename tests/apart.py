"""Parties that each run alone, again and again, with a `state` that lasts."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from tests.jobs import with_keys, write_job
from tests.ports import free_port
from tests.running import run_alone
from vfl.errors import Error, RefusalError
from vfl.ledger.audit import audit
from vfl.ledger.chain import Ledger
from vfl.transport.link import Link


@dataclass
class Ended:
    out: Path
    # By party, its report or its error.
    ends: dict
    # Of (receiver, packet).
    sent: list

    @property
    def errors(self):
        return {name: each for name, each in self.ends.items() if isinstance(each, Error)}

    def passed(self):
        assert self.errors == {}, self.errors
        return self

    def refused_by(self, term, host="host1"):
        """The guest is told which term."""
        assert isinstance(self.ends[host], RefusalError), self.errors
        assert f"`{term}`" in str(self.ends["bank"])
        return self

    def heard_by(self, receiver, name):
        packets = (packet for to, packet in self.sent if to == receiver)
        return [each.payload for each in packets if each.name.rpartition("/")[2] == name]

    def report(self, name):
        return json.loads((self.out / name / "report.json").read_text())

    @property
    def total(self):
        return self.report("host1")["exposure"]["columns"]["host1"]["total"]["median"]


class Apart:
    def __init__(self, folder):
        self.folder = folder
        # It is called before each packet leaves, with its receiver.
        self.watch = lambda receiver, packet: None

    def state(self, name):
        return self.folder / "state" / name

    def entries(self, name):
        entries, fault = audit(Ledger(self.state(name)))
        assert fault is None
        return entries

    def write(self, job, **terms):
        """`terms` are those of host1."""
        own = {name: {"state": str(self.state(name))} for name in job["parties"]}
        for name, party in job["parties"].items():
            if party["role"] != "host":
                own[name]["address"] = f"127.0.0.1:{free_port()}"
        own["host1"] |= terms
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        return write_job({"backend": "plain"} | with_keys(job, **own), folder, "parquet")

    def __call__(self, job, terms=(), **asked):
        path, sent, send = self.write(job, **dict(terms)), [], Link.send
        names, out = list(job["parties"]), path.parent / "out"

        def watched(link, packet):
            self.watch(link.peer, packet)
            send(link, packet)
            sent.append((link.peer, packet))

        with patch.object(Link, "send", watched), patch("vfl.report.files._draw", lambda _: []):
            ends = run_alone(dict.fromkeys(names, path), dict.fromkeys(names, out), **asked)
        return Ended(out, ends, sent)
