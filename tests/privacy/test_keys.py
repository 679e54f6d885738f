"""A run's key is new, is never stored, and opens no more than is due."""

from types import SimpleNamespace

import pytest

import fastahe
from tests.jobs import LOGISTIC, SHORT_KEYS, customers, split_job
from tests.privacy.wire import payloads
from tests.running import run
from vfl import RunError
from vfl.job.schema import Backend
from vfl.role.keys import key_message, new_key, receive_key
from vfl.role.messages import TO_HOST
from vfl.transport.link import Link


def job_of(protocol):
    return split_job(customers(100), protocol, params={"epochs": 1})


def test_each_run_has_a_new_key(folder):
    first, second = (run(job_of("vflwc"), folder()) for _ in range(2))
    assert payloads(first, "bank", "host1", "key") != payloads(second, "bank", "host1", "key")


@pytest.mark.parametrize("protocol", LOGISTIC)
def test_the_secret_key_is_neither_sent_nor_stored(tmp_path, secret_keys, protocol):
    result = run(job_of(protocol), tmp_path)
    # The scalar of the second lane, which stands before the checksum.
    scalar = secret_keys[-1].to_bytes()[-36:-4]
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    written.append(repr((result.report, result.events)).encode())
    for content in written + [message.payload for _, _, message in result.messages]:
        assert scalar not in content
        assert scalar.hex().encode() not in content


@pytest.mark.parametrize("protocol", LOGISTIC)
def test_one_opening_more_than_is_due_is_refused(tmp_path, monkeypatch, protocol):
    blind = fastahe.EncryptedArray.blind

    def one_more(array, bound=None):
        return blind(fastahe.concatenate([array, array[:1]]), bound)

    monkeypatch.setattr(fastahe.EncryptedArray, "blind", one_more)
    with pytest.raises(RunError, match="refused an opening"):
        run(job_of(protocol), tmp_path)


@pytest.mark.parametrize("protocol", LOGISTIC)
def test_a_quota_past_the_limit_is_refused(tmp_path, monkeypatch, protocol):
    send = Link.send

    def overstated(link, message):
        send(link, message._replace(payload=b"20003") if message.name == "columns" else message)

    monkeypatch.setattr(Link, "send", overstated)
    with pytest.raises(RunError, match="more than 20002 openings"):
        run(job_of(protocol), tmp_path)


@pytest.mark.parametrize("name", SHORT_KEYS)
def test_a_key_below_the_agreed_size_or_the_default_is_refused(name):
    if name == "phe":
        pytest.importorskip("phe")
    options = SHORT_KEYS[name]
    key = new_key(Backend(name=name, max_bits=40, **options), lambda _: None).public_key
    holder = SimpleNamespace(name="bank", receive=lambda _: key.to_bytes())

    def receive(**agreed):
        return receive_key(holder, key_message(TO_HOST), Backend(name=name, max_bits=40, **agreed))

    bits = options["key_bits"]
    assert receive(**options) == receive(key_bits=bits - 1) == key
    for agreed in ({"key_bits": bits + 1}, {}):
        with pytest.raises(RunError, match=f"bank sent a key of {bits} bits"):
            receive(**agreed)
