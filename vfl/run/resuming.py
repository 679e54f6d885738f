"""The parties agree on the round to go on from."""

import hashlib
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

from vfl.data.inputs import PinnedReading, RecordedReading
from vfl.data.rows import Split
from vfl.errors import InputError
from vfl.model.checkpoints import Checkpoint, Checkpoints, any_checkpoint
from vfl.model.parts import ModelPart
from vfl.model.state import State
from vfl.protocols import protocol_of
from vfl.role.context import Party
from vfl.role.rounds import Rounds, Start
from vfl.run.counts import Counts
from vfl.run.messages import CHECKPOINTS, RESUME, RESUME_COORDINATOR, Position, Progress
from vfl.run.task import Task

_Stored = dict[tuple[str, int], Checkpoint]


def _any_checkpoint(task: Task, name: str) -> Checkpoint | None:
    return any_checkpoint(_checkpoint_folder(task, name, None)) if task.resume else None


def id_of_run(task: Task, guest: str) -> str:
    """A resumed run keeps its own."""
    checkpoint = _any_checkpoint(task, guest)
    return secrets.token_hex(16) if checkpoint is None else checkpoint.header.run


def pinned_reading(party: Party, task: Task) -> PinnedReading | None:
    checkpoint = _any_checkpoint(task, party.name)
    return None if checkpoint is None else checkpoint.reading


def _checkpoint_folder(task: Task, name: str, fold: int | None) -> Path:
    folder = task.folder_of(name) / "checkpoints"
    return folder if fold is None else folder / f"fold-{fold + 1}"


def agree_on_start(
    party: Party, task: Task, split: Split, earlier: ModelPart | None, reading: RecordedReading
) -> tuple[str, Rounds]:
    """At the guest or a host. Returns the run's id, and the rounds that are left."""
    folder = task.folder_of(party.name)
    digest = hashlib.sha256(split.train.digest() + split.validation.digest()).hexdigest()
    # A party's constraints are its own business, but they must not change within a run.
    own: dict[str, Any] = {"monotone": party.job.parties[party.name].monotone or None}
    own |= {"--from": earlier and earlier.run}
    if party.is_guest:
        own |= {f"params.{key}": value for key, value in party.job.params.private().items()}
    place = _checkpoint_folder(task, party.name, None if split.fold is None else split.fold.number)
    # Where that key is the guest's consent, it may come late, as when the parties move apart.
    consent = ["accept_label_leakage"] if protocol_of(party.job).shows_labels else []
    checkpoints = Checkpoints(place, party.job.agreed() | own, digest, reading, may_change=consent)
    stored = checkpoints.stored(party.log.warn) if task.resume else {}

    if party.is_guest:
        common = {Position(*each) for each in stored}
        for host in party.hosts:
            common &= set(host.receive(CHECKPOINTS))
        position = max(common, key=lambda each: each.rounds_done, default=Position(party.run, 0))
        start = _resumption(party, folder, position, stored)
        for peer in party.peers.values():
            if peer.role == "host":
                peer.send(RESUME, position)
            else:
                peer.send(RESUME_COORDINATOR, Progress(start.rounds_done, start.finished))
    else:
        party.guest.send(CHECKPOINTS, [Position(*each) for each in stored])
        position = party.guest.receive(RESUME)
        party.guest.require(position.rounds_done == 0 or position in stored, RESUME)
        start = _resumption(party, folder, position, stored)
    if stored and not start.rounds_done:
        checkpoints.clear()
    counts, phase = Counts(place, party.meter, start.rounds_done), _phase(split.fold is not None)

    def save(done: int, finished: bool, state: State) -> None:
        counts.save(done)
        checkpoints.save(position.run, done, finished, state)

    return position.run, Rounds(party, replace(start, earlier=earlier), save, phase)


def _phase(is_fold: bool) -> str:
    """The time and the bytes of training are those of the final model."""
    return "fold" if is_fold else "train"


def rounds_of_coordinator(coordinator: Party, task: Task, fold: int | None) -> Rounds:
    """A coordinator keeps nothing from round to round but its counts."""
    progress = coordinator.guest.receive(RESUME_COORDINATOR)
    start = Start(progress.rounds_done, progress.finished)
    place = _checkpoint_folder(task, coordinator.name, fold)
    counts = Counts(place, coordinator.meter, start.rounds_done)
    return Rounds(coordinator, start, lambda done, *_: counts.save(done), _phase(fold is not None))


def _resumption(party: Party, folder: Path, position: Position, stored: _Stored) -> Start:
    if position.rounds_done:
        party.log.note(f"Resuming after {party.job.params.round_name} {position.rounds_done}.")
        header, values, _ = stored[position]
        return Start(position.rounds_done, header.finished, values)
    # Starting anew would overwrite what is there.
    if (folder / "model.json").exists() or any(done > 2 for _, done in stored):
        raise InputError(
            "Cannot resume: the parties have no checkpoint in common. Give each party --resume and "
            "the --out of the same run, or start anew with another --out.",
            public=True,
        )
    return Start()
