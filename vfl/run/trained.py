"""A party's part of a trained model, held against the job that is to use it."""

from pathlib import Path

from vfl.data.target import objective_of
from vfl.errors import InputError
from vfl.job.schema import Job
from vfl.model.parts import Model, ModelPart, read_part
from vfl.protocols import protocol_named
from vfl.role.protocol import Protocol


def open_part_of(job: Job, name: str, folder: Path) -> tuple[ModelPart, Protocol]:
    part = read_part(folder, name, model_type)
    _require_same_parties(job, part)
    return part, _protocol(part.protocol, part.variant)


def open_part(job: Job, name: str, folder: Path) -> tuple[ModelPart, Protocol]:
    """To score with."""
    part, protocol = open_part_of(job, name, folder)
    if part.target is not None:
        _require_what_is_asked(job, part)
    return part, protocol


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


def model_type(protocol: str, of_the_guest: bool) -> type[Model]:
    prediction = _protocol(protocol, None).prediction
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
