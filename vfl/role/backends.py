"""Holds a job's backend against what is asked of it, before anything starts."""

from collections.abc import Iterable

import fastahe
from fastahe import plugin
from fastahe.plugin import Capability
from vfl.errors import InputError
from vfl.job.schema import Backend


def check_backend(backend: Backend, source: str, user: str, needs: Iterable[Capability]) -> None:
    """`source` names the job, and `user` what has the needs."""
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
    if backend.max_bits > widest:
        raise InputError(
            f"{source}: the backend {backend.name!r} holds numbers of up to {widest} bits. Lower "
            "`backend.max_bits` to that, or use 'elgamal'."
        )
