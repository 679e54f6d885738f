"""The parties agree on the round to go on from. A new run agrees on its id in the same way."""

import hashlib
import secrets
from functools import partial
from pathlib import Path

from vfl.data.rows import Split
from vfl.errors import InputError
from vfl.model.checkpoints import Checkpoints, State
from vfl.role.context import Party
from vfl.role.rounds import Resumption, Rounds
from vfl.run.messages import CHECKPOINTS, RESUME, RESUME_COORDINATOR, Position, Progress
from vfl.run.task import Task

_Stored = dict[tuple[str, int], State]


def agree_on_start(party: Party, task: Task, split: Split) -> tuple[str, Rounds]:
    """At the guest or a host. Returns the run's id, and the rounds that are left."""
    folder = task.out / party.name
    digest = hashlib.sha256(split.train.digest() + split.validation.digest()).hexdigest()
    # A party's constraints are its own business, but they must not change within a run.
    own = {"monotone": party.job.parties[party.name].monotone or None}
    checkpoints = Checkpoints(folder / "checkpoints", party.job.agreed() | own, digest)
    stored = checkpoints.stored(party.log.warn) if task.resume else {}

    if party.is_guest:
        common = {Position(*each) for each in stored}
        for host in party.hosts:
            common &= set(host.receive(CHECKPOINTS))
        new_run = Position(secrets.token_hex(16), 0)
        position = max(common, key=lambda each: each.rounds_done, default=new_run)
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
    return position.run, Rounds(party, start, partial(checkpoints.save, position.run))


def receive_start(coordinator: Party) -> Rounds:
    """A coordinator keeps nothing from round to round."""
    progress = coordinator.guest.receive(RESUME_COORDINATOR)
    return Rounds(coordinator, Resumption(progress.rounds_done, progress.finished), save=None)


def _resumption(party: Party, folder: Path, position: Position, stored: _Stored) -> Resumption:
    if position.rounds_done:
        party.log.note(f"Resuming after round {position.rounds_done}.")
        state = stored[position]
        return Resumption(position.rounds_done, state["finished"], state)
    # Starting anew would overwrite what is there.
    if (folder / "model.json").exists() or any(done > 2 for _, done in stored):
        raise InputError(
            "Cannot resume: the parties have no checkpoint in common. Give each party --resume and "
            "the --out of the same run, or start anew with another --out.",
            public=True,
        )
    return Resumption()
