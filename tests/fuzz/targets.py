"""One target for each decoder that we wrote. Each gives its seeds, and a function of any bytes.

The function may refuse its input with the decoder's own error, and must not fail otherwise.
Checksums are mended first, or no mutation would get past them.
"""

import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

import fastahe
import vfl
from fastahe import _native, plugin
from fastahe._backends.curve import points as curve
from fastahe._core.settings import runtime
from tests.wired import Wires, answer_of, intersect, look_up, once, with_payload
from vfl import InputError
from vfl.engine.local import LocalEngine
from vfl.errors import RefusalError
from vfl.events import Log
from vfl.launch.proposals import job_for
from vfl.role.context import Site
from vfl.run.loading import load_job
from vfl.run.manifest import job_of
from vfl.run.reading import read_for_training
from vfl.transport import frames
from vfl.transport.greeting import LinkGreeting
from vfl.transport.link import Link, Shaper, Switchboard
from vfl_datasets.errors import DataError
from vfl_datasets.id_lists import read_id_list
from vfl_datasets.ids import SEPARATOR
from vfl_datasets.normalising import Rule

SECRET_KEYS = sorted(Path(__file__).parents[1].glob("samples/format*/*.secret"))


def with_checksum(body):
    return body + zlib.crc32(body).to_bytes(4, "little")


def ciphertexts(_):
    secrets = [fastahe.load_secret_key(path.read_bytes()) for path in SECRET_KEYS]
    seeds = []
    for secret in secrets:
        has_lanes = plugin.find(secret.public_key.backend).has_lanes
        pairs = secret.public_key.encrypt(
            [[1, 2], [3, 4]] if has_lanes else [1, 2], bound=4, lanes=has_lanes
        )
        seeds += [pairs.to_bytes(), pairs.compact().to_bytes()]
        with suppress(fastahe.UsageError):
            seeds.append(pairs.blind()[0])
        seeds.append(secret.public_key.encrypt(5).to_bytes())

    def check(data):
        for secret in secrets:
            with suppress(fastahe.Error):
                array = secret.public_key.from_bytes(with_checksum(data))
                assert secret.public_key.from_bytes(array.to_bytes()).shape == array.shape
                if secret.public_key.backend != "elgamal-bsgs":
                    assert secret.decrypt(array).shape == array.shape
            with suppress(fastahe.Error):
                secret.open(with_checksum(data), at_most=8)

    return [seed[:-4] for seed in seeds], check


def keys(_):
    def check(data):
        for load in (fastahe.load_public_key, fastahe.load_secret_key):
            with suppress(fastahe.Error):
                key = load(with_checksum(data))
                assert load(key.to_bytes()).to_bytes() == key.to_bytes()

    secrets = [path.read_bytes() for path in SECRET_KEYS]
    publics = [fastahe.load_secret_key(each).public_key.to_bytes() for each in secrets]
    return [seed[:-4] for seed in secrets + publics], check


def messages(_):
    def check(data):
        with suppress(frames.MalformedError):
            LinkGreeting.from_frame(data)
        link = Link("peer", Switchboard(), Shaper(None, 0))
        link.send(frames.Packet("own", frames.Type.JSON, b"1"))
        link.incoming(link.attach("session", 0, 30), iter(data.split(b"|")))
        for message in link.inbox:
            assert len(message.payload) < len(data)
            with suppress(frames.MalformedError):
                frames.from_json(message.payload)

    hello = LinkGreeting(
        name="a",
        to="b",
        run="",
        session="s",
        peer_session=None,
        received=0,
        timeout=1,
        agreed={"k": [1]},
    )
    return [hello.to_frame(), b"\x02\x01|\x04\x01\x02ab[1,|\x052]|\x06", b"\x03why"], check


def data_tables(folder):
    guest = {"role": "guest", "data": folder / "data", "label": "y"}
    job = load_job(
        {"protocol": "secureboost", "parties": {"bank": guest, "host": {"role": "host"}}}
    )

    def check(data):
        (folder / "data").write_bytes(data)
        with suppress(DataError, InputError):
            rows = read_for_training(Site(job, "bank", LocalEngine(), Log(lambda _: None))).data
            assert all(
                len(each) == len(rows) for some in rows.survey(dict) for each in some.values()
            )

    german = 'Title\r\n;ID;x;town;y\r\n0;007;1.234,5;"Köln; Süd";ja\r\n1;7;NA;;nein\r\n'
    return [
        b'id,x,y\na,1.5,0\nb,"1,200",1\n\nc,-3e2%,1\n',
        german.encode("cp1252"),
        german.encode("utf-16"),
    ], check


