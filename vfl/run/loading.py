"""Loads a job, and holds it against what its protocol and its backend declare."""

from collections.abc import Sequence

from vfl.job.loading import JobSource, parse_job, source_name
from vfl.job.schema import Job, ProtocolKeys
from vfl.protocols import PROTOCOLS, protocol_of
from vfl.role.backends import check_backend


def load_job(source: JobSource, settings: Sequence[str] = ()) -> Job:
    """`settings` are like `params.epochs=5`."""
    keys = {
        name: ProtocolKeys(protocol.params, has_coordinator=protocol.coordinator is not None)
        for name, protocol in PROTOCOLS.items()
    }
    job = parse_job(source, settings, keys)
    check_backend(job.backend, source_name(source), job.protocol, protocol_of(job).needs)
    return job
