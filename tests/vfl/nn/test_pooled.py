"""Whatever a guest does with its model, the host's layer ends as in the pooled one, or it fails."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.ports import free_port
from tests.vfl.nn.hosts import remote
from vfl import InputError, RunError

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("torch")]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


class Loop:
    """A network whose `bottom` takes row numbers, with the usual steps of training it."""

    def __init__(self, torch, bottom, call, top, y):
        self.torch, self.call, self.y = torch, call, y
        self.model = torch.nn.ModuleDict({"bottom": bottom, "top": top})
        self.optimizer = sgd(torch, self.model)

    def loss(self):
        self.hidden = self.call(self.torch.arange(len(self.y)))
        return (self.model.top(self.hidden.tanh()) - self.y).square().mean()

    def steps(self, count=1):
        for _ in range(count):
            self.model.zero_grad()
            self.loss().backward()
            self.optimizer.step()


def sgd(torch, module):
    return torch.optim.SGD(module.parameters(), 0.2, momentum=0.6)


def restoring(loop):
    loop.steps()
    best = copy.deepcopy(loop.model.state_dict())
    loop.steps(2)
    last = pickle.dumps(loop.model.state_dict())
    loop.model.load_state_dict(pickle.loads(last))
    loop.model.load_state_dict(best)
    loop.steps()


def taking_other_gradients(loop):
    torch, loss = loop.torch, loop.loss()
    [slope] = torch.autograd.grad(loss, loop.hidden, create_graph=True)
    torch.autograd.grad(loss, loop.model.top.parameters(), retain_graph=True)
    loss.backward(inputs=[loop.hidden, loop.model.top.bias], retain_graph=True)
    loss.backward(inputs=list(loop.model.bottom.parameters()), retain_graph=True)
    (loss + 20 * slope.square().sum()).backward()
    loop.optimizer.step()


def freezing(loop):
    loop.steps()
    loop.model.bottom.requires_grad_(False)
    loop.steps()
    loop.model.bottom.requires_grad_(True)
    with loop.torch.no_grad():
        loop.loss()
    loop.steps()


def scheduling(loop):
    schedule = loop.torch.optim.lr_scheduler.LinearLR(loop.optimizer, 0.2, total_iters=2)
    for _ in range(3):
        loop.steps()
        schedule.step()
    loop.optimizer.param_groups[0]["lr"] /= 10
    loop.steps()


def changing_the_optimiser(loop):
    loop.steps(2)
    loop.optimizer = sgd(loop.torch, loop.model)
    loop.steps()


def warming_up_by_hand(loop):
    [group] = loop.optimizer.param_groups
    group["host_base_lr"] = 0.2
    for group["lr"] in (0.002, 0.1, 0.2):
        loop.steps()


def going_on_with_a_lower_rate(loop):
    loop.steps()
    loop.optimizer = loop.torch.optim.SGD(loop.model.parameters(), 0.02, momentum=0.6)
    loop.steps(2)


def data(torch):
    torch.manual_seed(0)
    return torch.randn(60, 3), torch.randn(60, 1), torch.nn.Linear(3, 2), torch.nn.Linear(2, 1)


@pytest.mark.parametrize(
    "program",
    [
        *(restoring, taking_other_gradients, freezing, scheduling, changing_the_optimiser),
        *(warming_up_by_hand, going_on_with_a_lower_rate),
    ],
)
def test_a_program_gives_the_pooled_models_weights(torch, program):
    x, y, layer, top = data(torch)
    first, pooled = copy.deepcopy(layer), copy.deepcopy(layer)
    program(Loop(torch, pooled, lambda rows: pooled(x[rows]), copy.deepcopy(top), y))
    with remote(layer, x, sgd(torch, layer)) as module:
        program(Loop(torch, module, module, top, y))
    for name, before in first.named_parameters():
        theirs = pooled.get_parameter(name)
        assert (layer.get_parameter(name) - theirs).norm() < 0.01 * (theirs - before).norm()


def stepping_by_hand(loop):
    loop.loss().backward()
    for each in loop.model.parameters():
        each.data = each.data - 0.1 * each.grad
    loop.loss()


def hooking(loop):
    for each in loop.model.parameters():
        each.register_hook(lambda gradient: gradient.clamp(-0.01, 0.01))
    loop.steps()


def penalising(loop):
    (loop.loss() + 1e-4 * sum(each.square().sum() for each in loop.model.parameters())).backward()


def searching_a_line(loop):
    def closure():
        loop.model.zero_grad()
        (loss := loop.loss()).backward()
        return loss

    loop.torch.optim.LBFGS(loop.model.parameters()).step(closure)


REFUSED = {
    "autograd.grad": lambda loop: loop.torch.autograd.grad(loop.loss(), loop.model.parameters()),
    "create_graph": lambda loop: loop.loss().backward(create_graph=True),
    "cannot be copied": lambda loop: copy.deepcopy(loop.model),
    "optimiser's state": lambda loop: loop.optimizer.load_state_dict(loop.optimizer.state_dict()),
    "by hand": stepping_by_hand,
    "one step for each gradient": searching_a_line,
    "A hook": hooking,
    "weight_decay": penalising,
}


@pytest.mark.filterwarnings("ignore:Using backward")
@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_reach_the_host_is_refused(torch, words):
    x, y, layer, top = data(torch)
    with remote(layer, x, sgd(torch, layer)) as module:
        loop = Loop(torch, module, module, top, y)
        loop.steps()
        before = layer.weight.clone()
        with pytest.raises(InputError, match=words):
            REFUSED[words](loop)
    assert layer.weight.equal(before)


def test_a_rate_that_rises_from_an_unknown_base_is_refused(torch):
    x, y, layer, top = data(torch)
    with remote(layer, x, sgd(torch, layer)) as module:
        loop = Loop(torch, module, module, top, y)
        loop.optimizer.param_groups[0]["lr"] = 0.002
        loop.steps()
        loop.optimizer.param_groups[0]["lr"] = 0.2
        with pytest.raises(InputError, match="host_base_lr"):
            loop.steps()


def test_a_later_run_goes_on_at_the_lowered_rate(torch):
    x, y, layer, top = data(torch)
    with remote(layer, x, sgd(torch, layer)) as module:
        loop = Loop(torch, module, module, top, y)
        loop.steps()
        loop.optimizer.param_groups[0]["lr"] /= 10
        saved = loop.optimizer.state_dict()
    before = layer.weight.clone()
    with remote(layer, x, sgd(torch, layer)) as module:
        loop = Loop(torch, module, module, top, y)
        loop.optimizer.load_state_dict(saved)
        loop.steps()
    torch.testing.assert_close(before - layer.weight, 0.02 * layer.weight.grad)


def test_a_state_dict_loads_later_only_if_the_host_has_brought_its_weights(torch):
    x, y, layer, top = data(torch)
    with remote(layer, x, sgd(torch, layer)) as module:
        first = copy.deepcopy(module.state_dict())
        Loop(torch, module, module, top, y).steps()
    last = copy.deepcopy(module.state_dict())
    with pytest.raises(InputError, match="does not have the weights"):
        module.load_state_dict(first)
    with remote(layer, x, sgd(torch, layer)) as module:
        assert layer.weight.grad is None
        module.load_state_dict(last)
        module.load_state_dict({"anchor": torch.ones(1)})
        with pytest.raises(InputError, match="load its own saved layer"):
            module.load_state_dict(first)
        Loop(torch, module, module, top, y).steps()
        with pytest.raises(InputError, match="does not have the weights"):
            module.load_state_dict({"anchor": torch.ones(1)})


def test_offsets_outliers_and_a_faint_output_keep_their_gradients(torch):
    torch.manual_seed(0)
    x, slopes = torch.randn(200, 4).double(), torch.randn(200, 3).double()
    x[:, 0] += 5000
    x[:12, 3] = 1
    x[12:, 3] /= 2000
    x[:12, 1], slopes[:12] = 9999, 0
    x[:, 2] = x[:, 2].mul(2).exp()
    slopes[:, 1] *= 1e-9
    layer = torch.nn.Linear(4, 3).double()
    with remote(layer, x, accept_label_leakage=True) as module:
        (module(range(200)) * slopes).sum().backward()
    # An offset's share of a gradient is that of the bias, and would hide the rest.
    centres = x.median(dim=0).values
    errors = layer.weight.grad - torch.outer(layer.bias.grad, centres) - slopes.T @ (x - centres)
    assert (errors.abs() < 0.02 * torch.outer(slopes.norm(dim=0), x[12:].std(dim=0))).all()
    assert ((layer.bias.grad - slopes.sum(0)).abs() < 0.02 * slopes.norm(dim=0)).all()


def test_one_heavy_row_and_many_sentinels_leave_the_other_rows_their_gradient(torch):
    torch.manual_seed(0)
    x, slopes = torch.rand(400, 2).double(), torch.rand(400, 2).double()
    x[:150, 0], slopes[:150] = -9999, 0
    x[150], slopes[150, 1] = 0.5, 3e4
    layer = torch.nn.Linear(2, 2).double()
    with remote(layer, x) as module:
        (module(range(400)) * slopes).sum().backward()
    expected = slopes.T @ x
    torch.testing.assert_close(layer.weight.grad[0], expected[0], rtol=0.01, atol=0)
    assert layer.bias.grad.tolist() == pytest.approx(slopes.sum(0).tolist(), abs=0.5)


def test_a_rare_column_trains_only_if_the_guest_accepts_the_leak(torch):
    x, layer = torch.zeros(40, 1), torch.nn.Linear(1, 1)
    x[:2] = 3
    with remote(layer, x, accept_label_leakage=True) as module:
        module(range(40)).sum().backward()
    assert layer.weight.grad.item() == pytest.approx(6)


@pytest.mark.parametrize(("rows", "size", "words"), [(1, 1e4, "dwarf"), (12, 1e8, "65,000 times")])
def test_a_column_that_its_outliers_would_wipe_out_is_refused(torch, rows, size, words):
    from vfl.nn import RemoteLinear, serve

    x, layer = torch.linspace(-1, 1, 60)[:, None], torch.nn.Linear(1, 1)
    x[:rows] = size
    address = f"127.0.0.1:{free_port()}"
    with ThreadPoolExecutor() as pool:
        serving = pool.submit(serve, layer, x, None, address, accept_column_leakage=True)
        with pytest.raises(RunError), RemoteLinear(address) as module:
            module(range(60)).sum().backward()
        with pytest.raises(InputError, match=words):
            serving.result()
