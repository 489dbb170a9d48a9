"""A compiled function does what the uncompiled one does, with the same kernels, or says why it cannot."""

import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
import torch

import frit
from frit import nn
from frit.nn import functional as F
from support import assert_close, assert_equal, counting, to_frit


def counted(function):
    """The compiled function, and a list with an item for each time that it has run."""
    runs = []

    def run(*args, **kwargs):
        runs.append(None)
        return function(*args, **kwargs)

    return frit.compile(run), runs


def layer(w, x):
    return (x @ w).tanh().softmax(-1) * x.sum(-1, keepdim=True).exp()


def test_values_and_gradients_match_pytorch(device):
    compiled, runs = counted(layer)
    for rows in (5, 5, 2, 5):
        theirs = [torch.randn(4, 3, requires_grad=True), torch.randn(4, rows, requires_grad=True)]
        ours = [to_frit(x.detach(), requires_grad=True) for x in theirs]
        result, expected = compiled(ours[0], ours[1].T), layer(theirs[0], theirs[1].T)
        assert_close(result, expected.detach())  # The saved values are stored, since the backward pass comes later.
        result.square().sum().backward()
        expected.square().sum().backward()
        for x, wanted in zip(ours, theirs, strict=True):
            assert_close(x.grad, wanted.grad)
    assert len(runs) == 2


def mlp():
    return nn.Sequential(nn.Linear(8, 32), nn.GELU(), nn.Dropout(0.2), nn.Linear(32, 4)), (16, 8)


def transformer():
    return nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1, batch_first=True), (2, 6, 16)


def convolutional():
    layers = [nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 3)]
    return nn.Sequential(*layers), (4, 2, 8, 8)


def train(net, shape, reads_loss):
    frit.manual_seed(1)
    optimizer = frit.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)
    for _ in range(3):
        x = frit.randn(*shape)
        frit.eval(x)
        gc.collect(0)
        frit.reset_peak_bytes()
        before = frit.stats()
        optimizer.zero_grad()
        loss = net(x).square().mean()
        if reads_loss:
            loss.item()
        loss.backward()
        optimizer.step()
        after = frit.stats()
    costs = [getattr(after, name) - getattr(before, name) for name in ("kernels_launched", "plans_run", "plans_built")]
    return costs, after.peak_bytes - before.bytes_in_use


@pytest.mark.parametrize(
    ("model", "reads_loss"), [(mlp, False), (mlp, True), (transformer, False), (convolutional, False)]
)
def test_training_is_the_same_and_costs_the_device_no_more(device, model, reads_loss):
    net, shape = model()
    twin = frit.compile(net.clone())
    (costs, peak), (own_costs, own_peak) = train(net, shape, reads_loss), train(twin, shape, reads_loss)
    assert own_costs == costs
    assert own_peak <= peak
    for name, value in net.state_dict().items():
        assert_close(twin.state_dict()[name], value.numpy(), least_scale=1)


def test_nested_arguments_and_results(device):
    class Pair(NamedTuple):
        first: object
        second: object

    compiled, runs = counted(lambda xs, scale, *, extra: {"sum": sum(xs) * scale, "pair": Pair(extra["x"][1:].T, None)})
    x = frit.randn(3, 2)
    for scale in (2, 2.0, 3, 2):
        result = compiled([x] * 6, scale, extra={"x": x[::-1]})
        assert_close(result["sum"], x.numpy() * 6 * scale)
        assert_equal(result["pair"].first, x.numpy()[::-1][1:].T)
        assert result["pair"].second is None
    assert len(runs) == 3
    with pytest.raises(frit.CompileError, match="hashable"):
        compiled([x], {1}, extra={})


def test_views_cost_no_copy_and_unused_results_no_kernel(device):
    compiled = frit.compile(lambda x: (x.T, (y := x + 1)[1:], y.T, x @ x))
    x = frit.randn(4, 4)
    frit.eval(x)
    with counting() as count:
        frit.eval(*compiled(x)[:3])
    assert count.kernels_launched == 1


