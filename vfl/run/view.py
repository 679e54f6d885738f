"""One party's own view of a run, as its report."""

import resource
import sys
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import fastahe
from fastahe.workers import threads
from vfl.protocols import protocol_named, protocol_of
from vfl.report import leakage
from vfl.report.views import FORMAT, Report, count_bytes
from vfl.role.context import Party
from vfl.run.messages import prediction_messages, screening_messages, training_messages
from vfl.run.task import Task
from vfl.version import VERSION


def _peak_memory() -> int:
    """In bytes. Linux's rusage would count the process that started this one."""
    status = Path("/proc/self/status")
    for line in status.read_text().splitlines() if status.exists() else ():
        if line.startswith("VmHWM:"):
            return int(line.split()[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def own_view(party: Party, task: Task, entries: dict[str, Any]) -> Report:
    job, measured = party.job, party.meter.summary()
    role, phases = job.parties[party.name].role, measured["phases"]
    report: Report = {
        "format": FORMAT,
        "command": task.command,
        "date": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "protocol": job.protocol,
        "variant": protocol_of(job).variant_name,
        "backend": job.backend.name,
        "kernel": fastahe.kernel(),
        "iterations": 0,
        "guest": job.guest,
        **entries,
        "seconds": {
            "total": sum(phase["seconds"] for phase in phases),
            "train": sum(phase["seconds"] for phase in phases if phase["phase"] == "train"),
        },
        "bytes": count_bytes(measured["links"]),
        "warnings": party.log.flags,
        "settings": {
            "version": VERSION,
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
    protocol = protocol_named(report["protocol"], report["variant"])
    assert protocol is not None
    messages = {
        "train": training_messages(protocol),
        "predict": prediction_messages(protocol),
        "screen": screening_messages(),
    }[task.command]
    learns = {}
    for name, spec in job.parties.items():
        received = (link for way, link in measured["links"].items() if way.endswith(f"->{name}"))
        seen = {message for link in received for message in link["messages"]}
        learns[name] = leakage.learnt_by(spec.role, messages, len(job.hosts), seen)
    own |= {"rows": entries.get("rows"), "learns": learns[party.name]}
    return report | {"learns": learns, "parties": {party.name: own}}