def id_lists(folder):
    def check(data):
        (folder / "list").write_bytes(data)
        for names in (["id"], ["id", "month"]):
            for rule in (None, Rule("email"), Rule("digits"), Rule("phone", "GB")):
                with suppress(DataError):
                    listed = read_id_list(folder / "list", names, rule, None, lambda _: None)
                    parts = (each.split(SEPARATOR) for each in listed.ids.to_pylist())
                    assert all(own[0] and len(own) == len(listed.places) for own in parts)

    return [
        b'Title\r\nwhy;"ID";month\r\n"a;b";7.0;May\r\n;="008"\r\n',
        "07700 900123|May\n+49 151 12345678|June\n".encode("utf-16"),
        b'id\n"Lee, Ann <A@x.org>"\n\nb1@x.org,\n',
    ], check


def baby_step_tables(folder):
    path, values = folder / "table", np.array([0, 5, -37, 100])
    points = curve.empty((4, 2))
    _native.embed(runtime(), values, 1, True, curve.words(points))
    _native.Table.build(runtime(), 5).write(path)

    def check(data):
        path.write_bytes(xxhash.xxh3_64_intdigest(data).to_bytes(8, "little") + data)
        with suppress(fastahe.FormatError, fastahe.RangeError):
            found, *_ = _native.Table.open(path).solve(
                runtime(), curve.words(points[:, 1]), 100, None
            )
            assert np.array_equal(found, values)

    return [path.read_bytes()[8:]], check


def matching(_):
    """The first byte picks a message of an intersection or of a batch. The rest is laid over it,
    or if the second byte is odd, takes its place.
    """
    own, theirs = ([f"{at:03}" for at in each] for each in (range(60), range(40, 100)))
    intersect(training := Wires(), [own], [theirs])
    look_up(scoring := Wires(), own, theirs)
    messages = [(intersect, packet) for *_, packet in training.messages]
    messages += [(look_up, packet) for *_, packet in scoring.messages[-3:]]

    def check(data):
        picked, is_whole, content = data[:1] or b"\0", sum(data[1:2]) % 2, data[2:]
        exchange, packet = messages[picked[0] % len(messages)]
        change = with_payload(lambda old: content + (b"" if is_whole else old[len(content) :]))
        wires = Wires(alter=once(packet.name, change))
        with suppress(vfl.Error):
            if exchange is intersect:
                [[found], _] = intersect(wires, [own], [theirs])
                assert set(found) <= set(theirs)
            else:
                assert (
                    look_up(wires, own, theirs).items()
                    <= {it: answer_of(it) for it in theirs}.items()
                )

    def seed(at, packet):
        is_json = packet.type is frames.Type.JSON
        return bytes([at, is_json]) + packet.payload[: 500 if is_json else 64]

    return [seed(at, packet) for at, (_, packet) in enumerate(messages)], check


def jobs(folder):
    def check(data):
        (folder / "job.yaml").write_bytes(data)
        with suppress(InputError):
            (job := load_job(folder / "job.yaml")).agreed()
            job_of(job, job.parties)

    seed = b"""protocol: vf2boost
backend: {name: paillier, key_bits: 2048}
parties:
  a: &a {role: guest, data: ~/a.csv, id: [i, j], label: y, memory: 2g, encoding: cp1252}
  b: {role: host, address: "b:1", header: false, delimiter: tab}
params: {goss: false, gamma: 1e-3}
network: {bandwidth: 100Mbit, latency: 20ms}
"""
    of_queries = b"""parties:
  a: {role: guest, data: {database: "sqlite:///${FILE}", query: "SELECT 'password=a'"}}
  b: {role: host, data: {database: "postgres://a:b@c%41@[::1]:${P},d/e?user=f@g&h=i", query: a}}
"""
    return [seed, of_queries], check


def proposals(_):
    own = load_job({"parties": {"a": {"role": "guest"}, "b": {"role": "host", "data": "b.csv"}}})

    def check(data):
        with suppress(frames.MalformedError, RefusalError):
            if isinstance(agreed := frames.from_json(data), dict):
                job = job_for(own, "b", {}, agreed)
                assert (job.parties, job.engine) == (own.parties, own.engine)
                assert job.backend.name != "plain"

    keys = {"protocol": "vf2boost", "backend.name": "paillier", "backend.key_bits": 4096}
    keys |= {"params.goss": {"top_rate": 0.3}, "params.max_depth": 3, "cv": 2, "seed": 1}
    return [frames.to_json({"command": "train", **keys})], check


TARGETS = {
    each.__name__: each
    for each in (
        ciphertexts,
        keys,
        messages,
        data_tables,
        id_lists,
        baby_step_tables,
        matching,
        jobs,
        proposals,
    )
}
