"""`torch.compile(backend="frit")`, on the frit device and on PyTorch's own CPU, against eager PyTorch."""

import copy
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import compiled_training
import frit
from compiled_training import Network, train
from frit._pytorch import compiler

on_both = pytest.mark.parametrize("where", ["frit", "cpu"])


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    """The graphs that were not replayed. A test that expects some empties the list."""
    graphs = []
    monkeypatch.setattr(compiler._Compiled, "_uncompiled", lambda self, args: graphs.append(1) or self._graph(*args))
    torch._dynamo.reset()
    yield graphs
    assert not graphs


def compiled(function, **options):
    return torch.compile(function, backend="frit", fullgraph=True, **options)


def assert_close(found, expected, tolerance=1e-4):
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, check_device=False)


@on_both
def test_training_follows_pytorch_through_changing_batch_sizes(where):
    reference = Network()
    model = copy.deepcopy(reference).to(where)
    sizes = [4, 4, 5, 6, 4, 5]
    assert_close(train(model, compiled(model), where, sizes), train(reference, reference, "cpu", sizes))
    assert model.unused.grad is None


def test_a_compiled_step_is_one_cached_plan_with_no_more_kernels(device):
    def counts(wrap):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 4)).to("frit")
        run, optimizer, x = wrap(model), torch.optim.AdamW(model.parameters()), torch.randn(5, 8).to("frit")
        for _ in range(4):
            before = frit.stats()
            optimizer.zero_grad()
            loss = run(x).square().mean()
            loss.backward()
            optimizer.step()
        return loss.item(), *(
            frit.stats()[name] - before[name] for name in ("plans_run", "plans_built", "kernels_launched")
        )

    loss, plans, built, kernels = counts(compiled)
    eager = counts(lambda model: model)
    assert (plans, built) == (1, 0) and kernels <= eager[3]
    assert loss == pytest.approx(eager[0], rel=1e-4)


@on_both
def test_views_and_writes_keep_their_meaning(where):
    def function(x, y):
        x.add_(1)
        z = y * 2
        return x, x[1:], z, z.T, z.detach(), y.clone(), (y.T + 1)[::2]

    def outcome(run, place):
        x, y = torch.ones(3, 2).to(place), torch.arange(6.0).view(3, 2).to(place)
        results = run(x, y)
        for number, result in enumerate(results):
            result.add_(10**number)
        return x, y, results

    assert_close(outcome(compiled(function), where), outcome(function, "cpu"))


@on_both
def test_arguments_that_share_written_memory_run_uncompiled(where, uncompiled):
    x = torch.zeros(4).to(where)
    assert compiled(lambda a, b: a.add_(1).sum() + b.sum())(x[:3], x[1:]).item() == 5
    assert uncompiled.pop()


@on_both
@pytest.mark.parametrize("wrap", [lambda f, x: f(x), lambda f, x: checkpoint(f, x, use_reentrant=False)])
def test_dropout_is_fresh_seeded_and_the_same_in_the_backward_pass(where, wrap):
    x = torch.ones(200).to(where).requires_grad_()
    run = compiled(lambda x: wrap(lambda y: functional.dropout(y * y, 0.5), x))

    def draws():
        torch.manual_seed(3)
        return [run(x), run(x)]

    first, second = draws()
    assert not torch.equal(first, second) and torch.equal(draws()[1], second)
    assert_close(torch.autograd.grad(second.sum(), x)[0], 2 * second)


@on_both
def test_several_results_and_several_backward_passes(where):
    def function(x):
        y = checkpoint(torch.tanh, x, use_reentrant=False)
        return y.exp(), (y * x).sum()

    def gradients(run, x):
        a, b = run(x)
        return [torch.autograd.grad(value, x, retain_graph=True)[0] for value in (a.sum(), b, a.sum() + b)]

    x = torch.randn(5)
    assert_close(gradients(compiled(function), x.to(where).requires_grad_()), gradients(function, x.requires_grad_()))


@on_both
def test_autocast_follows_the_device(where):
    layer, x = nn.Linear(8, 4).to(where), torch.randn(3, 8).to(where)
    with torch.autocast(where, torch.bfloat16):
        found, expected = compiled(layer)(x), layer(x)
    assert_close(found, expected, 1e-2)
    assert_close(*[torch.autograd.grad(y.sum(), layer.weight) for y in (found, expected)], 1e-2)


def test_random_numbers_of_the_cpu_are_not_frozen(uncompiled):
    run = compiled(lambda x: x + torch.rand([]))
    x = torch.zeros(1).to("frit")
    assert run(x).item() != run(x).item()
    uncompiled.clear()


def test_borrowed_memory_is_not_written_unnoticed():
    x, weight = torch.ones(3), torch.ones(3, requires_grad=True)
    loss = compiled(lambda a, b: (a * b).sum())(x, weight)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_write_to_a_result_leaves_the_gradient_right():
    x = torch.randn(4, requires_grad=True)
    y = compiled(torch.exp)(x)
    y.detach().zero_()
    assert_close(torch.autograd.grad(y.sum(), x)[0], x.exp())


@on_both
def test_a_bad_index_raises(where):
    with pytest.raises(IndexError, match="7"):
        compiled(functional.embedding)(torch.tensor([7]).to(where), torch.ones(3, 2).to(where)).tolist()


def test_the_back_end_is_found_without_the_device():
    program = """
import torch
x = torch.ones(3, requires_grad=True)
torch.compile(lambda x: (x * x).sum(), backend="frit")(x).backward()
import frit
assert x.grad.tolist() == [2, 2, 2] and frit.stats().plans_run and not frit.stats().cpu_fallbacks
assert torch._C._get_privateuse1_backend_name() != "frit"
import frit.torch
y = x.to("frit")
assert torch.autograd.grad((y * y).sum(), x)[0].tolist() == [2, 2, 2]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("where", ["cpu"] + ["cuda"] * torch.cuda.is_available())
def test_pytorchs_own_tensors_train_with_no_wait(where):
    subprocess.run([sys.executable, compiled_training.__file__, where], check=True)