def test_complex_numbers(device):
    z = frit.asarray([[1 + 2j, 3j], [2, 1 - 1j]])
    assert_close(frit.compile(lambda z: (z.T * z[0]).real)(z.T), (z * z.T[0]).real.numpy())


def test_only_the_results_with_a_gradient_are_differentiated(device):
    compiled = frit.compile(lambda x, y: (x * 2, (x * y).log(), y.argmax()))
    x, y = frit.zeros(2, requires_grad=True), frit.ones(2, requires_grad=True)
    compiled(x, y)[0].sum().backward()
    assert_equal(x.grad, [2, 2])
    assert y.grad is None


def test_closed_over_tensors_are_variables(device):
    weight, shift, count = frit.ones(2, requires_grad=True), frit.zeros(2, 2), frit.zeros(3)[1:]
    row = shift[0]

    def function(x):
        count.add_(1)
        return x * weight + row

    compiled, runs = counted(function)
    x = frit.asarray([1.0, 2.0])
    for step in range(3):
        result = compiled(x)
        result.sum().backward()
        assert_equal(result, x.numpy() * (1 + step) + 10 * step)
        with frit.no_grad():
            weight += 1
        shift += 10
    assert_equal(weight.grad, [3, 6])
    assert_equal(count, [3, 3])
    assert len(runs) == 1
    weight.requires_grad_(False)
    assert not compiled(x).requires_grad
    weight.data = frit.zeros(2)
    assert_equal(compiled(x), [30, 30])


def test_outer_names_are_guarded(device):
    scale, calls = frit.ones(()), 0

    @frit.compile
    def scaled(x):
        nonlocal calls
        calls += 1
        return x * scale

    for size in (1, 2, 1, 2):
        scaled(frit.ones(size))
    assert calls == 2
    kept, scale = scale, 3
    assert_equal(scaled(frit.ones(1)), [3])
    assert_equal(kept, 1)


def test_writes_to_arguments_happen_in_each_call(device):
    @frit.compile
    def bump(x, y):
        x += 1
        scratch = frit.asarray([1.0, 2.0])
        scratch += y
        return scratch

    base, y = frit.zeros(2, 2), frit.ones(2)
    for _ in range(2):
        assert_equal(bump(base[0], y), [2, 3])
    assert_equal(base, [[2, 2], [0, 0]])
    assert_equal(bump(base[1], base[1]), [2, 3])  # The second argument sees the write.
    leaf = frit.ones(2, requires_grad=True)
    doubled = leaf * 2
    bump(doubled, y)
    doubled.square().sum().backward()
    assert_equal(leaf.grad, [12, 12])


def test_modules_are_guarded(device):
    net = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.5))
    compiled, runs = counted(lambda x: net.forward(x))
    x = frit.ones(64, 3)
    for training in (True, False, True, False):
        net.train(training)
        assert bool((compiled(x) == 0).any()) == training
    assert len(runs) == 2
    net[0].bias = nn.Parameter(frit.full((3,), 5.0))
    assert_close(compiled(x), net(x).numpy())
    hook = net[0].register_forward_hook(lambda module, args, output: output * 0)
    assert not compiled(x).any()
    hook.remove()
    net.to(frit.float16)
    assert compiled(x.half()).dtype == frit.float16


def test_a_compiled_module_is_a_module(device):
    inner = nn.Linear(2, 2)
    outer = nn.Sequential(frit.compile(inner), nn.ReLU())
    assert list(outer.state_dict()) == ["0.weight", "0.bias"]
    assert not outer.eval()[0].training and not inner.training
    x = frit.randn(3, 2)
    for same in (outer, frit.compile(outer), copy.deepcopy(outer), pickle.loads(pickle.dumps(outer))):
        assert_close(same(x), inner(x).relu().numpy())


