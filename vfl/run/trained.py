"""A party's share of a trained model, held against the job that is to use it."""

from pathlib import Path

from vfl.errors import InputError
from vfl.job.schema import Job
from vfl.model.objectives import objective_of
from vfl.model.shares import Model, Share, read_share
from vfl.protocols import protocol_named
from vfl.role.protocol import Protocol


def open_share_of(job: Job, name: str, folder: Path) -> tuple[Share, Protocol]:
    share = read_share(folder, name, model_type)
    _require_same_parties(job, share)
    return share, _protocol(share.protocol, share.variant)


def open_share(job: Job, name: str, folder: Path) -> tuple[Share, Protocol]:
    """To score with."""
    share, protocol = open_share_of(job, name, folder)
    if share.target is not None:
        _require_what_is_asked(job, share)
    return share, protocol


def of_different_runs(guest: str, host: str) -> InputError:
    return InputError(
        f"The shares of {guest} and {host} come from different runs. Use shares that were trained "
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


def _require_same_parties(job: Job, share: Share) -> None:
    guest, *hosts = share.parties
    if guest != job.guest or set(hosts) != set(job.hosts):
        raise InputError(
            f"The model was trained by {', '.join(share.parties)}. Name the same parties, in the "
            "same roles, in the job.",
            public=True,
        )


def _require_what_is_asked(job: Job, share: Share) -> None:
    assert share.target is not None
    if job.scorecard is not None and objective_of(share.target).most_classes != 2:
        raise InputError(
            f"`scorecard` turns odds into points, and this model's objective, "
            f"{share.target.objective}, has no odds. Remove `scorecard` from the job."
        )
    if job.unmatched != "none" and share.guest_only is None:
        raise InputError(
            "The job has `unmatched: guest_only`, but this model was trained without that key, so "
            "it has no model of the guest's own. Train again with the key, or remove it."
        )
