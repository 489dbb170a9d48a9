"""Views, `.data`, `.grad` and buffers share writes as they do in PyTorch."""

import copy
import gc
import random
import weakref

import numpy as np
import pytest
import torch

import frit
from frit import nn
from support import assert_close, assert_equal


def pick_view(shape, chance):
    """A random view of a tensor of that shape, in words that both libraries know."""
    if not shape:
        return lambda x: x.unsqueeze(0)
    axis, other = chance.randrange(len(shape)), chance.randrange(len(shape))
    start, step, before = chance.randrange(shape[axis]), chance.choice([1, 1, 2]), (slice(None),) * axis
    views = [
        lambda x: x[(*before, start)],
        lambda x: x[(*before, slice(start, None, step))],
        lambda x: x.transpose(axis, other),
        lambda x: x.reshape(-1),
        lambda x: x.reshape(shape[::-1]),
        lambda x: x.contiguous(),
        lambda x: x.detach(),
        lambda x: x[..., None] if len(shape) < 4 else x.squeeze(),
    ]
    return chance.choice(views + [lambda x: x.diagonal(0, axis, other)] * (axis != other))


def pick_write(lib, x, kind, source):
    if kind == 0:
        x += source
    elif kind == 1:
        x[...] = source * 3
    elif kind == 2:
        x[x > 20] = -1
    else:
        x.copy_(lib.ones_like(x) * source)


def run_program(lib, seed, detaches):
    chance = random.Random(seed)
    leaf = lib.asarray(np.arange(24, dtype=np.float32).reshape(2, 3, 4), requires_grad=True)
    source = lib.asarray(np.array(2, np.float32), requires_grad=not detaches)
    tensors = [leaf * 1]
    for _ in range(12):
        x = chance.choice(tensors)
        if chance.random() < 0.6:
            view = pick_view(tuple(x.shape), chance)(x)
            tensors += [view] * (detaches or view.requires_grad)
        else:
            pick_write(lib, x, chance.randrange(4), source)
    if detaches:
        return tensors
    total = sum((x * (place + 1)).sum() for place, x in enumerate(tensors))
    (total + source).backward()
    return [*tensors, leaf.grad, source.grad]


@pytest.mark.parametrize("detaches", [False, True])
def test_random_views_and_writes(device, detaches, pytestconfig):
    for seed in range(400 if device.type == "cpu" or pytestconfig.getoption("full") else 4):
        for ours, theirs in zip(run_program(frit, seed, detaches), run_program(torch, seed, detaches), strict=True):
            assert_equal(ours, theirs)


NUMPY_VIEWS = {
    "flip": lambda lib, x: lib.flip(x, axis=1),
    "reversed": lambda lib, x: x[::-1, ::-2],
    "moveaxis": lambda lib, x: lib.moveaxis(x, 0, 1),
    "split": lambda lib, x: lib.split(x, 2, axis=1)[1],
    "unstack": lambda lib, x: lib.unstack(x)[1],
    "T": lambda lib, x: x.T[1:],
    "linalg.matrix_transpose": lambda lib, x: lib.linalg.matrix_transpose(x),
    "real": lambda lib, x: lib.real(x),
    "imag": lambda lib, x: x.imag[1],
    "einsum": lambda lib, x: lib.einsum("ii->i", x[:, 1:]),
    "einsum that transposes": lambda lib, x: lib.einsum("ji", x),
    "asarray": lambda lib, x: lib.asarray(x),
    "iteration": lambda lib, x: next(iter(x)),
}


@pytest.mark.parametrize("name", NUMPY_VIEWS)
def test_numpy_s_views(name):
    results = []
    for lib in (frit, np):
        x = lib.asarray(np.arange(12, dtype=np.complex64).reshape(3, 4) * (1 + 2j))
        view = NUMPY_VIEWS[name](lib, x)
        view[0] = 7
        x *= 2
        results.append((x, view))
    for ours, theirs in zip(*results, strict=True):
        assert_equal(ours, theirs)


def parameter(lib, *numbers):
    return lib.nn.Parameter(lib.asarray(np.float32(numbers)))


def data_follows_steps(lib):
    p = parameter(lib, 1, 2)
    held, detached, tail = p.data, p.detach(), p.data[1:]
    (p * p).sum().backward()
    lib.optim.SGD([p], lr=0.25).step()
    tail.mul_(10)
    return p, held, detached


def gradient_is_a_view(lib):
    p = parameter(lib, 3, 4)
    (p * p).sum().backward()
    held = p.grad
    lib.nn.utils.clip_grad_norm_([p], 1.0)
    (p * 2).sum().backward()
    held[0] = 0
    before = p.grad.clone()
    p.grad = None
    p.sum().backward()
    return before, held, p.grad


def assigned_data_is_shared(lib):
    p, values = parameter(lib, 1, 2), lib.zeros(2)
    earlier = p.data
    p.data = values
    values += 5
    return p, earlier


def buffer_is_rebound(lib):
    module, weight = lib.nn.Module(), parameter(lib, 2, 3)
    module.register_buffer("state", lib.ones(2))
    first = module.state
    for _ in range(2):
        module.state = module.state * weight
    module.state.sum().backward()
    return first, module.state, weight.grad


def thawed_keeps_hooks_and_graphs(lib):
    p = parameter(lib, 1, 2)
    p.register_hook(lambda gradient: gradient * 10)
    loss = (p * p).sum()
    p.requires_grad_(False).requires_grad_(True)
    (loss + p.sum()).backward()
    return [p.grad]


def overwritten_gets_zeros(lib):
    p = parameter(lib, 1, 2)
    y = p * 2
    y[:] = 1
    y.sum().backward()
    return [p.grad]


