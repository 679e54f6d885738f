"""What the guest of a split network keeps from its host."""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.ports import free_port
from tests.vfl.nn.hosts import remote
from vfl import InputError, RunError
from vfl.transport.link import Link

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("torch")]


def test_the_host_learns_the_gradients_size_only_to_a_power_of_two(monkeypatch):
    torch = pytest.importorskip("torch")
    from vfl.nn import RemoteLinear, serve

    sent, send = {}, Link.send

    def watched(link, message):
        sent[message.name] = message.payload
        send(link, message)

    monkeypatch.setattr(Link, "send", watched)
    address, features = f"127.0.0.1:{free_port()}", torch.arange(80.0).reshape(40, 2)
    with ThreadPoolExecutor() as pool:
        serving = pool.submit(
            serve, torch.nn.Linear(2, 2), features, None, address, accept_column_leakage=True
        )
        with RemoteLinear(address) as layer:
            (0.3 * layer(range(40))).sum().backward()
        serving.result()
    assert math.log2(json.loads(sent["unit"])).is_integer()


@pytest.mark.parametrize("given", [{}, {"accept_column_leakage": "false"}])
def test_a_host_serves_no_layer_without_its_consent(given):
    torch = pytest.importorskip("torch")
    from vfl.nn import RemoteLinear, serve

    address, layer = f"127.0.0.1:{free_port()}", torch.nn.Linear(2, 2)
    words = r"not consented.*`protocol: stackboost`.*accept_column_leakage=True"
    with ThreadPoolExecutor() as pool:
        serving = pool.submit(serve, layer, torch.ones(40, 2), None, address, **given)
        with pytest.raises(RunError, match=words):
            RemoteLinear(address).close()
        with pytest.raises(InputError, match=words):
            serving.result()


def test_only_the_host_can_make_the_fingerprint_of_its_weights(monkeypatch, tmp_path):
    torch = pytest.importorskip("torch")
    layer, found = torch.nn.Linear(2, 2), []
    (tmp_path / "unwritable").touch()
    for owner in ("host", "host", "guest", "unwritable"):
        monkeypatch.setattr("platformdirs.user_state_path", lambda _, at=owner: tmp_path / at)
        with remote(layer, torch.ones(40, 2)) as module:
            found.append(tuple(module.state_dict()["fingerprint"].tolist()))
    assert found[0] == found[1]
    assert len(set(found)) == 3
    assert (tmp_path / "host" / "nn.key").stat().st_mode & 0o777 == 0o600
