"""Holds a job's backend against what is asked of it, before anything starts."""

from collections.abc import Iterable

import fastahe
from fastahe import plugin
from fastahe.plugin import Capability
from vfl.errors import InputError
from vfl.job.schema import Backend


def fit_backend(backend: Backend, source: str, user: str, needs: Iterable[Capability]) -> Backend:
    """`source` names the job, and `user` what has the needs.

    A `max_bits` that the job leaves out comes down to the backend's range.
    """
    try:
        plugin.check_options(backend.name, backend.options)
        lacking = [each for each in needs if not plugin.offers(backend.name, each, backend.options)]
    except fastahe.UsageError as error:
        raise InputError(f"{source}: backend: {error}") from None
    if lacking:
        raise InputError(
            f"{source}: {user} needs {lacking[0].value}, which the backend {backend.name!r} does "
            "not offer. Use 'elgamal'."
        )
    widest = plugin.find(backend.name).plaintext_bits
    if backend.max_bits <= widest:
        return backend
    if "max_bits" in backend.model_fields_set:
        raise InputError(
            f"{source}: the backend {backend.name!r} holds numbers of up to {widest} bits. Lower "
            "`backend.max_bits` to that, or use 'elgamal'."
        )
    return backend.model_copy(update={"max_bits": widest})
