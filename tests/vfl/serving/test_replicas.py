"""Several replicas of the guest, and certificates that are renewed while they run."""

import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.certificates import Authority, Issued
from tests.jobs import with_keys
from tests.ports import free_port
from tests.running import wait_until
from tests.serving import host_frame, replace_file, turn
from vfl import InputError
from vfl.events import Log
from vfl.job.schema import Tls
from vfl.ledger.pairing import differences
from vfl.run.loading import load_job
from vfl.serving.guest import service as guest_service
from vfl.serving.guest import switch
from vfl.serving.http.settings import HttpSettings
from vfl.serving.start import addresses_to_serve
from vfl.transport import keyring
from vfl.transport.tls import load_credentials

REPLICAS = ("bank", "bank 2")


def with_replicas(job):
    return with_keys(job, bank={"serve_address": [f"127.0.0.1:{free_port()}" for _ in REPLICAS]})


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(guest_service, "_SECONDS_TO_DRAIN", 0)
    monkeypatch.setattr(keyring, "_SECONDS_BETWEEN_LOOKS", 0.05)


def ready(service, name):
    wait_until(lambda: service.check() or service.replica(name).readiness() == "ready")
    return service.replica(name)


@pytest.mark.parametrize(
    ("keys", "listens", "dials"),
    [
        ({}, ["a:1"], ["a:1"]),
        ({"listen": "any:9"}, ["any:9"], ["a:1"]),
        ({"listen": "any:1"}, ["any:1"], ["a:1"]),
        ({"serve_address": "a:2"}, ["a:2"], ["a:2"]),
        ({"serve_address": "a:2", "listen": "any:1"}, ["any:2"], ["a:2"]),
        ({"serve_address": ["b:2", "c:2"], "listen": "any:1"}, ["any:2"], ["b:2", "c:2"]),
        ({"serve_address": ["a:2", "a:3"], "listen": "any:3"}, ["any:3"], ["a:2", "a:3"]),
        ({"serve_address": ["a:2", "a:3"]}, ["a:2", "a:3"], ["a:2", "a:3"]),
    ],
)
def test_where_the_guest_listens_and_a_host_dials(keys, listens, dials):
    parties = {"bank": {"role": "guest", "address": "a:1"} | keys, "telco": {"role": "host"}}
    job = load_job({"parties": parties})
    assert [addresses_to_serve(job, name) for name in parties] == [listens, dials]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [("bank", ["a:1", "a:1"], "twice"), ("bank", "a", "host:port"), ("telco", "a:1", "only the")],
)
def test_a_wrong_serve_address_is_refused(name, value, words):
    job = {"parties": {"bank": {"role": "guest"}, "telco": {"role": "host"}}}
    with pytest.raises(InputError, match=words):
        load_job(with_keys(job, **{name: {"serve_address": value}}))


def test_replicas_get_ready_without_traffic_and_share_one_budget(trees, services):
    job = with_keys(with_replicas(trees.without_fallback), host1={"max_lookups": 10})
    service = services(job, trees.model).start_all()
    service.start("bank 2")
    first, second = service.client, ready(service, "bank 2")
    statuses = [
        client.post({"rows": trees.rows[:count]})[0]
        for client, count in ((first, 6), (second, 5), (second, 4), (first, 1))
    ]
    assert statuses == [200, 503, 200, 503]
    assert service.log().count("Sealed") == 1
    service.start("bank 3")
    assert "Cannot listen on any of" in str(service.error_of("bank 3"))
    service.close()
    assert not list(differences("bank", service.entries("bank"), service.entries("host1")))


def test_replicas_may_have_different_models(trees, stacked, services):
    service = services(with_replicas(trees.job), trees.model)
    service.start("bank")
    service.start("host1", link := turn(service.folder / "current", trees.model))
    service.wait_until().start("bank 2", stacked.model)
    wait_until(lambda: "has no part of the model" in service.log())
    turn(link, stacked.model)
    assert ready(service, "bank 2").score(trees.rows) == stacked.expected
    assert service.client.score(trees.rows) == trees.expected


def test_masks_change_at_both_replicas_also_after_one_was_down(masked, services):
    service, frame = services(with_replicas(masked.job), masked.model), host_frame(masked.job)
    other = frame.assign(id=frame.id.to_numpy()[::-1])
    later = masked.predict(with_keys(masked.job, host1={"data": other}))
    service.start_all().start("bank 2")
    ready(service, "bank 2")
    replace_file(service.file_of("host1"), other)
    for name in REPLICAS:
        wait_until(lambda own=name: service.replica(own).score(masked.rows) == later)
    service.stop("bank 2")
    replace_file(service.file_of("host1"), frame)
    wait_until(lambda: service.client.score(masked.rows) == masked.expected)
    service.start("bank 2")
    wait_until(lambda: ready(service, "bank 2").score(masked.rows) == masked.expected)
    assert service.log().count("Sealed") <= 6


