"""A party's part of a trained model, held against the job that is to score or go on with it."""

from pathlib import Path

from vfl.data.target import objective_of
from vfl.errors import InputError
from vfl.job.schema import Job
from vfl.model.parts import Model, ModelPart, find_part, read_part
from vfl.protocols import protocol_named, protocol_of, title_of
from vfl.role.context import Party, Site
from vfl.role.protocol import Protocol
from vfl.run.messages import EARLIER
from vfl.run.task import Task
from vfl.transport.greeting import Proposal


def _open(job: Job, name: str, folder: Path) -> tuple[ModelPart, Protocol]:
    part = read_part(folder, name, model_type)
    _require_same_parties(job, part)
    return part, protocol_of_part(part)


def open_part(job: Job, name: str, folder: Path) -> tuple[ModelPart, Protocol]:
    """To score with."""
    part, protocol = _open(job, name, folder)
    if part.target is not None:
        _require_what_is_asked(job, part)
    return part, protocol


def with_models(proposal: Proposal, job: Job, task: Task) -> Proposal:
    """At the guest. A host that stands by finds its own parts by the ids of their runs."""
    folders = {"model": task.model, "earlier": task.earlier}
    runs = {key: _open(job, job.guest, each)[0].run for key, each in folders.items() if each}
    return proposal.model_copy(update=runs)


def of_different_runs(guest: str, host: str) -> InputError:
    return InputError(
        f"The models of {guest} and {host} come from different runs. Use parts that were trained "
        "together.",
        public=True,
    )


def _protocol(name: str, variant: str | None) -> Protocol:
    protocol = protocol_named(name, variant)
    if protocol is None:
        raise InputError("The model is of a protocol that this version lacks. Upgrade vfl.")
    return protocol


def protocol_of_part(part: ModelPart) -> Protocol:
    return _protocol(part.protocol, part.variant)


def model_type(protocol: str, variant: str | None, of_the_guest: bool) -> type[Model]:
    prediction = _protocol(protocol, variant).prediction
    return prediction.guest_model if of_the_guest else prediction.host_model


def _require_same_parties(job: Job, part: ModelPart) -> None:
    guest, *hosts = part.parties
    if guest != job.guest or set(hosts) != set(job.hosts):
        raise InputError(
            f"The model was trained by {', '.join(part.parties)}. Name the same parties, in the "
            "same roles, in the job.",
            public=True,
        )


def _require_what_is_asked(job: Job, part: ModelPart) -> None:
    assert part.target is not None
    if job.scorecard is not None and not objective_of(part.target).has_odds:
        raise InputError(
            f"`scorecard` turns odds into points, and this model's objective, "
            f"{part.target.objective}, has no odds. Remove `scorecard` from the job."
        )
    if job.unmatched != "none" and part.guest_only is None:
        raise InputError(
            "The job has `unmatched: guest_only`, but this model was trained without that key, so "
            "it has no model of the guest's own. Train again with the key, or remove it."
        )


def open_earlier(site: Site, task: Task) -> ModelPart | None:
    """This party's part, if the job can go on from it."""
    if task.earlier is None:
        return None
    job, own = site.job, site.job.parties[site.name]
    if find_part(task.earlier, site.name).resolve().parent == (task.out / site.name).resolve():
        raise InputError("--out would overwrite the model of --from. Choose another --out.")
    part, then = _open(job, site.name, task.earlier)
    now = protocol_of(job)
    # The two tree protocols make the same model, and so do HeteroLR's variants.
    if (then.prediction, then.params) != (now.prediction, now.params):
        raise InputError(
            f"The model of --from was trained by {title_of(then)}. Name that `protocol` in the "
            "job, or train anew.",
            public=True,
        )
    if part.target is not None and part.target.objective != job.params.objective:
        raise InputError(
            f"The model of --from has the objective {part.target.objective}. Keep that, or train "
            "anew.",
            public=True,
        )
    if not own.monotone.items() <= part.monotone.items():
        raise InputError(
            f"`parties.{site.name}.monotone` has constraints that the model of --from was not "
            "trained with, so they would not hold. Remove those, or train anew."
        )
    return part


def exchange_earlier_runs(party: Party, earlier: ModelPart | None) -> None:
    """A host must send another message next."""
    run = None if earlier is None else earlier.run
    if not party.is_guest and run is not None:
        party.guest.send(EARLIER, run)
    for host in party.hosts:
        theirs = host.receive(EARLIER) if host.sends_next(EARLIER) else None
        if (theirs is None) != (run is None):
            raise InputError(
                f"Only one of {party.name} and {host.name} has --from. Give it to both or to "
                "neither.",
                public=True,
            )
        if theirs != run:
            raise of_different_runs(party.name, host.name)
