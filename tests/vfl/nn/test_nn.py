import copy
import subprocess
import sys

import pytest

import fastahe
from tests.ports import free_port
from tests.running import ROOT, figures
from tests.vfl.nn.hosts import remote
from vfl import InputError

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("torch")]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("scale", [1, 1e-8])
def test_training_matches_autograd_on_the_pooled_model(torch, scale):
    torch.manual_seed(0)
    x, y = torch.randn(200, 5) * torch.tensor([1, 1, 3, 0.1, 1]), torch.randint(3, (200,))
    layer, top = torch.nn.Linear(5, 4), torch.nn.Linear(4, 3)
    first, pooled_layer, pooled_top = copy.deepcopy(layer), copy.deepcopy(layer), copy.deepcopy(top)

    def sgd(*modules):
        return torch.optim.SGD(
            [each for module in modules for each in module.parameters()], 0.5 / scale, momentum=0.5
        )

    def train(bottom, top, optimizer):
        for rows in torch.arange(200).chunk(2) * 3:
            # A gradient that is thrown away, and one that comes from two calls.
            bottom(rows).sum().backward()
            optimizer.zero_grad()
            (
                scale
                * torch.nn.functional.cross_entropy(
                    top((bottom(rows) + bottom(rows)).div(2).tanh()), y[rows]
                )
            ).backward()
            optimizer.step()

    train(lambda rows: pooled_layer(x[rows]), pooled_top, sgd(pooled_layer, pooled_top))
    with remote(layer, x, sgd(layer)) as module:
        train(module, top, sgd(module, top))
    for ours, theirs, before in zip(
        layer.parameters(), pooled_layer.parameters(), first.parameters(), strict=True
    ):
        assert (ours - theirs).norm() < 0.01 * (theirs - before).norm()
    torch.testing.assert_close(top.weight, pooled_top.weight, atol=2e-3, rtol=0)


def test_small_and_changing_batches_are_refused_and_a_rare_column_gets_no_gradient(torch):
    x, layer = torch.randn(100, 3), torch.nn.Linear(3, 2)
    x[2:, 0] = 0
    with remote(layer, x) as module:
        with pytest.raises(InputError, match="23 rows, under 8"):
            module(range(23)).sum().backward()
        module(range(50)).sum().backward()
        for rows in (range(40), range(25, 75)):
            with pytest.raises(InputError, match="same batches"):
                module(rows).sum().backward()
        assert module([3]).shape == (1, 2)
    assert layer.weight.grad.bool().tolist() == [[False, True, True]] * 2


def test_a_remote_layer_sends_what_is_declared(torch, monkeypatch):
    from vfl.nn.messages import MESSAGES
    from vfl.transport.link import Link

    seen, send = set(), Link.send
    monkeypatch.setattr(
        Link, "send", lambda link, each: seen.add((link.peer, *each[:2])) or send(link, each)
    )
    layer = torch.nn.Linear(3, 2)
    with remote(layer, torch.randn(100, 3), torch.optim.SGD(layer.parameters(), 1)) as module:
        module(range(50)).sum().backward()
        torch.nn.utils.clip_grad_norm_(module.parameters(), 0.1)
        first = copy.deepcopy(module.state_dict())
        torch.optim.SGD(module.parameters(), 1).step()
        module.load_state_dict(first)
    assert seen == {(*each.route.receivers, each.name, each.content.wire_type) for each in MESSAGES}


def test_tensors_and_state_dicts(torch):
    from vfl.nn import decrypt_state_dict, encrypt_state_dict, sum_state_dicts

    pk, sk = fastahe.generate_keys()
    tensor = torch.tensor([0.5, -2], dtype=torch.bfloat16, requires_grad=True)
    assert sk.decrypt(fastahe.encode(tensor) @ pk.encrypt(tensor)) == 4.25
    models = [torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2)) for _ in range(3)]
    for model in models:
        model(torch.randn(8, 3))
    states = [copy.deepcopy(model.state_dict()) for model in models]
    models[0].load_state_dict(
        decrypt_state_dict(
            sk, sum_state_dicts([encrypt_state_dict(pk, state) for state in states]), 3
        )
    )
    for name, mean in models[0].state_dict().items():
        torch.testing.assert_close(mean, (sum(state[name] for state in states) / 3).to(mean))


def test_a_tensor_of_tiny_values_is_refused_with_a_cure_that_works(torch):
    from vfl.nn import decrypt_state_dict, encrypt_state_dict

    pk, sk = fastahe.generate_keys()
    state = {"mixed": torch.tensor([0.5, 4e-8]), "zeros": torch.zeros(2)}
    assert decrypt_state_dict(sk, encrypt_state_dict(pk, state))["mixed"].tolist() == [0.5, 0]
    state["moment"] = torch.tensor([7e-7, -2e-7])
    with pytest.raises(InputError, match=r"'moment'.*frac_bits=32"):
        encrypt_state_dict(pk, state)
    found = decrypt_state_dict(sk, encrypt_state_dict(pk, state, frac_bits=32))
    assert found["moment"].tolist() == pytest.approx([7e-7, -2e-7], rel=0.01)


def test_nothing_else_imports_torch():
    script = "import sys, fastahe.phe, vfl.commands, vfl.estimators; exit('torch' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", script]) == 0


@pytest.mark.long
@pytest.mark.usefixtures("data_dir")
def test_the_mnist_example_beats_a_frozen_host_layer():
    example = [ROOT / "examples" / "mnist_split_network.py", "--port", str(free_port())]
    trained, frozen = figures(*example)[-1], figures(*example, "--frozen")[-1]
    print(trained, frozen)
    assert trained > max(0.95, frozen + 0.01)
