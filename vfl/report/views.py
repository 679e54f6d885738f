"""report.json: one party's view of a run, and all parties' views joined."""

import resource
import sys
from collections import Counter
from pathlib import Path
from typing import Any, TypeAlias

import fastahe
import vfl
from fastahe._settings import threads
from vfl.party.context import Party
from vfl.report.leakage import LEARNS

FORMAT = 1
Report: TypeAlias = dict[str, Any]


def _peak_memory() -> int:
    """In bytes. Linux's rusage would count the process that started this one."""
    status = Path("/proc/self/status")
    for line in status.read_text().splitlines() if status.exists() else ():
        if line.startswith("VmHWM:"):
            return int(line.split()[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def wire_bytes() -> int:
    """All that this machine or container has sent, by Linux's counters, apart from loopback."""
    interfaces = (line.split(":") for line in Path("/proc/net/dev").read_text().splitlines()[2:])
    return sum(int(counters.split()[8]) for name, counters in interfaces if name.strip() != "lo")


def _bytes(links: dict[str, dict[str, Any]]) -> dict[str, Any]:
    rounds = sum((Counter(link["rounds"]) for link in links.values()), Counter[str]())
    return {
        "total": sum(link["total"] for link in links.values()),
        "train": sum(link["train"] for link in links.values()),
        "links": {name: link["total"] for name, link in links.items()},
        "messages": {name: dict(link["messages"]) for name, link in links.items()},
        "rounds": [rounds[number] for number in sorted(rounds, key=int)],
    }


def own_view(party: Party, entries: dict[str, Any]) -> Report:
    job, measured = party.job, party.meter.summary()
    role, phases = job.parties[party.name].role, measured["phases"]
    report = {
        "format": FORMAT,
        "protocol": job.protocol,
        "backend": job.backend.name,
        "kernel": fastahe.kernel(),
        "iterations": party.rounds_done,
        "guest": job.guest,
        **entries,
        "seconds": {
            "total": sum(phase["seconds"] for phase in phases),
            "train": sum(phase["seconds"] for phase in phases if phase["phase"] == "train"),
        },
        "bytes": _bytes(measured["links"]),
        "warnings": party.flags,
        "settings": {
            "version": vfl.__version__,
            "threads": threads(),
            "seed": job.seed,
            "params": job.params.model_dump(),
            "backend": job.backend.model_dump() | job.backend.options,
            "network": job.network.model_dump(),
        },
    }
    own = {
        "role": role,
        "engine": job.engine_of(party.name).name,
        "threads": threads(),
        "peak_memory": _peak_memory(),
        **measured,
    }
    learns = LEARNS[report["protocol"]][role]
    return report | {"parties": {party.name: own | {"rows": entries.get("rows"), "learns": learns}}}


def join_views(views: dict[str, Report], guest: str, seconds: float) -> Report:
    """The guest's view with the others' measurements. No host's column is named in it."""
    parties = {name: view["parties"][name] for name, view in views.items()}
    sent = {
        link: counts
        for name, party in parties.items()
        for link, counts in party["links"].items()
        if link.startswith(f"{name}->")
    }
    wire = [party["wire"] for party in parties.values() if "wire" in party]
    return views[guest] | {
        "seconds": views[guest]["seconds"] | {"total": seconds},
        "bytes": _bytes(sent) | ({"wire": sum(wire)} if wire else {}),
        "warnings": [warning for view in views.values() for warning in view["warnings"]],
        "parties": parties,
    }
