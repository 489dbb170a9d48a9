"""Derivatives of functions, hooks, checkpoints, users' own rules and the hunt for NaN."""

import gc
import math
import weakref

import numpy as np
import pytest
import torch

import frit
from frit import nn
from frit.nn import functional as F
from support import assert_close, assert_equal, counting, to_frit


def layer(w, x):
    return (x @ w).tanh().softmax(-1) * x.sum(-1, keepdim=True).exp()


def test_transforms_match_pytorch(device, mode):
    inputs, directions = (torch.randn(4, 3), torch.randn(5, 4)), (torch.randn(4, 3), torch.randn(5, 4))
    seed = torch.randn(5, 3)
    theirs = torch.autograd.functional
    for name, function, extra in [
        ("vjp", layer, [seed]),
        ("jvp", layer, [directions]),
        ("hvp", lambda *x: layer(*x).square().sum(), [directions]),
        ("jacobian", layer, []),
    ]:
        actual = getattr(frit, name)(function, *torch.utils._pytree.tree_map(to_frit, [inputs, *extra]))
        expected = getattr(theirs, name)(function, *torch.utils._pytree.tree_map(torch.Tensor.double, [inputs, *extra]))
        for result, wanted in zip(*map(torch.utils._pytree.tree_leaves, (actual, expected)), strict=True):
            assert not result.requires_grad
            assert_close(result, wanted)


def test_transforms_nest(device):
    x = frit.asarray(0.3)
    assert_close(frit.grad(frit.grad(frit.grad(frit.sin)))(x), -math.cos(0.3))
    assert_close(frit.grad(lambda a: a * frit.grad(lambda b: a + b)(a))(x), 1.0)
    assert_close(frit.jvp(lambda a: frit.jvp(frit.exp, a, a)[1], x, frit.ones(()))[1], 1.3 * math.exp(0.3))
    assert_close(
        frit.jacobian(frit.grad(lambda v: v.prod()), frit.asarray([2.0, 0, 0])), [[0, 0, 0], [0, 0, 2], [0, 2, 0]]
    )
    assert_close(frit.jacobian(lambda a: a * frit.arange(3), x), [0, 1, 2])
    assert [g.item() for g in frit.grad(lambda a, n, b: a * n + b, argnums=(0, 2))(x, 3, x)] == [3, 1]


def test_jvp_runs_no_backward_pass(device):
    w, x = frit.randn(64, 64), frit.randn(64, 64)
    frit.eval(w, x)
    with counting() as grown:
        frit.eval(*frit.jvp(lambda x: (x @ w).tanh(), x, x))
    assert grown.kernels_launched <= 3


def test_grad_leaves_the_leaves_alone(device):
    x, unused = frit.asarray([1.0, 2.0], requires_grad=True), frit.ones(1, requires_grad=True)
    middle = x * 3
    y = middle.square().sum()
    assert [g.tolist() for g in frit.grad(y, [x, middle], retain_graph=True)] == [[18, 36], [6, 12]]
    assert x.grad is None
    with pytest.raises(frit.AutogradError, match="allow_unused"):
        frit.grad(y, [unused], retain_graph=True)
    assert frit.grad(y, [x, unused], allow_unused=True)[1] is None


def test_a_gradient_penalty_trains_a_module(device):
    def penalty(library, net, x):
        (slope,) = library.autograd.grad(net(x).sum(), [x], create_graph=True)
        slope.square().sum().backward()
        return [parameter.grad for parameter in net.parameters()][:3]

    ours, theirs = (
        m.Sequential(m.Conv2d(2, 3, 3), m.GELU(), m.MaxPool2d(2), m.Flatten(), m.Linear(12, 1)) for m in (nn, torch.nn)
    )
    ours.load_state_dict({name: to_frit(value) for name, value in theirs.state_dict().items()})
    x = torch.randn(3, 2, 6, 6)
    for result, wanted in zip(
        penalty(frit, ours, to_frit(x, requires_grad=True)),
        penalty(torch, theirs.double(), x.double().requires_grad_()),
        strict=True,
    ):
        assert_close(result, wanted)


def test_hooks_see_and_replace_whole_gradients(device):
    x, seen = nn.Parameter(frit.ones(2)), []
    middle = x * 2
    middle.register_hook(lambda g: seen.append(g.tolist()))
    handle = x.register_hook(lambda g: g * 10)
    (middle + middle[0]).sum().backward()
    assert (seen, x.grad.tolist()) == ([[3, 1]], [60, 20])
    handle.remove()
    x.sum().backward()
    assert x.grad.tolist() == [61, 21]
    x.register_hook(lambda g: g[:1])
    with pytest.raises(frit.Error, match="hook"):
        x.sum().backward()
    with pytest.raises(frit.AutogradError):
        frit.ones(1).register_hook(print)


