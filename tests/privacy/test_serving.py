"""What the recorded traffic of `vfl serve` shows to a host, and to the guest."""

import hashlib
import json
from contextlib import suppress

import numpy as np
from coincurve import PublicKey
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fastahe import curve
from tests.jobs import HIDDEN
from tests.running import run, wait_until
from tests.serving import applicants, host_frame, replace_file, small_job
from vfl.role import masks

DOMAIN = b"vfl-serving-V01-CS01-with-secp256k1_XMD:SHA-256_SSWU_RO_"
ONE = (1).to_bytes(32, "big")


class Sealed:
    """A host's table as it travelled, read without the product's reader, and its key."""

    def __init__(self, service, host="host1"):
        [path] = wait_until(
            lambda: (found := list(service.state(host).glob("*.key")))[1:] == [] and found
        )
        self.key = bytes.fromhex(json.loads(path.read_text().splitlines()[0])["key"])
        pieces = {
            json.loads(ask)[1]: piece
            for ask, piece in service.sent("fetch")
            if path.stem in str(ask)
        }
        self.content = b"".join(piece for _, piece in sorted(pieces.items()))
        line, _, rest = self.content.partition(b"\n")
        self.header = json.loads(line)
        rows, size = self.header["rows"], self.header["width"] + 16
        assert len(rest) == rows * (16 + size)
        self.tags = [rest[16 * at :][:16] for at in range(rows)]
        self.entries = [rest[16 * rows + size * at :][:size] for at in range(rows)]

    def secret(self, name):
        """By libsecp256k1, but for the hash to the curve."""
        point = PublicKey(curve.Scalar(ONE).times_hashes(DOMAIN, [name.encode()]))
        digest = hashlib.sha512(DOMAIN + point.multiply(self.key).format() + name.encode()).digest()
        return digest[:16], digest[16:48]

    def opened_by(self, key):
        """The answers of all entries that this key opens."""
        found = []
        for entry in self.entries:
            with suppress(InvalidTag):
                found.append(AESGCM(key).decrypt(bytes(12), entry, None))
        return found

    def answer(self, name):
        tag, key = self.secret(name)
        return AESGCM(key).decrypt(bytes(12), self.entries[self.tags.index(tag)], None)


def serve(services, folder, protocol, hosts=1, **keys):
    job = small_job(protocol, hosts, **keys)
    trained = run(job, folder())
    return job, trained, services(job, trained.out).start_all()


def replace_and_wait(service, frame):
    old = set(service.state("bank").glob("*.table"))
    replace_file(service.file_of("host1"), frame)
    wait_until(lambda: not old & set(service.state("bank").glob("*.table")))


def runs_of(payload, size=6):
    return {payload[at : at + size] for at in range(len(payload) - size + 1)}


def test_lookups_of_one_id_share_nothing_and_known_ids_look_like_unknown_ones(services, folder):
    job, _, service = serve(services, folder, "vf2boost")
    row, known = applicants(job)[0], host_frame(job).id.iloc[0]
    for _ in range(200):
        for name in (known, "nobody"):
            assert service.client.score([row | {"id": name}])[0]["matched"] == (name == known)
    # Each lookup names the table, and then has its point.
    lookups = [ask[32:] + reply for ask, reply in service.sent("lookup")]
    assert (len(lookups), set(map(len, lookups))) == (400, {66})
    assert len(set().union(*map(runs_of, lookups))) == 400 * len(runs_of(lookups[0]))
    bits = np.unpackbits(np.frombuffer(b"".join(lookups), np.uint8)).reshape(200, 2, -1)
    # Five and a half standard deviations of the difference of two shares.
    assert np.abs(np.subtract(*bits.mean(axis=0))).max() < 5.5 * (0.5 / 200) ** 0.5
    # After a match, the host hears no more than after a miss.
    assert {ask.name for _, ask, _ in service.traffic} == {"poll", "fetch", "lookup"}
    assert not any(
        known.encode() in ask.payload + reply.payload for _, ask, reply in service.traffic
    )

    service.client.score([row, row, row | {"id": known}, row])
    points = service.sent("lookup")[-1][0][32:]
    assert len(points) == 33 * len({row["id"], known})


def test_an_entry_opens_only_with_its_own_lookup_in_its_own_table(services, folder):
    job, _, service = serve(services, folder, "vf2boost")
    first, names = Sealed(service), host_frame(job).id.tolist()
    assert first.tags == sorted(first.tags)
    for name in names[:10]:
        assert first.opened_by(first.secret(name)[1]) == [first.answer(name)]
        assert first.opened_by(first.secret(name)[0] * 2) == []
    assert first.opened_by(first.secret("nobody")[1]) == []
    # Rows with equal answers do not show as such.
    assert len({first.answer(name) for name in names}) < len(set(first.entries)) == len(names)

    replace_and_wait(service, host_frame(job)[:-1])
    second = Sealed(service)
    assert not set(first.tags) & set(second.tags)
    for name in names[:10]:
        assert second.opened_by(first.secret(name)[1]) == []
        assert second.answer(name) == first.answer(name)


def test_masks_hide_each_hosts_score_and_change_with_any_file(services, folder):
    job, _, service = serve(services, folder, "vflwc", 2)
    hosts = ("host1", "host2")
    names = sorted(set.intersection(*(set(host_frame(job, host).id) for host in hosts)))[:40]

    def scores():
        tables = [Sealed(service, host) for host in hosts]
        return np.array([[np.frombuffer(t.answer(n), "<i8")[0] for n in names] for t in tables])

    before = scores()
    assert np.abs(before.sum(axis=0)).max() < 2**16
    assert np.abs(before).min() > 2**32
    assert np.abs(np.diff(before)).min() > 2**32
    replace_and_wait(service, host_frame(job).sort_values("id")[:-1])
    after = scores()
    assert np.array_equal(after.sum(axis=0), before.sum(axis=0))
    assert np.abs(after - before).min() > 2**32


def test_with_hidden_partitions_an_entry_has_only_the_rows_own_way(services, folder):
    job, trained, service = serve(services, folder, HIDDEN[1], params={"guest_only_trees": 0})
    table, places = Sealed(service), trained.part("host1")["model"]["places"]
    number = {tuple(place): at for at, place in enumerate(places)}
    assert any(path > 1 for _, path in places)
    for name in host_frame(job).id[:50]:
        goes_left = np.unpackbits(np.frombuffer(table.answer(name), np.uint8))
        for (tree, path), at in number.items():
            if goes_left[at] and path > 1:
                assert goes_left[number[tree, path // 2]] == (path % 2 == 0)
    assert (table.header["names"], table.header["players"]) == ([], [])


def test_a_third_hosts_new_key_changes_the_mask_between_two_others():
    a, b = masks.new_secret(), masks.new_secret()
    keys = {"a": masks.public_key(a), "b": masks.public_key(b)}
    # One key under a name on either side of a's gives two masks that cancel, and leaves b's.
    decoys = [masks.public_key(masks.new_secret()) for _ in range(2)]
    found = [
        masks.Masks("a", a, keys | {"A": key, "c": key}).of([b"007"], 1).item() for key in decoys
    ]
    assert found[0] != found[1]
