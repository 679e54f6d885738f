"""The guest's or a host's way through a training run, around its role."""

import hashlib
import secrets
from typing import Any

import numpy as np
import pyarrow as pa

from vfl.errors import InputError
from vfl.job.schema import Job
from vfl.party import alignment
from vfl.party.checkpoints import Checkpoints, State
from vfl.party.context import Party
from vfl.party.inputs import Inputs, Reader
from vfl.party.outcome import Outcome, Split
from vfl.party.rows import Rows
from vfl.party.shares import Share
from vfl.party.target import Target
from vfl.party.task import Task
from vfl.protocols import PROTOCOLS
from vfl.report import metrics
from vfl.report.scores import write_scores


def train(party: Party, task: Task) -> dict[str, Any]:
    """Returns this party's entries of the report."""
    party.enter("read")
    inputs = Reader(party.job, party.name, party.emit, party.engine).for_training()
    party.enter("align")
    return (_lead if party.name == party.job.guest else _follow)(party, task, inputs)


def _lead(party: Party, task: Task, inputs: Inputs) -> dict[str, Any]:
    target, protocol = inputs.target, PROTOCOLS[party.job.protocol]
    assert target is not None
    sets = (
        hold_out(party.job, inputs.data)
        if inputs.validation is None
        else [inputs.data, inputs.validation]
    )
    matched = alignment.align_guest(party, sets)
    split = Split(*(rows.take(found) for rows, found in zip(sets, matched, strict=True)))
    rows = _count_rows(party, split, sum(map(len, sets)))
    _require_signal(split.train, target)

    party.enter("setup")
    _resume_guest(party, task, split)
    outcome = protocol.guest(party, split, target)
    party.enter("report")
    _save(party, task, split, outcome, target)
    assert outcome.train is not None
    assert outcome.validation is not None
    write_scores(
        task.out / party.name / "scores.csv", sets[1].ids, matched[1], outcome.validation, target
    )
    found = {"train": metrics.measure(target, split.train.labels, outcome.train)}
    details = {"label": target.model_dump(), "importance": outcome.importance, **outcome.details}
    if len(split.validation):
        labels = split.validation.labels
        found["validation"] = metrics.measure(target, labels, outcome.validation)
        found["guest_only"] = metrics.measure(
            target, labels, protocol.alone(party.alone(), split, target)
        )
        details["curves"] = metrics.curves(target, labels, outcome.validation)
    if target.objective == "binary":
        details["label"]["positive"] = target.classes[1]
    return {"rows": rows, "metrics": found, **details}


def _follow(party: Party, task: Task, inputs: Inputs) -> dict[str, Any]:
    files = [inputs.data] if inputs.validation is None else [inputs.data, inputs.validation]
    split = Split(*alignment.align_host(party, files, sets=2))
    rows = _count_rows(party, split, sum(map(len, files)))
    party.enter("setup")
    _resume_host(party, task, split)
    outcome = PROTOCOLS[party.job.protocol].host(party, split)
    party.enter("report")
    _save(party, task, split, outcome, None)
    return {"rows": rows, "importance": outcome.importance}


def _hash_ids(seed: int, ids: pa.Array) -> bytes:
    texts = (f"{seed}/{each}".encode() for each in ids.to_pylist())
    return b"".join(hashlib.sha256(text).digest()[:8] for text in texts)


def hold_out(job: Job, rows: Rows) -> list[Rows]:
    """Splits by a seeded hash of the ids, whatever the order of the file."""
    engine = rows.engine
    hashes = b"".join(
        engine.stream(engine.submit(_hash_ids, job.seed, ids) for ids in rows.id_shards())
    )
    order = np.argsort(np.frombuffer(hashes, "<u8"), kind="stable")
    count = round(len(rows) * job.validation_fraction)
    return [rows.take(np.sort(order[count:])), rows.take(np.sort(order[:count]))]


def _count_rows(party: Party, split: Split, own: int) -> dict[str, int]:
    train, validation = len(split.train), len(split.validation)
    text = (
        f"{train + validation:,} of {own:,} rows matched: {train:,} train, {validation:,} validate."
    )
    few = party.name == party.job.guest and train + validation < own / 2
    party.emit({"warning": f"Only {text} Check the form of the ids."} if few else {"note": text})
    return {"train": train, "validation": validation, "own": own}


def _require_signal(rows: Rows, target: Target) -> None:
    labels = rows.labels if rows.weights is None else rows.labels[rows.weights > 0]
    if len(np.unique(labels)) < (1 if target.objective == "regression" else 2):
        raise InputError(
            f"The {len(labels)} training rows that matched and have weight lack a second class. "
            "Bring more rows, or lower `validation_fraction`."
        )


def _open_checkpoints(party: Party, task: Task, split: Split) -> dict[tuple[str, int], State]:
    folder = task.out / party.name
    digest = hashlib.sha256(split.train.digest() + split.validation.digest()).hexdigest()
    party.checkpoints = Checkpoints(folder / "checkpoints", party.job.agreed(), digest)
    return party.checkpoints.stored() if task.resume else {}


def _restore(
    party: Party, task: Task, run: str, rounds: int, stored: dict[tuple[str, int], State]
) -> None:
    assert party.checkpoints is not None
    party.checkpoints.run, party.rounds_done, party.restored = (
        run,
        rounds,
        stored.get((run, rounds)),
    )
    if rounds:
        party.emit({"note": f"Resuming after round {rounds}."})
    elif (task.out / party.name / "model.json").exists() or any(done > 2 for _, done in stored):
        raise InputError(
            "Cannot resume: the parties have no checkpoint in common. Give each party --resume and "
            "the --out of the same run, or start anew with another --out.",
            public=True,
        )


def _resume_guest(party: Party, task: Task, split: Split) -> None:
    stored = _open_checkpoints(party, task, split)
    common = set(stored).intersection(
        *(map(tuple, host.receive("checkpoints")) for host in party.hosts)
    )
    run, rounds = max(common, key=lambda key: key[1], default=(secrets.token_hex(16), 0))
    _restore(party, task, run, rounds, stored)
    for peer in party.peers.values():
        finished = bool(party.restored and party.restored["finished"])
        peer.send("resume", [run, rounds] if peer in party.hosts else [rounds, finished])


def _resume_host(party: Party, task: Task, split: Split) -> None:
    stored = _open_checkpoints(party, task, split)
    party.guest.send("checkpoints", list(stored))
    run, rounds = party.guest.receive("resume")
    _restore(party, task, run, rounds, stored)


def _save(party: Party, task: Task, split: Split, outcome: Outcome, target: Target | None) -> None:
    assert party.checkpoints is not None
    Share(
        run=party.checkpoints.run,
        protocol=party.job.protocol,
        party=party.name,
        parties=[party.job.guest, *party.job.hosts],
        columns=split.train.kinds,
        target=target,
        importance=outcome.importance,
        model=outcome.model,
    ).write(task.out)