def test_a_replica_that_starts_does_not_fall_back(trees, services, monkeypatch):
    service = services(with_replicas(trees.job), trees.model)
    service.start("bank")
    service.wait_until("waiting")
    monkeypatch.setattr(switch, "_SECONDS_TO_HOLD", 0)
    assert service.client.post({"rows": trees.rows})[0] == 503
    monkeypatch.setattr(switch, "_SECONDS_TO_HOLD", 60)
    with ThreadPoolExecutor(1) as pool:
        early = pool.submit(service.client.score, trees.rows)
        service.start("host1")
        assert early.result() == trees.expected


def test_a_replica_that_stops_says_so_and_answers_meanwhile(trees, services, monkeypatch):
    monkeypatch.setattr(guest_service, "_SECONDS_TO_DRAIN", 3)
    service = services(with_replicas(trees.job), trees.model).start_all()
    task = service.running.pop("bank")
    task.get_loop().call_soon_threadsafe(task.cancel)
    service.wait_until("stopping")
    assert service.client.request("/readyz")[0] == 503
    assert service.client.score(trees.rows[:1]) == trees.expected[:1]
    wait_until(lambda: service.client.request("/healthz") and not service.client.connection.sock)
    wait_until(task.done)


def shown_by(port):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with context.wrap_socket(socket.create_connection(("127.0.0.1", port), 30)) as opened:
        return ssl.DER_cert_to_PEM_cert(opened.getpeercert(binary_form=True)).encode()


def test_renewed_certificates_are_taken_up_and_an_end_is_told(trees, services, folder):
    authority = Authority(folder())
    service = services(authority.certify(trees.job), trees.model)
    for name in service.names:
        authority.issue(name, days=(-1, 3))
    client = service.start_all().client
    for name in service.names:
        wait_until(lambda own=name: f"{own}: The certificate in `tls.cert` exp" in service.log())
        assert client.metric("vfl_certificate_expiring", party=name) == 1
        end = client.metric("vfl_certificate_expiry_timestamp_seconds", party=name)
        assert end == pytest.approx(time.time() + 3 * 86400, abs=600)

    # Under another authority, so that no old certificate could pass.
    authority = Authority(authority.folder)
    for name in service.names:
        authority.issue(name)
    for name in service.names:
        wait_until(lambda own=name: client.metric("vfl_certificate_expiring", party=own) == 0)
    assert client.score(trees.rows) == trees.expected
    assert service.log().count("has connected") == 1
    service.stop("host1")
    service.wait_until("guest_only").start("host1")
    assert service.wait_until().client.score(trees.rows) == trees.expected
    assert (
        len({each.peers["bank"].certificate for each in service.entries("host1") if each.peers})
        == 2
    )


def test_a_bad_certificate_leaves_the_old_one_in_use(trees, services, folder):
    authority = Authority(folder())
    service = services(authority.certify(trees.job), trees.model)
    files, old = authority.files("bank"), authority.issue("bank")
    service.start("bank", http=HttpSettings(f"127.0.0.1:{service.port}", True, None, True))
    wait_until(lambda: "Listening" in service.log())
    for spoil, words in (
        (lambda: files["cert"].write_bytes(old[:200]), "must hold a certificate"),
        (lambda: authority.issue("bank", days=(-9, -2)), "has expired"),
        (lambda: authority.issue("bank", "shop"), "is for shop, not for bank"),
        (lambda: authority.issue("bank", by=Issued("other")), "No authority in `tls.ca` vouches"),
        (lambda: files["cert"].write_bytes(old), "is not the key of"),
        (files["key"].unlink, "Cannot read `tls.key`"),
    ):
        spoil()
        wait_until(lambda own=words: service.check() or own in service.log())
        assert shown_by(service.port) == old
    assert service.log().count("The old certificate stays in use") >= 6
    service.start("host1")
    wait_until(lambda: "Ready." in service.log())
    new = authority.issue("bank")
    wait_until(lambda: shown_by(service.port) == new)


def test_the_moment_at_which_a_certificate_ends_is_told(folder):
    authority, events = Authority(folder()), []
    authority.issue("bank", days=(-1, 3 / 86400))
    files = Tls(**authority.files("bank"))
    own = keyring.Keyring(load_credentials(files, "bank"), files, None, Log(events.append))
    wait_until(lambda: own.look() or len(events) == 2)
    assert ["has expired" in each["warning"] for each in events] == [False, True]
