"""Roles that talk through queues, to match ids without files, jobs or a network."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from vfl.data.rows import Rows
from vfl.engine.local import LocalEngine
from vfl.errors import Error, PeerError
from vfl.events import Log
from vfl.role import batch, oprf
from vfl.role.alignment import intersect_as_guest, intersect_as_host
from vfl.role.answers import Answering
from vfl.role.context import Party
from vfl.role.peer import Peer
from vfl.run.loading import load_job
from vfl.stack.prediction import ANSWERS
from vfl.transport.link import Switchboard
from vfl.transport.meter import Meter


def rows_with(ids):
    return replace(Rows.at_hand({}, len(ids)), ids=pa.array(sorted(ids), pa.string()))


class Wires:
    """The guest is `bank`. `alter` takes a sender and a packet, and gives those to deliver."""

    def __init__(self, hosts=1, alter=lambda sender, packet: [packet], engine=None):
        names = [f"host{number + 1}" for number in range(hosts)]
        roles = {"bank": {"role": "guest"}} | {name: {"role": "host"} for name in names}
        job, self._board, self._alter = load_job({"parties": roles}), Switchboard(), alter
        self._inboxes = {
            pair: deque() for name in names for pair in (("bank", name), (name, "bank"))
        }
        self.messages, self.events, self.parties = [], {name: [] for name in roles}, {}
        for name in roles:
            meter, log = Meter(), Log(self.events[name].append)
            peers = {
                peer: Peer(_Link(self, name, peer), roles[peer]["role"], name, meter)
                for peer in (names if name == "bank" else ["bank"])
            }
            own = engine or LocalEngine()
            self.parties[name] = Party(job, name, own, log, peers, meter, self._board)

    def run(self, **works):
        """Each party's result. It raises the first error, also if all wait for each other."""
        self._running, self._waiting = set(works), {}

        def work(name):
            try:
                return works[name](self.parties[name])
            except BaseException as error:
                self._board.fail(error if isinstance(error, Error) else AssertionError(repr(error)))
            finally:
                with self._board.changed:
                    self._running.remove(name)
                    self._board.changed.notify_all()

        with ThreadPoolExecutor(len(works)) as threads:
            results = dict(zip(works, threads.map(work, works), strict=True))
        if self._board.failure:
            raise self._board.failure
        return results


class _Link:
    def __init__(self, wires, own, peer):
        self.peer, self._own, self._wires = peer, own, wires
        self.inbox = wires._inboxes[peer, own]

    def send(self, packet):
        wires = self._wires
        with wires._board.changed:
            wires.messages.append((self._own, self.peer, packet))
            wires._inboxes[self._own, self.peer] += wires._alter(self._own, packet)
            wires._board.changed.notify_all()

    def peek(self):
        wires = self._wires

        def is_stuck():
            return all(
                name in wires._waiting and not wires._waiting[name] for name in wires._running
            )

        with wires._board.changed:
            wires._waiting[self._own] = self.inbox
            wires._board.wait(lambda: self.inbox or is_stuck())
            del wires._waiting[self._own]
            if not self.inbox:
                raise PeerError(f"{self.peer} has fallen silent.")
            return self.inbox[0]

    def receive(self):
        self.peek()
        return self.inbox.popleft()


def intersect(wires, sets, *files):
    """What the guest and each host find, as lists of ids."""

    def guest(party):
        rows = list(map(rows_with, sets))
        return [own.take(at) for own, at in zip(rows, intersect_as_guest(party, rows), strict=True)]

    hosts = {
        f"host{at}": partial(
            intersect_as_host, files=[*map(rows_with, own)], training=len(sets) > 1
        )
        for at, own in enumerate(files, 1)
    }
    found = wires.run(bank=guest, **hosts).values()
    return [[rows.ids.to_pylist() for rows in each] for each in found]


def answer_of(identifier):
    return (identifier.encode() + bytes(5))[:5]


def look_up(wires, asked, known):
    """The answers that the guest opens, by id."""

    def host(party):
        sealer = batch.Sealer(
            party, rows := rows_with(known), SimpleNamespace(admit=max, spend=max)
        )
        answers = b"".join(map(answer_of, rows.ids.take(sealer.rows._positions).to_pylist()))
        answers = np.frombuffer(answers, np.uint8).reshape(-1, 5)
        sealer.send(ANSWERS, Answering(len(known), 5, iter([answers]), None), np.arange(0))

    def guest(party):
        entries = batch.Entries(
            party, party.hosts[0], oprf.Asked(party, [rows := rows_with(asked)])
        )
        entries.receive(ANSWERS, 5)
        places = np.flatnonzero(entries.is_there)
        ids = rows.ids.take(places).to_pylist()
        return dict(zip(ids, map(bytes, entries.open(places)), strict=True))

    return wires.run(bank=guest, host1=host)["bank"]


def with_payload(change):
    return lambda packet: [packet._replace(payload=change(packet.payload))]


def once(name, change):
    """For `Wires`. It changes the first message of that name."""
    changed = []

    def alter(_, packet):
        if packet.name != name or changed:
            return [packet]
        changed.append(packet)
        return change(packet)

    return alter
