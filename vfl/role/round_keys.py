"""The key of each round, and the nonces that are kept from one key to the next.

A large job on a backend that can keep nonces has a new key for each round or tree. Under the first,
ciphertexts travel whole, and under all later ones bare. Any other job has one key for the run.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastahe import EncryptedArray, PublicKey, SecretKey, nonces, plugin
from vfl.engine.base import Engine, Held
from vfl.errors import PeerError
from vfl.role import keys
from vfl.role.context import Site
from vfl.role.messages import Message
from vfl.role.peer import Peer

# For fewer rows in a round, the table of a new key costs more than kept nonces save.
MIN_ROWS_TO_RENEW = 3000
# On a backend with whole vectors, each batch's sums keep a polynomial for each column. For smaller
# batches, those would take more memory than the features do.
_LEAST_BATCH_OF_VECTORS = 65_536


def renewing_pays(site: Site, rows: int) -> bool:
    backend, batch = site.job.backend.name, getattr(site.job.params, "batch_size", None)
    if batch and batch < _LEAST_BATCH_OF_VECTORS and not plugin.find(backend).indexes:
        return False
    return nonces.can_keep(backend) and rows >= MIN_ROWS_TO_RENEW


def _encrypt(key: PublicKey, values: NDArray[Any], bound: int | None) -> bytes:
    """A fresh array is exported by the task that made it, and so needs no second randomness."""
    return key.encrypt(values, bound=bound, lanes=values.ndim > 1 and bound is not None).to_bytes()


def _build_table(key: PublicKey, lanes_bound: int | None) -> None:
    _encrypt(key, np.zeros(1 if lanes_bound is None else (1, 2), np.int64), lanes_bound)


def _complete(rows: EncryptedArray, parts: list[nonces.Firsts], start: int) -> EncryptedArray:
    return nonces.complete(rows, np.concatenate(parts)[start : start + len(rows)])


class RoundKey:
    """Under each key, a party must send its rows in the same order, and as many of them."""

    def __init__(self, engine: Engine, first: PublicKey, is_renewed: bool) -> None:
        self.engine, self.is_renewed = engine, is_renewed
        # The key of this round, and the form of it in which rows travel.
        self.public = self.for_rows = first
        self._nonces = nonces.KeptNonces()
        # What was kept under the first key: by step, and for runs of rows.
        self._of_sums: dict[int, nonces.Firsts] = {}
        self._of_rows: list[tuple[slice, Held[nonces.Firsts]]] = []

    @property
    def is_bare(self) -> bool:
        return self.for_rows is not self.public

    def _move_to(self, key: PublicKey) -> None:
        self.public, self.for_rows = key, nonces.bare(key)

    def prepare(self, lanes_bound: int | None = None) -> None:
        """Builds a new key's table now. That pays at a time when the party would only wait."""
        if self.is_bare:
            self.engine.submit(_build_table, self.public, lanes_bound)

    def encrypt(self, values: NDArray[Any], bound: int | None = None) -> Held[bytes]:
        """For any party but the key's holder. With a bound, pairs go into lanes."""
        if not self.is_renewed:
            return self.engine.submit(_encrypt, self.public, values, bound)
        return self._nonces.encrypt(self.engine.submit, self.for_rows, values, bound)

    def export(self, array: Held[EncryptedArray], rows: int, bound: int | None) -> Held[bytes]:
        """Re-randomises computed rows, for any party but the key's holder."""
        if not self.is_renewed:
            return self.engine.submit(EncryptedArray.to_bytes, array, bound)
        return self._nonces.export(self.engine.submit, self.for_rows, rows, array, bound)

    def complete(self, step: int, sums: EncryptedArray) -> EncryptedArray:
        """Makes sums of rows whole. In each round, a step must take the same sums of its rows."""
        if self.is_bare:
            return nonces.complete(sums, self._of_sums[step])
        if self.is_renewed:
            self._of_sums[step] = nonces.firsts_of(sums)
        return sums

    def complete_rows(self, run: slice, rows: Held[EncryptedArray]) -> Held[EncryptedArray]:
        """Makes a run of the round's rows whole. Each round may cut its runs elsewhere."""
        if self.is_bare:
            met = [
                (kept, firsts)
                for kept, firsts in self._of_rows
                if kept.start < run.stop and run.start < kept.stop
            ] or self._of_rows[:1]
            start, parts = run.start - met[0][0].start, [firsts for _, firsts in met]
            return self.engine.submit(_complete, rows, parts, start)
        if self.is_renewed:
            self._of_rows.append((run, self.engine.submit(nonces.firsts_of, rows)))
        return rows


class OwnKey(RoundKey):
    """At the key's holder."""

    def __init__(
        self, site: Site, peers: list[Peer], message: Message[bytes], is_renewed: bool
    ) -> None:
        self._site, self._peers, self._message = site, peers, message
        self.secret = keys.new_key(site.job.backend, site.log.flag)
        self._drawn: list[SecretKey] = []
        super().__init__(site.engine, self.secret.public_key, is_renewed)

    def _draw(self) -> SecretKey:
        return keys.new_key(self._site.job.backend, self._site.log.flag)

    def prepare_next(self, lanes_bound: int | None = None) -> None:
        """As `prepare`, for the key that `send_next` will take."""
        if self.is_renewed:
            self._drawn = [self._draw()]
            self.engine.submit(_build_table, self._drawn[0].public_key, lanes_bound)

    def send(self) -> None:
        keys.send_key(self._peers, self._message, self.public)

    def send_next(self) -> None:
        """Ends the key's round. All that it has to decrypt or to open must have come."""
        if self.is_renewed:
            self.secret = self._drawn.pop() if self._drawn else self._draw()
            self._move_to(self.secret.public_key)
            self.send()


class PeersKey(RoundKey):
    """At any other party."""

    def __init__(
        self, site: Site, holder: Peer, message: Message[bytes], first: PublicKey, is_renewed: bool
    ) -> None:
        super().__init__(site.engine, first, is_renewed)
        self._backend, self._holder, self._message = site.job.backend, holder, message
        self._seen = {first.to_bytes()}

    @classmethod
    def receive(
        cls, site: Site, holder: Peer, message: Message[bytes], is_renewed: bool
    ) -> "PeersKey":
        first = keys.receive_key(holder, message, site.job.backend, site.log.flag)
        return cls(site, holder, message, first, is_renewed)

    def receive_next(self) -> None:
        if self.is_renewed:
            key = keys.receive_key(self._holder, self._message, self._backend)
            if key.to_bytes() in self._seen:
                raise PeerError(
                    f"{self._holder.name} sent a key that it has used before. Check that all "
                    "parties run the same version."
                )
            self._seen.add(key.to_bytes())
            self._move_to(key)