def layers_return_views(lib):
    x = lib.zeros((2, 2, 2))
    lib.nn.Flatten()(lib.nn.Dropout().eval()(lib.nn.Identity()(copy.copy(x))))[1] = 3
    return [x]


@pytest.mark.parametrize(
    "program",
    [
        data_follows_steps,
        gradient_is_a_view,
        assigned_data_is_shared,
        buffer_is_rebound,
        thawed_keeps_hooks_and_graphs,
        overwritten_gets_zeros,
        layers_return_views,
    ],
)
def test_as_in_pytorch(program):
    for ours, theirs in zip(program(frit), program(torch), strict=True):
        assert_close(ours, theirs)


def test_a_write_through_a_view_spares_what_autograd_saved():
    x = frit.asarray([1.0, 2.0], requires_grad=True)
    y = x * 1
    loss = (y * y).sum()
    y[:1].zero_()
    loss.backward()
    assert x.grad.tolist() == [2, 4]


def test_writes_that_could_not_arrive_raise():
    layer = nn.Linear(2, 2)
    for target in (layer.bias.data[:1].expand(2), layer.state_dict()["bias"], layer.bias[:1]):
        with pytest.raises(frit.Error):
            target += frit.arange(2.0)[: target.shape[0]]


def test_checkpoint_runs_again_on_what_it_first_saw():
    def run(call):
        x, weight, factor = frit.asarray([0.3], requires_grad=True), parameter(frit, 2), nn.Buffer(frit.ones(1))
        captured = frit.asarray([0.5])

        def block(a):
            factor.mul_(3)
            return frit.sin(a * weight * factor + captured)

        y = call(block, x)
        weight.data.add_(1)
        captured += 1
        y.sum().backward()
        return x.grad, weight.grad, factor

    for ours, plain in zip(run(frit.checkpoint), run(lambda block, x: block(x)), strict=True):
        assert_close(ours, plain)


def test_a_hook_that_refers_to_its_owner_is_collected():
    layer = nn.Linear(2, 2)
    layer.weight.register_hook(lambda gradient, owner=layer: gradient * owner.in_features)
    alive = weakref.ref(layer)
    del layer
    gc.collect()
    assert alive() is None


def test_foreign_writes_do_not_reach_a_tensor(tmp_path):
    x = frit.ones(1 << 16)
    torch.from_dlpack(x).zero_()
    frit.save({"x": x}, tmp_path / "x.safetensors")
    loaded = frit.load(tmp_path / "x.safetensors")["x"]
    (tmp_path / "x.safetensors").write_bytes(b"")
    assert x.sum().item() == loaded.sum().item() == 1 << 16


def train_flat_parameters(lib, device):
    flat, gradients = lib.arange(8.0, device=device) / 8, lib.zeros(8, device=device)
    layer = lib.nn.Linear(3, 2, device=device)
    for param, span in ((layer.weight, slice(0, 6)), (layer.bias, slice(6, 8))):
        param.data = flat[span].view(param.shape)
        param.grad = gradients[span].view(param.shape)
    optimizer, seen = lib.optim.Adam(layer.parameters(), 0.1), []
    row = layer.weight.data[1]
    for _ in range(3):
        gradients.zero_()
        layer(lib.ones(4, 3, device=device)).square().sum().backward()
        lib.nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
        optimizer.step()
        flat[4] += 1
        row *= 2
        seen += [x.detach().clone() for x in (flat, gradients, row, layer.weight, layer.state_dict()["bias"])]
    layer.load_state_dict({"weight": lib.ones(2, 3), "bias": lib.zeros(2)})
    return [*seen, flat]


def train_parameters_that_share_memory(lib, device):
    start = lib.arange(6.0, device=device).view(2, 3)
    first, second, column = lib.nn.Parameter(start), lib.nn.Parameter(start), lib.nn.Parameter(start.T[1])
    third = lib.nn.Parameter(first.data)
    (first.sum() + 2 * second.sum() + 4 * column.sum()).backward()
    lib.optim.SGD([column, first, second], 1).step()
    start[0] += 100
    twin = copy.deepcopy(first)
    third.data.mul_(2)
    return start, first, second, third, column, twin, first.grad, column.grad


def write_to_buffers_that_are_slices(lib, device):
    statistics = lib.ones(2, 3, device=device)
    norm, other = lib.nn.BatchNorm1d(3, device=device), lib.nn.Module()
    norm.running_mean, norm.running_var = statistics[0], statistics[1]
    other.register_buffer("mean", norm.running_mean)
    norm(lib.arange(6.0, device=device).view(2, 3))
    other.mean[2] = 7
    name = lib.zeros(2, device=device)
    name.data = statistics[:, 1]
    name += 10
    seen = [x.clone() for x in (statistics, norm.running_mean, norm.running_var, other.mean, name)]
    norm.to(lib.float16)  # This ends the sharing.
    statistics.zero_()
    return [*seen, norm.running_var.half().float().round(), other.mean]


@pytest.mark.parametrize(
    "program", [train_flat_parameters, train_parameters_that_share_memory, write_to_buffers_that_are_slices]
)
def test_assigned_slices_and_parameters_share_memory(program, device):
    for got, wanted in zip(program(frit, device), program(torch, "cpu"), strict=True):
        np.testing.assert_allclose(got.numpy(), wanted.detach().numpy(), rtol=1e-5, atol=1e-6)


def test_a_parameter_lets_go_of_a_base_that_nobody_else_sees(device):
    gc.collect()
    frit.eval()
    before = frit.stats().bytes_in_use
    base = frit.rand(1000, 1000, device=device)
    frit.eval(base)
    param = nn.Parameter(base[3])
    del base
    frit.eval(param)
    assert frit.stats().bytes_in_use - before < 100_000
