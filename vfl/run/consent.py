"""Holds what a protocol declares that it shows against the consent of the party that it exposes."""

from vfl.errors import InputError
from vfl.job.schema import Job
from vfl.protocols import protocol_of, title_of
from vfl.role.consent import lack_of_column_consent, require_column_consent, require_label_consent
from vfl.role.protocol import Protocol
from vfl.run.task import Task
from vfl.run.trained import open_part


def with_consent(job: Job) -> Job:
    """Whoever runs all parties on one machine has all their files, so it learns nothing new."""
    hosts = {
        name: job.parties[name].model_copy(update={"accept_column_leakage": True})
        for name in job.hosts
    }
    # In other protocols that key lifts safeguards, and so changes the model.
    accepts = job.accept_label_leakage or protocol_of(job).shows_labels
    return job.model_copy(update={"parties": job.parties | hosts, "accept_label_leakage": accepts})


def require_consent(job: Job, name: str, task: Task) -> None:
    """Refuses all that is known to expose this party before it meets a peer."""
    if task.trains:
        require_consent_to_train(job, name)
    elif task.model is not None and _withholds_columns(job, name):
        _, protocol = open_part(job, name, task.model)
        if refuses_to_score(job, name, protocol):
            raise refusal_to_score(job, name, protocol)


def require_consent_to_train(job: Job, name: str) -> None:
    protocol = protocol_of(job)
    if name == job.guest and protocol.shows_labels:
        require_label_consent(job, title_of(protocol))
    if name in job.hosts and protocol.shows_columns:
        require_column_consent(job, name, protocol.name)


def _withholds_columns(job: Job, name: str) -> bool:
    return name in job.hosts and not job.parties[name].accept_column_leakage


def refuses_to_score(job: Job, name: str, protocol: Protocol) -> bool:
    """`protocol` has trained the model. The job's own does not matter."""
    return protocol.prediction.shows_columns and _withholds_columns(job, name)


def refusal_to_score(job: Job, host: str, protocol: Protocol) -> InputError:
    what = f"scoring with a model of {protocol.name}"
    return lack_of_column_consent(job.guest, host, what, "Train anew")
