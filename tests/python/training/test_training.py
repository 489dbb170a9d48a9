"""Autograd, modules, optimizers and the loader."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch

import frit
from frit import nn
from support import assert_close, assert_equal, cnn, counting, to_frit, train_step


def test_gradients_accumulate_and_take_a_seed(device):
    x = frit.asarray([1.0, 2.0], requires_grad=True)
    (x * x).backward(frit.asarray([1.0, 10.0]))
    (x * 3).sum().backward()
    assert_equal(x.grad, [5, 43])


def test_no_grad_and_detach(device):
    x = frit.ones(2, requires_grad=True)
    with frit.no_grad():
        assert not (x * 2).requires_grad
    (x * x.detach() * 5).sum().backward()
    assert_equal(x.grad, [5, 5])
    assert not frit.no_grad()(lambda: x + 1)().requires_grad


def test_second_backward_needs_retain_graph():
    x = frit.asarray(3.0, requires_grad=True)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(frit.AutogradError, match="retain_graph"):
        y.backward()
    assert x.grad.item() == 12


def test_tape_keeps_only_what_derivatives_read(device):
    x = frit.randn(2**16, requires_grad=True)
    with counting() as grown:
        y = (frit.relu(x * 2 + 1) - 3).sum()
        frit.eval(y)
    assert 2**18 <= grown.bytes_in_use < 2**19
    with counting() as grown:
        y.backward()
        x.grad = None
        frit.eval()
    assert grown.bytes_in_use == -(2**18)


def test_gradient_crosses_devices(device):
    x = frit.asarray([1.0, 2.0], device="cpu", requires_grad=True)
    scale = frit.asarray(3.0, device="cpu", requires_grad=True)
    (x.to(device) * scale).sum().backward()
    assert (x.grad.device, x.grad.tolist(), scale.grad.item()) == (frit.Device("cpu"), [3, 3], 3)


OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.0, 0.5), "weight_decay": 0.2, "amsgrad": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "eps": 0.01, "weight_decay": 0.1, "momentum": 0.7, "centered": True, "maximize": True}),
    ("AdamW", {"lr": 0.05}),
    ("AdamW", {"lr": 0.05, "eps": 0.1, "weight_decay": 0.5, "maximize": True}),
]


@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS, ids=str)
def test_optimizer_follows_pytorch(device, mode, name, settings):
    theirs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(5, 7), (), (3,)]]
    ours = [nn.Parameter(to_frit(x.float())) for x in theirs]
    optimizers = [
        getattr(library.optim, name)([{"params": params[:2]}, {"params": params[2:], "lr": 0.02}], **settings)
        for library, params in [(frit, ours), (torch, theirs)]
    ]
    for step in range(6):
        for i, (mine, reference) in enumerate(zip(ours, theirs, strict=True)):
            reference.grad = None if (step, i) in [(0, 1), (3, 2)] else torch.randn(reference.shape).double()
            mine.grad = None if reference.grad is None else to_frit(reference.grad.float())
        for optimizer in optimizers:
            optimizer.step()
            optimizer.param_groups[0]["lr"] *= 0.9
    for mine, reference in zip(ours, theirs, strict=True):
        assert_close(mine, reference, least_scale=1)
        for key, state in optimizers[1].state[reference].items():
            assert_close(optimizers[0].state[mine][key].float(), state, least_scale=1)


def test_cnn_training_follows_pytorch(device):
    reference = cnn(torch.nn)
    net = cnn(nn)
    assert list(net.state_dict()) == list(reference.state_dict())
    net.load_state_dict({name: to_frit(value) for name, value in reference.state_dict().items()})
    reference.double()
    optimizers = frit.optim.SGD(net.parameters(), 0.05, 0.9), torch.optim.SGD(reference.parameters(), 0.05, 0.9)
    losses = []
    for batch in [8, 8, 8, 5, 8]:
        images, labels = torch.randn(batch, 1, 28, 28), torch.randint(10, (batch,))
        losses.append(
            (
                train_step(nn, net, optimizers[0], to_frit(images), to_frit(labels)),
                train_step(torch.nn, reference, optimizers[1], images.double(), labels),
            )
        )
    for ours, theirs in losses:
        assert_close(ours, theirs)
    for name, value in net.state_dict().items():
        assert_close(value, reference.state_dict()[name])


def test_layers_start_as_in_pytorch():
    for layer, fan_in in [(nn.Linear(50, 400), 50), (nn.Conv2d(8, 400, (3, 2), groups=2), 24)]:
        for param in layer.parameters():
            assert 0.97 < abs(param).max().item() * math.sqrt(fan_in) <= 1
    for name in ["kaiming_uniform_", "xavier_uniform_", "uniform_", "normal_", "ones_"]:
        ours = getattr(nn.init, name)(nn.Parameter(frit.zeros(200, 30, 3)))
        theirs = getattr(torch.nn.init, name)(torch.zeros(200, 30, 3))
        assert frit.std(ours).item() == pytest.approx(theirs.std().item(), rel=0.03)
        assert ours.mean().item() == pytest.approx(theirs.mean().item(), abs=0.03)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 2)
        self.second = nn.Linear(2, 2, bias=False)
        self.second.weight = self.first.weight
        self.drop = nn.Dropout(0.5)
        self.register_buffer("calls", frit.zeros((), dtype=frit.int64))
        self.register_buffer("scratch", frit.zeros(1), persistent=False)

    def forward(self, x):
        self.calls += 1
        return self.drop(self.second(self.first(x)))


def test_module_registers_its_members():
    net = Tied()
    assert [name for name, _ in net.named_parameters()] == ["first.weight", "first.bias"]
    assert list(net.state_dict()) == ["calls", "first.weight", "first.bias", "second.weight"]
    x = frit.ones(50, 2)
    assert (net(x) == 0).any() and not (net.eval()(x) == 0).any()
    assert net.calls.item() == 2
    assert "(first): Linear(in_features=2" in repr(net)


def test_moving_and_loading_keep_the_variables(device):
    frit.set_default_device("cpu")
    net = Tied()
    weight = net.first.weight
    optimizer = frit.optim.Adam(net.parameters())
    net.eval()(frit.ones(1, 2)).sum().backward()
    optimizer.step()
    net.to(device, frit.float16).load_state_dict(Tied().state_dict())
    assert net.first.weight is weight
    assert (weight.device, weight.grad.device, net.scratch.device) == (device,) * 3
    assert (weight.grad.dtype, net.calls.dtype) == (frit.float16, frit.int64)
    before = net.state_dict()
    optimizer.step()
    assert (before["first.weight"] != weight).all()


def test_mismatched_state_changes_nothing():
    net = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1))
    before = net.state_dict()
    bad = {"0.weight": frit.zeros(3, 2), "0.bias": frit.zeros(4), "1.weight": frit.zeros(1, 3), "extra": frit.zeros(1)}
    with pytest.raises(frit.Error, match=r"(?s)0.bias has shape \[4\].*missing: 1.bias.*unexpected: extra"):
        net.load_state_dict(bad)
    assert_equal(net[0].weight, before["0.weight"])
    del bad["0.bias"]
    assert net.load_state_dict(bad, strict=False) == (["0.bias", "1.bias"], ["extra"])


@pytest.mark.parametrize("duplicate", [Tied.clone, copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_copies_of_a_module_have_their_own_variables(duplicate):
    net = Tied()
    other = duplicate(net)
    assert_equal(other.first.weight, net.first.weight)
    nn.init.zeros_(other.first.weight)
    assert not other.second.weight.any() and net.first.weight.all() and other.first.bias.requires_grad


def test_hooks():
    layer = nn.ReLU()
    before = layer.register_forward_pre_hook(lambda module, args: args[0] - 1)
    layer.register_forward_hook(lambda module, args, output: output + args[0])
    assert_equal(layer(frit.asarray([0.0, 3.0])), [-1, 4])
    before.remove()
    assert_equal(layer(frit.asarray([0.0, 3.0])), [0, 6])


def test_users_own_optimizer():
    class SignDescent(frit.optim.Optimizer):
        @frit.no_grad()
        def step(self):
            for group in self.param_groups:
                for param in group["params"]:
                    self.state[param]["steps"] = self.state[param].get("steps", 0) + 1
                    param.add_(param.grad.sign(), alpha=-group["lr"])

    weight = nn.Parameter(frit.asarray([1.0, -1.0]))
    optimizer = SignDescent([weight], {"lr": 0.25})
    (weight * weight).sum().backward()
    optimizer.step()
    assert (weight.tolist(), weight.is_leaf, optimizer.state[weight]) == ([0.75, -0.75], True, {"steps": 1})


def test_loader_shuffles_each_epoch_and_keeps_pairs(device):
    dataset = frit.data.TensorDataset(frit.arange(10.0, device="cpu")[:, None], frit.arange(10, device="cpu"))

    def epochs(**options):
        loader = frit.data.DataLoader(dataset, 4, device=device, **options)
        for x, y in loader:
            assert x.device == device and (x[:, 0] == y).all()
        return len(loader), [np.concatenate([y.numpy() for _, y in loader]).tolist() for _ in range(2)]

    assert epochs() == (3, [list(range(10))] * 2)
    assert epochs(drop_last=True) == (2, [list(range(8))] * 2)
    _, (first, second) = epochs(shuffle=True, seed=1)
    assert sorted(first) == sorted(second) == list(range(10)) and first != second
    assert epochs(shuffle=True, seed=1)[1] == [first, second] != epochs(shuffle=True, seed=2)[1]
