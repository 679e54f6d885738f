"""Follows every nonce of a recorded run on `elgamal`, with all of the run's secret keys."""

from collections import defaultdict
from dataclasses import dataclass, field

from fastahe import nonces
from fastahe._core.wire import Kind, wrap
from tests.privacy.wire import bare_name, pieces
from vfl.transport.frames import Type


@dataclass
class Audit:
    # For each row that travelled, its key's number and its r·G.
    rows: list = field(default_factory=list)
    # The r·G of all that went to a key's holder.
    to_holder: list = field(default_factory=list)
    # By key's number, the bytes of a row.
    sizes: dict = field(default_factory=lambda: defaultdict(set))

    def require_no_nonce_twice(self):
        assert len(set(self.rows)) == len(self.rows) > 0
        assert len(set(self.to_holder)) == len(self.to_holder) > 0
        assert set(self.to_holder).isdisjoint(first for _, first in self.rows)


def audit(messages, secrets):
    """A bare row does not show its nonce, so the sender's next one is tried, and must fit."""
    keys = {}
    for number, secret in enumerate(secrets):
        for is_bare, key in enumerate([secret.public_key, nonces.bare(secret.public_key)]):
            keys.setdefault(key._scheme.fingerprint, (number, is_bare, secret))
    found, kept, used = Audit(), defaultdict(list), defaultdict(int)
    for sender, receiver, message in messages:
        payload = message.payload
        if bare_name(message) == "opening":
            found.to_holder += pieces(payload[39:-4], 33)
        if message.type is not Type.CIPHERTEXT or receiver == "host2":
            continue
        (number, is_bare, secret), lanes, axes = keys[payload[6:22]], payload[22] % 2, payload[33]
        size = 33 * (2 + lanes - is_bare)
        rows = pieces(payload[34 + 8 * axes : -4], size)
        if bare_name(message) == "candidates":
            assert not is_bare
            found.to_holder += [row[:33] for row in rows]
            continue
        found.sizes[number].add(size)
        if is_bare:
            firsts = kept[sender][used[sender, number] :][: len(rows)]
            used[sender, number] += len(rows)
            _require_fit(secret, payload, firsts, rows)
        else:
            firsts = [row[:33] for row in rows]
            kept[sender] += firsts
        found.rows += [(number, first) for first in firsts]
    return found


def _require_fit(secret, payload, firsts, rows):
    """The rows decrypt with these first points before them, or else this raises."""
    key, header = secret.public_key, payload[22 : 34 + 8 * payload[33]]
    body = b"".join(first + row for first, row in zip(firsts, rows, strict=True))
    secret.decrypt(key.from_bytes(wrap(Kind.CIPHERTEXT, key._scheme.fingerprint, header, body)))
