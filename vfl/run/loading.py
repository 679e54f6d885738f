"""Loads a job, and holds it against what its protocol and its backend declare."""

from collections.abc import Sequence

from vfl.job.loading import JobSource, parse_job, source_name
from vfl.job.schema import Job, ProtocolKeys
from vfl.protocols import PROTOCOLS, protocol_of
from vfl.role.backends import check_backend
from vfl.screening.messages import NEEDS


def load_job(source: JobSource, settings: Sequence[str] = (), to_screen: bool = False) -> Job:
    """`settings` are like `params.epochs=5`. Screening has its own needs, whatever the protocol."""
    keys = {
        name: ProtocolKeys(protocol.params, has_coordinator=protocol.coordinator is not None)
        for name, protocol in PROTOCOLS.items()
    }
    job = parse_job(source, settings, keys)
    user, needs = ("screening", NEEDS) if to_screen else (job.protocol, protocol_of(job).needs)
    check_backend(job.backend, source_name(source), user, needs)
    return job
