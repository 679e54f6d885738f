"""Training loops that scale or clip their gradients, against autograd on the pooled model."""

import copy

import pytest

from tests.vfl.nn.hosts import remote
from vfl import InputError, RunError

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("torch")]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def clipping(torch, limit, **how):
    def step(loss, optimizer, parameters):
        loss().backward()
        norm = torch.nn.utils.clip_grad_norm_(parameters, limit, **how)
        optimizer.step()
        return norm.item()

    return step


def scaling(torch, scale=2.0**16, limit=None, passes=1):
    scaler = torch.amp.GradScaler("cpu", init_scale=scale, backoff_factor=2.0**-40)

    def step(loss, optimizer, parameters):
        for _ in range(passes):
            scaler.scale(loss()).backward()
        if limit:
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(parameters, limit)
        scaler.step(optimizer)
        scaler.update()
        return scaler.get_scale()

    return step


def in_a_closure(torch):
    def step(loss, optimizer, parameters):
        def closure():
            loss().backward()
            return torch.nn.utils.clip_grad_norm_(parameters, 0.05)

        return optimizer.step(closure).item()

    return step


def by_hand(torch):
    def step(loss, optimizer, parameters):
        loss().backward()
        for each in parameters:
            each.grad.data.div_(4)
            each.grad = 3 * each.grad / 2
            each.grad.data = each.grad.data * 0.5
        optimizer.step()
        return sum(each.grad.norm().item() ** 2 for each in parameters)

    return step


LOOPS = {
    "clipped": lambda torch: clipping(torch, 0.05),
    "clipped one by one": lambda torch: clipping(torch, 0.05, foreach=False),
    "only measured": lambda torch: clipping(torch, 100),
    "scaled": scaling,
    "scaled and fused": scaling,
    "scaled twice over": lambda torch: scaling(torch, passes=2),
    "scaled and clipped": lambda torch: scaling(torch, limit=0.05),
    "overflowing": lambda torch: scaling(torch, 2.0**127),
    "overflowing and fused": lambda torch: scaling(torch, 2.0**127),
    "in a closure": in_a_closure,
    "by hand": by_hand,
}


@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_gives_the_pooled_models_weights_and_figures(torch, name, set_to_none):
    torch.manual_seed(0)
    x, y = torch.randn(200, 5), torch.randint(3, (200,))
    layer, top = torch.nn.Linear(5, 4), torch.nn.Linear(4, 3)
    first, pooled_layer, pooled_top = map(copy.deepcopy, (layer, layer, top))
    weight = 1000 if "overflowing" in name else 1

    def train(bottom, top, parameters):
        step, figures = LOOPS[name](torch), []
        optimizer = torch.optim.SGD(parameters, 0.5 / weight, fused="fused" in name)
        for rows in torch.arange(200).chunk(2) * 2:

            def loss(rows=rows):
                return weight * torch.nn.functional.cross_entropy(top(bottom(rows).tanh()), y[rows])

            optimizer.zero_grad(set_to_none)
            figures.append(step(loss, optimizer, parameters))
        return figures

    pooled = [*pooled_layer.parameters(), *pooled_top.parameters()]
    expected = train(lambda rows: pooled_layer(x[rows]), pooled_top, pooled)
    with remote(layer, x, torch.optim.SGD(layer.parameters(), 0.5 / weight)) as module:
        found = train(module, top, [*module.parameters(), *top.parameters()])
    assert found == pytest.approx(expected, rel=0.005)
    assert "overflowing" not in name or expected[0] < 2.0**127
    for ours, theirs, before in zip(layer.parameters(), pooled, first.parameters(), strict=False):
        assert (ours - theirs).norm() < 0.01 * (theirs - before).norm()
    torch.testing.assert_close(top.weight, pooled_top.weight, atol=1e-3, rtol=0)


@pytest.mark.parametrize("foreach", [True, False])
def test_what_one_norm_cannot_do_is_refused(torch, foreach):
    utils = torch.nn.utils
    with remote(torch.nn.Linear(3, 2), torch.randn(100, 3)) as module:
        for order in (1, "inf"):
            module(range(50)).sum().backward()
            with pytest.raises(InputError, match=r"norm of order.*not supported"):
                utils.clip_grad_norm_(module.parameters(), 1, order, foreach=foreach)
        with pytest.raises(InputError, match=r"clamp.*not supported"):
            utils.clip_grad_value_(module.parameters(), 1, foreach=foreach)
        with pytest.raises(InputError, match=r"add.*not supported"):
            module.anchor.grad.data.add_(0.1)


def test_a_gradient_that_is_replaced_is_refused(torch):
    layer = torch.nn.Linear(3, 2)
    before = layer.weight.clone()
    with remote(layer, torch.randn(100, 3), torch.optim.SGD(layer.parameters(), 1)) as module:
        module(range(50)).sum().backward()
        [parameter] = module.parameters()
        gradient = parameter.grad
        with pytest.raises(InputError, match=r"abs.*not supported"):
            gradient.abs().max()
        with pytest.raises(InputError, match=r"Another value.*not supported"):
            gradient.data = gradient.data.clamp(-0.05, 0.05)
        for replaced in (gradient.clamp(-0.05, 0.05), gradient + 0.01, gradient * gradient):
            parameter.grad = replaced
            with pytest.raises(InputError, match=r"Another value.*not supported"):
                torch.optim.SGD(module.parameters(), 1).step()
    assert layer.weight.equal(before)


def test_without_a_scaler_an_infinite_gradient_is_no_step(torch):
    layer = torch.nn.Linear(3, 2)
    before = layer.weight.clone()
    with remote(layer, torch.randn(100, 3), torch.optim.SGD(layer.parameters(), 1)) as module:
        (module(range(50)).sum() * torch.inf).backward()
        with pytest.raises(RunError, match="NaN or infinite"):
            torch.optim.SGD(module.parameters(), 1).step()
    assert layer.weight.equal(before)
