"""The steps of vfl's batch OPRF, and the sealing of answers. Nothing here is public.

native/oprf has the construction. The caller brings all randomness, so each step can be repeated.
`ids` is always the number of the guest's ids, from which the store's sizes follow.

A store has a bucket for each 65,536 ids. A bucket has a place for each id, a sixteenth more, and
then 42 more, or 512 if there are several buckets. A band covers 512 places, or all of a smaller
store. So the guest sends each host about 68 bytes for an id, and a host sends a tag for each of its
own. With under 2³² ids in a file, these chances of a whole run add up to less than 2⁻⁴⁰:

- 2⁻⁴¹·⁵ that no store holds the guest's ids. It then takes a new salt, before it has sent anything.
  That is a bound and no fit, which native/oprf's tests work out.
- 2⁻⁴² that two different ids have one tag, which is a false match in an alignment, or an error.
- 2⁻⁴⁶ that the store happens to hold the value of a host's id, whose secret the guest could learn.

The parameters are those for parties that follow the protocol. Of those that deviate:

- A host still sees only masked rows.
- A guest whose rows are no words of the code passes the check with a chance of about 2⁻⁶⁴, or by
  guessing the host's secret bits, each of which halves its chance.
- A guest that searches among many candidate ids can easily fit a percent or two more of them than
  the store has places. Counting the stores and the sets of a host's ids shows that none opens over
  1.6 times as many entries as it has places, with a host of any size.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastahe import _native
from fastahe._core.settings import runtime
from fastahe._errors import FormatError

__all__: list[str] = []

# A row of bytes for each id.
Strings: TypeAlias = NDArray[np.uint8]
Words: TypeAlias = NDArray[np.uint64]

Store = _native.Store
SALT_BYTES, SEED_BYTES = 16, 32
TRANSFERS, POINT_BYTES = _native.Transfers.COUNT, 32
# Of what a place holds, and of its correction.
VALUE_WORDS, ROW_WORDS = 2, TRANSFERS // 64
PROOF_WORDS = Store.CHECKS * (ROW_WORDS + VALUE_WORDS)
DIGEST_BYTES = 32
# A secret is a tag, and then a key of AES-256.
TAG_BYTES, SECRET_BYTES = 16, 48
# What sealing adds to an answer.
OVERHEAD = 16


def _laid_out(array: NDArray[Any]) -> NDArray[Any]:
    return np.require(array, requirements=("C", "A"))


def _keys(data: bytes) -> Words:
    return np.frombuffer(data, np.uint64)


def offer(secret: bytes) -> bytes:
    return _native.Transfers.offer(secret)


def choose(secret: bytes, bits: bytes, offered: bytes) -> tuple[bytes, Words]:
    """The host's reply to the offer, and its keys. Raises FormatError if that is no point."""
    if len(offered) != POINT_BYTES or not (
        found := _native.Transfers.choose(secret, bits, offered)
    ):
        raise FormatError("The offer is no point.")
    return found[0], _keys(bits + found[1])


def both_keys(secret: bytes, choices: bytes) -> Words:
    """The guest's keys. Raises FormatError unless the host's reply is all points."""
    if (found := _native.Transfers.both_keys(secret, choices)) is None:
        raise FormatError("The choices are no points.")
    return _keys(found)


def digest(salt: bytes, text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> Strings:
    """Each id lies in the text from one offset to the next."""
    out = np.empty((len(offsets) - 1, DIGEST_BYTES), np.uint8)
    _native.digest_ids(runtime(), salt, text, offsets, out)
    return out


def order(hashes: Strings) -> NDArray[np.uint32]:
    """The rows in the order of their bytes. It is quick because the first four are uniform."""
    out = np.empty(len(hashes), np.uint32)
    _native.order_hashes(runtime(), _laid_out(hashes), hashes.shape[1], out)
    return out


def solve(ids: int, digests: Strings) -> Words | None:
    """The values of the bucket that has these ids, or None if there are none that hold them."""
    store = Store(ids)
    out = np.empty((store.places, VALUE_WORDS), np.uint64)
    return out if store.solve(_laid_out(digests), out) else None


def correct(keys: Words, bucket: int, values: Words) -> Words:
    out = np.empty((len(values), ROW_WORDS), np.uint64)
    Store.correct(runtime(), _laid_out(keys), bucket, _laid_out(values), out)
    return out


def prove(keys: Words, ids: int, challenge: bytes, bucket: int, values: Words) -> Words:
    """A bucket's share of the proof. The shares are added by exclusive or."""
    words = Store(ids).prove(runtime(), _laid_out(keys), challenge, bucket, _laid_out(values))
    return np.array(words, np.uint64)


def expect(keys: Words, ids: int, challenge: bytes, bucket: int, corrections: Words) -> Words:
    """A bucket's share of what the host holds the proof against."""
    words = Store(ids).expect(runtime(), _laid_out(keys), challenge, bucket, _laid_out(corrections))
    return np.array(words, np.uint64)


def accepts(keys: Words, expected: Words, proof: Words) -> bool:
    return Store.accepts(keys, expected, _laid_out(proof))


def evaluate(
    keys: Words, ids: int, bucket: int, corrections: Words | None, digests: Strings
) -> Strings:
    """The secrets of ids in that bucket. Only a host has `corrections`."""
    store, keys, digests = Store(ids), _laid_out(keys), _laid_out(digests)
    out = np.empty((len(digests), SECRET_BYTES), np.uint8)
    if corrections is None:
        store.evaluate_as_guest(runtime(), keys, bucket, digests, out)
    else:
        store.evaluate_as_host(runtime(), keys, bucket, _laid_out(corrections), digests, out)
    return out


def require_distinct(secrets: Strings) -> None:
    """Of sorted secrets or tags, before any is used to seal."""
    words = _laid_out(secrets).view(np.uint64)
    if np.any((words[1:, 0] == words[:-1, 0]) & (words[1:, 1] == words[:-1, 1])):
        raise ValueError("Two rows have one id, so one key would seal two answers.")


def seal(secrets: Strings, answers: Strings) -> Strings:
    """An entry for each. The nonce is fixed, so a secret must never seal a second answer."""
    entries = np.empty((len(answers), answers.shape[1] + OVERHEAD), np.uint8)
    entries[:, :-OVERHEAD] = answers
    _native.seal(runtime(), _laid_out(secrets), entries, answers.shape[1])
    return entries


def unseal(secrets: Strings, entries: Strings) -> Strings:
    """Raises FormatError unless each entry is whole, and was sealed with its secret."""
    opened = np.array(entries, order="C")
    if not _native.unseal(runtime(), _laid_out(secrets), opened, entries.shape[1] - OVERHEAD):
        raise FormatError("An entry does not open.")
    return np.ascontiguousarray(opened[:, :-OVERHEAD])
