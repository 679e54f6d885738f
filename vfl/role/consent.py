"""A party takes part in what exposes it only if its own job says so.

The refusals are public, and read the same to the party and to its peers.
"""

from vfl.errors import RefusalError
from vfl.job.schema import Job

SAFE_CHOICE = "`protocol: stackboost`, which needs no consent"


def require_label_consent(job: Job, what: str) -> None:
    """At the guest. `what` shows the labels."""
    if not job.accept_label_leakage:
        raise RefusalError(
            f"{job.guest} has not consented to {what}, which shows the hosts its labels. Train "
            f"with {SAFE_CHOICE}. To consent, set `accept_label_leakage: true` in the job of "
            f"{job.guest}, and so in every party's."
        )


def lack_of_column_consent(guest: str, host: str, what: str, cure: str = "Train") -> RefusalError:
    """`what` shows the host's columns, and `cure` leads up to the safe protocol."""
    return RefusalError(
        f"{host} has not consented to {what}, which shows {guest} much of its columns. {cure} with "
        f"{SAFE_CHOICE}. To consent, {host} sets `parties.{host}.accept_column_leakage: true` in "
        "its own job."
    )


def require_column_consent(job: Job, host: str, what: str, cure: str = "Train") -> None:
    """At that host."""
    if not job.parties[host].accept_column_leakage:
        raise lack_of_column_consent(job.guest, host, what, cure)