def test_a_method_can_be_compiled(device):
    class Scaled(nn.Module):
        def __init__(self, scale):
            self.scale = nn.Parameter(frit.asarray(scale))

        @frit.compile
        def forward(self, x):
            return x * self.scale

    assert [Scaled(scale)(frit.ones(())).item() for scale in (2.0, 3.0)] == [2, 3]


def test_random_numbers_are_those_of_the_uncompiled_function(device):
    generator = frit.random.Generator(5)

    def function(x):
        frit.rand(2)  # It counts, though nothing reads it.
        return F.dropout(x, 0.5) + generator.normal(size=8) + frit.random.Generator(1).uniform(size=8)

    def draws(function):
        nonlocal generator
        generator = frit.random.Generator(5)
        frit.manual_seed(3)
        x = frit.ones(8, requires_grad=True)
        results = [function(x) for _ in range(3)]
        return frit.stack([*results, *(frit.grad(y.sum(), x)[0] for y in results), frit.rand(8)])

    assert_close(draws(frit.compile(function)), draws(function).numpy())


@pytest.mark.parametrize("is_earlier", [False, True])
def test_bad_indices(device, is_earlier):
    table, norm = nn.Embedding(4, 3), nn.BatchNorm1d(3)
    compiled = frit.compile(lambda rows, i: (norm(table(i) if rows is None else rows), i + 1))
    for indices in ([0, 1], [0, 7]):
        mean, i = norm.running_mean.numpy(), frit.asarray(indices)
        rows = table(i) if is_earlier else None
        frit.eval(i)
        result, other = compiled(rows, i)
    assert_equal(other, [1, 8])
    with pytest.raises(frit.IndexError, match="embedding: index 7 is out of range for size 4"):
        result.numpy()
    assert_equal(norm.running_mean, mean)
    assert norm.num_batches_tracked.item() == 1


