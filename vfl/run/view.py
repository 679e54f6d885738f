"""One party's own view of a run, as its report."""

import resource
import sys
from datetime import datetime, timezone
from pathlib import Path

import fastahe
from fastahe.workers import threads
from vfl.report import leakage
from vfl.report.views import count_bytes
from vfl.results import (
    FORMAT,
    Command,
    Findings,
    Manifest,
    Measurements,
    OwnFile,
    PartyView,
    Report,
    Seconds,
    Settings,
)
from vfl.role.context import Party
from vfl.role.protocol import Protocol
from vfl.run.manifest import job_of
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


def own_view(
    party: Party,
    task: Task,
    protocol: Protocol,
    findings: Findings,
    files: dict[str, OwnFile],
    rounds: int,
) -> Report:
    job, measured, command = party.job, party.meter.summary(), task.command
    learns = _learns(party, command, protocol, measured)
    return Report(
        format=FORMAT,
        command=command,
        run=party.run,
        manifest=Manifest(
            release=VERSION,
            job=job_of(job, [party.name]),
            files={party.name: files},
            options=task.model_dump(include={"reasons", "accept_changes"}, exclude_defaults=True),
            split=findings.split,
        ),
        date=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        protocol=protocol.name,
        variant=protocol.variant_name,
        backend=job.backend.name,
        kernel=fastahe.kernel(),
        iterations=rounds,
        iteration=job.params.round_name if rounds else "round",
        guest=job.guest,
        **dict(findings),
        seconds=Seconds(
            total=sum(phase.seconds for phase in measured.phases),
            train=sum(phase.seconds for phase in measured.phases if phase.phase == "train"),
        ),
        bytes=count_bytes(measured.links),
        warnings=party.log.flags,
        settings=Settings(
            version=VERSION,
            threads=threads(),
            seed=job.seed,
            params=job.params.model_dump(),
            backend=job.backend.model_dump() | job.backend.options,
            network=job.network.model_dump(),
        ),
        learns=learns,
        parties={
            party.name: PartyView(
                role=job.parties[party.name].role,
                engine=job.engine_of(party.name).name,
                threads=threads(),
                peak_memory=_peak_memory(),
                rows=findings.rows,
                learns=learns[party.name],
                **dict(measured),
            )
        },
    )


def _learns(
    party: Party, command: Command, protocol: Protocol, measured: Measurements
) -> dict[str, list[str]]:
    messages = {
        "train": training_messages(protocol),
        "predict": prediction_messages(protocol),
        "screen": screening_messages(),
    }[command]
    learns = {}
    for name, spec in party.job.parties.items():
        seen = {
            (party.job.parties[way.partition("->")[0]].role, message)
            for way, link in measured.links.items()
            if way.endswith(f"->{name}")
            for message in link.messages
        }
        learns[name] = leakage.learnt_by(spec.role, messages, seen)
    return learns
