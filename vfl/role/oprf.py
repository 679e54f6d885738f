"""The batch OPRF between the guest and each host, which gives every id a secret that lasts one run.

The guest gets the secrets of the ids that it has put in its store, and of no others. A host gets
those of all its own ids, and learns only the store's size. native/oprf has the construction. Each
bucket of the store is a message, and a task for the engine.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import fastahe
from fastahe import oprf
from fastahe.oprf import Store, Strings, Words
from vfl.data import shards
from vfl.data.rows import Rows, digest_ids
from vfl.engine.base import Engine, Held
from vfl.errors import RunError
from vfl.role.contents import Blinded, Json
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, TO_HOST, Message
from vfl.transport.frames import Hex

IdCount = Annotated[int, Field(ge=0, lt=2**32)]
_Salt = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
# Each fails with a chance under 2⁻⁴¹.
_ATTEMPTS = 4
# A task works out its bucket's rows anew, so it should have more ids than those.
_SHARDS_IN_A_TASK = 4


class Question(NamedTuple):
    ids: IdCount
    salt: _Salt
    offer: Hex


QUESTION = Message[Question](
    "question",
    TO_HOST,
    Json(Question),
    "The number of its ids, a random salt for hashing them, and a random point.",
    reveals="How many rows the guest has, or with `join` how many customers.",
)
CHOICES = Message(
    "choices", TO_GUEST, Blinded(np.uint8), "A point for each base transfer.", reveals=None
)
STORE = Message(
    "store",
    TO_HOST,
    Blinded(np.uint64),
    "A bucket of the store of its hashed ids, under one-time masks.",
    reveals=None,
)
CHALLENGE = Message[str](
    "challenge", TO_GUEST, Json(Hex), "A seed for random sums of the store.", reveals=None
)
PROOF = Message(
    "proof",
    TO_HOST,
    Blinded(np.uint64),
    "Those sums, masked, which show that the store is well formed.",
    reveals=None,
)
MESSAGES = (QUESTION, CHOICES, STORE, CHALLENGE, PROOF)


class Hashes(NamedTuple):
    """A string for each of some rows. They are sorted, so their order says nothing of the ids."""

    strings: Strings
    rows: NDArray[np.uint32]


def capacity(ids: int) -> int:
    """The places of a store for so many ids. A guest could fill each with an id of its own."""
    store = Store(ids)
    return store.buckets * store.places


class _Gathering:
    """Takes a string for each of so many rows, a run at a time."""

    def __init__(self, rows: int, size: int, parts: Iterable[Strings] = ()) -> None:
        self._strings, self._done = np.empty((rows, size), np.uint8), 0
        for part in parts:
            self.add(part)

    def add(self, part: Strings) -> None:
        self._strings[self._done :][: len(part)] = part
        self._done += len(part)

    def sorted(self, rows: NDArray[np.uint32] | None = None) -> Hashes:
        """`rows` tells whose each string is, unless they came in the rows' order."""
        assert self._done == len(self._strings)
        order = oprf.order(self._strings)
        return Hashes(self._strings.take(order, axis=0), order if rows is None else rows[order])


class _Digests:
    """Those of some rows' ids, by bucket."""

    def __init__(self, engine: Engine, salt: bytes, ids: int, rows: Rows) -> None:
        tasks = (engine.submit(digest_ids, salt, some) for some in rows.id_shards())
        digests, self.rows = _Gathering(len(rows), oprf.DIGEST_BYTES, engine.stream(tasks)).sorted()
        self.buckets = [digests[a:b] for a, b in pairwise([0, *Store(ids).ends(digests)])]


def _evaluate(
    keys: Words, ids: int, bucket: int, corrections: Words | None, digests: Strings, part: slice
) -> Strings:
    return np.ascontiguousarray(oprf.evaluate(keys, ids, bucket, corrections, digests)[:, part])


def _size(part: slice) -> int:
    return len(range(oprf.SECRET_BYTES)[part])


def _added(shares: Iterable[Words]) -> Words:
    return reduce(np.bitwise_xor, shares)