class ScaledExp(frit.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        y = (x * scale).exp()
        ctx.scale = scale
        ctx.save_for_backward(y)
        return y, y.argmax()

    @staticmethod
    def backward(ctx, gradient, _):
        return gradient * ctx.saved_tensors[0] * ctx.scale, None


class WrongSquare(frit.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * x)
    backward = staticmethod(lambda ctx, gradient: gradient)


def test_users_rules_and_gradcheck(device):
    x = frit.asarray([0.2, -0.7], requires_grad=True)
    assert frit.gradcheck(lambda x: ScaledExp.apply(x, 1.5)[0], x, order=2)
    assert not ScaledExp.apply(x, 1.5)[1].requires_grad
    WrongSquare.apply(x).sum().backward()
    assert x.grad.tolist() == [1, 1]
    with pytest.raises(frit.AutogradError, match="gradcheck"):
        frit.gradcheck(WrongSquare.apply, x)


def test_gradcheck_in_double_precision_and_of_complex_numbers():
    z = frit.asarray([0.3 + 1j, -2 + 0.5j], dtype=frit.complex128)
    assert frit.gradcheck(lambda z, i: frit.abs(frit.log(z) * z.conj())[i], [z, frit.asarray([1, 1, 0])], order=2)


def test_checkpoints_replay_dropout_and_autocast(device, mode):
    net, x = nn.Sequential(nn.Linear(16, 32), nn.Dropout(0.5), nn.GELU(), nn.Linear(32, 16)), frit.randn(8, 16)

    def gradients(run):
        frit.manual_seed(3)
        with frit.autocast(frit.bfloat16):
            y = run(lambda x, times: run(net, x) * times + run(net, x.T.T), x, times=2)
        return [*frit.grad(y.float().square().sum(), net.parameters()), frit.rand(3)]

    for result, wanted in zip(
        gradients(frit.checkpoint), gradients(lambda f, *args, **named: f(*args, **named)), strict=True
    ):
        assert_close(result, wanted, "bfloat16")


def test_checkpoints_bound_a_steps_memory(device):
    blocks = [nn.Sequential(nn.Linear(32, 512), nn.Dropout(0.1), nn.GELU(), nn.Linear(512, 32)) for _ in range(12)]
    optimizer = frit.optim.SGD([parameter for block in blocks for parameter in block.parameters()])
    hidden_bytes = 1024 * 512 * 4

    def peak(run):
        x = frit.randn(1024, 32)
        frit.synchronize()
        frit.reset_peak_bytes()
        before = frit.stats().bytes_in_use
        for block in blocks:
            x = x + run(block, x)
        x.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        frit.synchronize()
        return frit.stats().peak_bytes - before

    assert peak(frit.checkpoint) < 7 * hidden_bytes < 12 * hidden_bytes < peak(lambda block, x: block(x))


def test_a_checkpoint_holds_no_cycle_and_notices_a_change():
    def function(x):
        return x.exp() if first else x[:1].exp()

    first, x = True, frit.ones(2, requires_grad=True)
    y, watched = frit.checkpoint(function, x), weakref.ref(function)
    first = False
    with pytest.raises(frit.AutogradError, match="something else"):
        y.sum().backward()
    del function, y
    gc.collect()
    assert watched() is None


@pytest.fixture
def detecting_nan():
    frit.set_detect_nan(True)
    yield
    frit.set_detect_nan(False)


def test_the_first_operation_to_yield_nan_is_named(device, detecting_nan):
    x = frit.asarray([0.0, 1.0], requires_grad=True)
    with pytest.raises(frit.ValueError, match=r"^log: .*NaN"):
        frit.log(x - 0.5).exp()
    with pytest.raises(frit.ValueError, match=r"gradient of sqrt.*NaN"):
        (frit.sqrt(x) * 0).sum().backward()
    with pytest.raises(frit.ValueError, match="softmax"):
        F.softmax(frit.full(2, -math.inf), 0)
    assert_equal(frit.isnan(frit.asarray([math.nan]) + 1), np.array([True]))
    frit.eval(frit.sqrt(x.detach() * 1j), frit.random.gamma(0.5, size=50), frit.skew(frit.arange(5.0)))