REFUSED = {
    "reads a tensor of shape": lambda net, x: net(x).sum().item(),
    "reads a tensor": lambda net, x: x[x > 0],
    "differs from call to call": lambda net, x: frit.rand(1).item(),
    "steps an optimizer": lambda net, x: frit.optim.SGD(net.parameters(), lr=1).step(),
    "changes the grad": lambda net, x: net(x).sum().backward(),
    "zero_grad": lambda net, x: net.zero_grad(),
    "reads the grad": lambda net, x: net.weight.grad * 2,
    "seeds a random generator": lambda net, x: frit.manual_seed(0),
    "assigns the attribute 'last'": lambda net, x: setattr(net, "last", x),
    "converts": lambda net, x: net.to(frit.float16),
    "sets requires_grad": lambda net, x: net.requires_grad_(False),
    "returns a set": lambda net, x: {1},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_recorded_changes_nothing(device, cause):
    net, x = nn.BatchNorm1d(2), frit.randn(4, 2)
    frit.manual_seed(0)
    expected = frit.rand(2).numpy()
    frit.manual_seed(0)

    def function(x):
        x += net(F.dropout(x)).detach()
        return REFUSED[cause](net, x)

    before = x.numpy()
    with pytest.raises(frit.CompileError, match=cause):
        frit.compile(function)(x)
    assert_equal(x, before)
    assert_equal(net.running_mean, [0, 0])
    assert_equal(frit.rand(2), expected)
    assert net.weight.requires_grad and net.weight.grad is None and net.weight.dtype == frit.float32


def test_lost_assignments_are_refused(device):
    total = first = frit.zeros(2)

    def accumulate(x):
        nonlocal total
        total = total + x

    with pytest.raises(frit.CompileError, match="outer name 'total'"):
        frit.compile(accumulate)(first)
    assert total is first
    with pytest.raises(frit.CompileError, match="changes a list"):
        frit.compile(lambda xs: xs.append(xs[0] + 1))([first])
    state = {"total": frit.zeros(2)}
    with pytest.raises(frit.CompileError, match="replaces a tensor"):
        frit.compile(lambda x: state.update(total=state["total"] + x))(first)
    kept = []
    frit.compile(lambda x: kept.append(x + 1))(first)
    with pytest.raises(frit.ValueError, match="has no value"):
        kept[0].numpy()


def test_constants_can_be_read(device):
    compiled = frit.compile(lambda x: x * frit.arange(4).sum().item() + frit.asarray([1.0, 2.0]))
    for value in (1, 2):
        assert_equal(compiled(frit.full((2,), value)), [6 * value + 1, 6 * value + 2])


@pytest.mark.parametrize("reads", [False, True])
def test_a_users_rule_is_recorded_once_unless_it_reads(device, reads):
    rules = []

    class Cube(frit.autograd.Function):
        @staticmethod
        def forward(context, x):
            with frit.enable_grad():
                context.leaf = x.detach().requires_grad_()
                context.result = context.leaf.square() * context.leaf
            return context.result.detach()

        @staticmethod
        def backward(context, gradient):
            rules.append(gradient.sum().item() if reads else None)
            return frit.grad(context.result, context.leaf, gradient)

    compiled = frit.compile(Cube.apply)
    for value in (1.0, 2.0, 3.0):
        x = frit.asarray(value, requires_grad=True)
        result = compiled(x)
        assert result.item() == value**3
        result.backward()
        assert x.grad.item() == 3 * value**2
    assert len(rules) == (3 if reads else 1)


def test_second_derivatives_run_the_function_again(device):
    net = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Tanh())
    twin, x = frit.compile(net.clone()), frit.randn(5, 3, requires_grad=True)
    for each in (net, twin):
        frit.manual_seed(2)
        frit.grad(each(x).sum(), x, create_graph=True)[0].square().sum().backward()
    assert_close(twin[0].weight.grad, net[0].weight.grad.numpy())
    assert twin[1].num_batches_tracked.item() == 1
    result = twin(x)
    twin.eval()
    with pytest.raises(frit.AutogradError, match="has changed since the call"):
        frit.grad(result.sum(), x, create_graph=True)


def test_nesting_and_debug_modes(device, mode):
    net = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.3), nn.Tanh())
    x = frit.randn(4, 3, requires_grad=True)

    def gradients(function):
        frit.manual_seed(0)
        return frit.concat([g for _ in range(2) for g in frit.grad(function(x).sum(), [x, net[0].weight])])

    inner, expected = frit.compile(net), gradients(net).numpy()
    assert_close(gradients(frit.compile(lambda x: inner(x))), expected)
    assert_close(gradients(lambda x: frit.checkpoint(inner, x)), expected)
    assert_close(gradients(frit.compile(lambda x: frit.checkpoint(net, x))), expected)


def test_settings_are_part_of_the_signature(device):
    compiled, x = frit.compile(nn.Linear(2, 2)), frit.ones(1, 2)
    assert compiled(x).requires_grad
    with frit.no_grad():
        assert not compiled(x).requires_grad
    with frit.autocast(frit.bfloat16):
        assert compiled(x).dtype == frit.bfloat16


def test_the_cache_evicts_and_pending_calls_outlive_it():
    compiled, runs = counted(lambda x, step: x + step)
    results = [compiled(frit.zeros(()), step) for step in [*range(100), 99, 0]]
    assert len(runs) == 101
    del compiled
    gc.collect()
    frit.compile(frit.exp)(frit.zeros(1))
    assert_equal(frit.stack(results), [*range(100), 99, 0])


def test_any_thread_may_call(device):
    weight = frit.full((3,), 2.0, requires_grad=True)
    compiled = frit.compile(lambda x: (x * weight).square().sum())

    def work(value):
        x = frit.full((1 + value % 2, 3), float(value), requires_grad=True, device=weight.device)
        return frit.grad(compiled(x), x)[0][0, 0].item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(40))) == [8 * value for value in range(40)]