class Asked:
    """The guest's side. Once it is made, every host has the guest's store."""

    def __init__(self, party: Party, sets: Sequence[Rows]) -> None:
        self._engine, self.set_ends = party.engine, list(accumulate(map(len, sets)))
        self.ids = self.set_ends[-1]
        salt, self._digests, store = self._encode(sets)
        secret = {host.name: secrets.token_bytes(oprf.SEED_BYTES) for host in party.hosts}
        for host in party.hosts:
            host.send(QUESTION, Question(self.ids, salt.hex(), oprf.offer(secret[host.name]).hex()))
        self._keys: dict[str, Words] = {}
        for host in party.hosts:
            choices = host.receive(CHOICES).tobytes()
            try:
                self._keys[host.name] = oprf.both_keys(secret[host.name], choices)
            except fastahe.FormatError:
                raise host.malformed(CHOICES) from None
        self._send_and_prove(party, store)

    def _encode(self, sets: Sequence[Rows]) -> tuple[bytes, list[_Digests], list[Words]]:
        """One store serves all hosts. No salt leaves before a store has been found for it."""
        engine = self._engine
        for _ in range(_ATTEMPTS):
            salt = secrets.token_bytes(oprf.SALT_BYTES)
            digests = [_Digests(engine, salt, self.ids, rows) for rows in sets]
            buckets = map(np.concatenate, zip(*(each.buckets for each in digests), strict=True))
            found = engine.stream(engine.submit(oprf.solve, self.ids, each) for each in buckets)
            store = [values for values in found if values is not None]
            if len(store) == Store(self.ids).buckets:
                return salt, digests, store
        raise RunError("The ids fit no store, which chance cannot explain. Check the machine.")

    def _send_and_prove(self, party: Party, store: list[Words]) -> None:
        engine, hosts, keys = self._engine, party.hosts, self._keys
        # The last bucket hides the store in the proof.
        stores = {host.name: [*store, _masks()] for host in hosts}
        turns = [(bucket, host) for bucket in range(len(store) + 1) for host in hosts]
        corrections = engine.stream(
            engine.submit(oprf.correct, keys[host.name], bucket, stores[host.name][bucket])
            for bucket, host in turns
        )
        for (_, host), each in zip(turns, corrections, strict=True):
            host.send(STORE, each)
        for host in hosts:
            challenge = bytes.fromhex(host.receive(CHALLENGE))
            shares = engine.stream(
                engine.submit(oprf.prove, keys[host.name], self.ids, challenge, bucket, values)
                for bucket, values in enumerate(stores[host.name])
            )
            host.send(PROOF, _added(shares))

    def secrets(self, host: str, sets: range, part: slice) -> Hashes:
        """That part of the secrets with one host. The rows of these sets are numbered through."""
        engine, digests = self._engine, [self._digests[number] for number in sets]
        tasks = (
            engine.submit(_evaluate, self._keys[host], self.ids, bucket, None, each, part)
            for own in digests
            for bucket, each in enumerate(own.buckets)
        )
        starts = accumulate((len(own.rows) for own in digests), initial=0)
        rows = [own.rows + np.uint32(start) for own, start in zip(digests, starts, strict=False)]
        found = _Gathering(sum(map(len, rows)), _size(part), engine.stream(tasks))
        return found.sorted(np.concatenate(rows))


def _masks() -> Words:
    drawn = secrets.token_bytes(Store.CHECKS * oprf.VALUE_WORDS * 8)
    return np.frombuffer(drawn, np.uint64).reshape(Store.CHECKS, oprf.VALUE_WORDS)


def answer(
    party: Party, files: Sequence[tuple[Rows, slice]], admit: Callable[[int, int], None]
) -> tuple[int, list[Hashes]]:
    """A host's side. Returns the number of the guest's ids, and that part of each file's secrets.

    `admit` is given that number and its `capacity` before anything is sent, and may raise.
    """
    guest, engine = party.guest, party.engine
    ids, salt, offer = guest.receive(QUESTION)
    secret, bits = secrets.token_bytes(oprf.SEED_BYTES), secrets.token_bytes(oprf.TRANSFERS // 8)
    try:
        choices, keys = oprf.choose(secret, bits, bytes.fromhex(offer))
    except fastahe.FormatError:
        raise guest.malformed(QUESTION) from None
    admit(ids, capacity(ids))
    guest.send(CHOICES, np.frombuffer(choices, np.uint8))
    digests = [_Digests(engine, bytes.fromhex(salt), ids, rows) for rows, _ in files]
    store, challenge = Store(ids), secrets.token_bytes(oprf.SEED_BYTES)
    expected: list[Held[Words]] = []
    found = [_Gathering(len(rows), _size(part)) for rows, part in files]
    # For each task in turn, where its result belongs.
    owners: list[_Gathering] = []

    def receive(bucket: int, places: int) -> Held[Words]:
        corrections = engine.keep(guest.receive(STORE, places, oprf.ROW_WORDS))
        expected.append(engine.submit(oprf.expect, keys, ids, challenge, bucket, corrections))
        return corrections

    def tasks() -> Iterator[Held[Strings]]:
        for bucket in range(store.buckets):
            corrections = receive(bucket, store.places)
            for (_, part), own, results in zip(files, digests, found, strict=True):
                some = own.buckets[bucket]
                for run in shards.cut(len(some), _SHARDS_IN_A_TASK * shards.ROWS):
                    owners.append(results)
                    yield engine.submit(_evaluate, keys, ids, bucket, corrections, some[run], part)
        receive(store.buckets, Store.CHECKS)
        # A guest that knew it sooner could hide a fault in its store.
        guest.send(CHALLENGE, challenge.hex())

    for number, result in enumerate(engine.stream(tasks())):
        owners[number].add(result)
    rows = [own.rows for own in digests]
    digests.clear()
    sorted_ = [each.sorted(own) for each, own in zip(found, rows, strict=True)]
    proof = guest.receive(PROOF, oprf.PROOF_WORDS)
    guest.require(oprf.accepts(keys, _added(engine.stream(expected)), proof), PROOF)
    return ids, sorted_
