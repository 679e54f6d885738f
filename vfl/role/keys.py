"""A job's backend and its limits, and a key on its way from its holder to the others."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import fastahe
from fastahe import PublicKey, SecretKey, plugin, workers
from fastahe.plugin import Capability
from vfl.errors import InputError, PeerError
from vfl.job.schema import Backend, choice_of
from vfl.role.contents import Key
from vfl.role.context import Site
from vfl.role.messages import Message, Route
from vfl.role.peer import Peer


def _lacking(backend: Backend, needs: Iterable[Capability]) -> list[Capability]:
    return [each for each in needs if not plugin.offers(backend.name, each, backend.options)]


def fit_backend(
    backend: Backend,
    source: str,
    user: str,
    needs: Iterable[Capability],
    others: Mapping[str, Iterable[Capability]] | None = None,
) -> Backend:
    """`source` names the job, and `user` what has the needs. `others` has the needs of the
    protocols that a refusal may offer instead.

    A `max_bits` that the job leaves out comes down to the backend's range.
    """
    try:
        plugin.check_options(backend.name, backend.options)
        if reason := plugin.find(backend.name).why_no_training:
            raise InputError(
                f"{source}: {user} cannot run on the backend {backend.name!r}, because {reason}. "
                "Use 'elgamal'."
            )
        lacking = _lacking(backend, needs)
    except fastahe.UsageError as error:
        raise InputError(f"{source}: backend: {error}") from None
    if lacking:
        served = [name for name, own in (others or {}).items() if not _lacking(backend, own)]
        choice = f", or write {choice_of(served)}" if served else ""
        raise InputError(
            f"{source}: {user} needs {lacking[0].value}, which the backend {backend.name!r} does "
            f"not offer. Use 'elgamal'{choice}."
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


# Python's warning filters are the whole process's, and parties may be its threads.
_WARNINGS_LOCK = threading.Lock()


def key_message(route: Route) -> Message[bytes]:
    return Message("key", route, Key(), "A public key of the run, or of a round.", reveals=None)


@contextmanager
def _telling_weakness(warn: Callable[[str], None]) -> Iterator[None]:
    with _WARNINGS_LOCK, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fastahe.InsecureWarning)
        yield
    weak = (each for each in caught if each.category is fastahe.InsecureWarning)
    for text in dict.fromkeys(str(each.message) for each in weak):
        warn(text)


def new_key(backend: Backend, warn: Callable[[str], None]) -> SecretKey:
    """`warn` hears if it is weak."""
    with _telling_weakness(warn):
        _, secret = fastahe.generate_keys(
            backend.name, max_bits=backend.max_bits, **backend.options
        )
    return secret


def send_key(peers: Iterable[Peer], message: Message[bytes], key: PublicKey) -> None:
    for peer in peers:
        peer.send(message, key.to_bytes())


def receive_key(
    holder: Peer,
    message: Message[bytes],
    backend: Backend,
    warn: Callable[[str], None] = lambda _: None,
) -> PublicKey:
    """`warn` hears if it is weak."""
    data, local = holder.receive(message), plugin.loading_options(backend.name, backend.options)
    try:
        with _telling_weakness(warn):
            key = fastahe.load_public_key(data, **local)
    except fastahe.FormatError:
        raise holder.malformed(message) from None
    if (key.backend, key.max_bits) != (backend.name, backend.max_bits):
        raise PeerError(f"{holder.name} sent a key of another backend than the job's.")
    agreed = plugin.key_bits(backend.name, backend.options)
    if key.key_bits is not None and agreed is not None and key.key_bits < agreed:
        raise PeerError(
            f"{holder.name} sent a key of {key.key_bits} bits, where `backend.key_bits` is "
            f"{agreed}. Nothing is encrypted under it. Agree on one size with {holder.name}."
        )
    return key


def prepare(
    site: Site, key: PublicKey, *, encryptions: int = 0, decryptions: int = 0, bound: int = 0
) -> None:
    """Builds tables for the work ahead, so that the rounds need not. `bound` is on the integers."""
    site.engine.everywhere(workers.prepare, key, encryptions, decryptions, bound)


def require_few_rows(backend: Backend, rows: int) -> None:
    """For a protocol in which each party holds a ciphertext for each row."""
    most = plugin.find(backend.name).most_rows
    if most is not None and rows > most:
        raise InputError(
            f"The backend {backend.name!r} has such large ciphertexts that it trains on at most "
            f"{most:,} rows. Use fewer rows, or 'elgamal'.",
            public=True,
        )


def require_room(backend: Backend, bound: float, cure: str) -> None:
    """Refuses a job whose encrypted integers could reach `bound` and so pass `max_bits`."""
    needed = (int(bound) - 1).bit_length() + 1
    if needed > backend.max_bits:
        widest = plugin.find(backend.name).plaintext_bits
        change = f"Raise it to {needed}"
        if widest < needed <= plugin.Backend.plaintext_bits:
            change = f"The backend {backend.name!r} holds up to {widest}, so use 'elgamal'"
        raise InputError(
            f"This job's sums could need {needed} bits, and `backend.max_bits` is "
            f"{backend.max_bits}. {change}, or {cure}.",
            public=True,
        )
