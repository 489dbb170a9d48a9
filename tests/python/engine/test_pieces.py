"""Padding, concatenation, rolls and the gradients of slices, which kernels read in place."""

import random
import re

import numpy as np
import pytest
import torch

import frit
from cuda_support import compiles
from support import assert_close, assert_equal, counting, has, logging, sampled, to_frit

F, TF = frit.nn.functional, torch.nn.functional


def ready(*tensors, **options):
    made = [to_frit(x, **options) for x in tensors]
    frit.eval(*made)
    return made


def neighbours(wide):
    return wide[..., :-2, 1:-1] + wide[..., 2:, 1:-1] + wide[..., 1:-1, :-2] + wide[..., 1:-1, 2:]


LAPLACIANS = {
    "zeros": lambda library, x: neighbours(library.nn.functional.pad(x, (1, 1, 1, 1))),
    "a constant": lambda library, x: neighbours(library.nn.functional.pad(x, (1, 1, 1, 1), value=2.5)),
    **{
        mode: lambda library, x, mode=mode: neighbours(library.nn.functional.pad(x, (1, 1, 1, 1), mode))
        for mode in ("reflect", "replicate", "circular")
    },
    "rolls": lambda library, x: sum(library.roll(x, shift, axis) for shift in (1, -1) for axis in (1, 2)),
}


def waves(library, laplacian, speeds, start, steps):
    before = now = start
    for _ in range(steps):
        before, now = now, 2 * now - before + speeds * (laplacian(library, now) - 4 * now)
    return now


@pytest.mark.parametrize("name", sampled(LAPLACIANS, {0, 2}, software_only=True))
def test_a_stencils_step_is_one_kernel(device, name, default_limits):
    speeds, start = 0.3 * torch.rand(21, 36), torch.randn(2, 21, 36)
    inputs = ready(speeds, start)
    with counting() as grown:
        actual = waves(frit, LAPLACIANS[name], *inputs, 5)
        frit.eval(actual)
    assert grown.kernels_launched <= (15 if default_limits and device.type == "webgpu" else 5)
    assert_close(actual, waves(torch, LAPLACIANS[name], speeds.double(), start.double(), 5))


@pytest.mark.parametrize("name", sampled(LAPLACIANS, {0}, software_only=True))
def test_a_stencils_gradient(device, name, default_limits):
    speeds, start = 0.3 * torch.rand(41, 70), torch.randn(2, 41, 70)

    def kernels(steps):
        ours, exact = ready(speeds, start, requires_grad=True), [x.double().requires_grad_() for x in (speeds, start)]
        with counting() as grown:
            waves(frit, LAPLACIANS[name], *ours, steps).square().sum().backward()
            frit.eval(*(x.grad for x in ours))
        waves(torch, LAPLACIANS[name], *exact, steps).square().sum().backward()
        for mine, reference in zip(ours, exact, strict=True):
            assert_close(mine.grad, reference.grad)
        return grown.kernels_launched

    for_two_steps = kernels(6) - kernels(4)
    if name in ("zeros", "a constant", "rolls") and not (default_limits and device.type == "webgpu"):
        assert for_two_steps <= 2 * 3


def rotated(library, x, cosines, sines):
    return x * cosines + library.concat([-x[..., 8:], x[..., :8]], -1) * sines


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_hand_written_rotary_embedding_is_one_kernel(device, dtype):
    x, angles = torch.randn(2, 9, 3, 16).to(dtype), torch.randn(9, 16)
    ours, cosines, sines = ready(x, angles.cos(), angles.sin())
    with counting() as grown:
        actual = rotated(frit, ours.transpose(1, 2), cosines, sines)
        frit.eval(actual)
    assert (grown.kernels_launched, grown.allocations) == (1, 1)
    assert_close(actual, rotated(torch, x.transpose(1, 2).double(), angles.cos(), angles.sin()))


@pytest.mark.parametrize("dtype", sampled(["bool", "int8", "int64", "float16", "float64", "complex64"], {0, 2}, True))
def test_pieces_of_any_dtype(device, dtype):
    dtype = dtype if has(device, dtype) else "float32"
    x = np.random.default_rng(0).integers(-2, 3, (5, 12)).astype(dtype)
    ours = frit.asarray(x)
    assert_equal(frit.pad(ours, ((1, 2), (4, 0)))[:5, 3:15] == ours, np.pad(x, ((1, 2), (4, 0)))[:5, 3:15] == x)
    assert_equal(frit.roll(ours, 5, 1) == ours, np.roll(x, 5, 1) == x)


def test_what_lies_beside_a_piece_is_not_seen(device):
    x = np.full((6, 24), np.nan, np.float32)
    x[1:5, 8:16] = np.arange(32).reshape(4, 8)
    (ours,) = ready(torch.tensor(x))
    assert_equal(frit.pad(-ours[1:5, 8:16], 8) * 1, np.pad(-x[1:5, 8:16], 8))
    assert_equal(frit.pad(ours[1:5, 8:16], 8).sum(1), np.pad(x[1:5, 8:16], 8).sum(1))


@pytest.mark.parametrize("compiled", [False, True])
def test_other_offsets_share_one_more_plan(device, compiled):
    x = torch.randn(7, 10)
    (ours,) = ready(x)

    def doubled(part):
        return part * 2

    doubled = frit.compile(doubled) if compiled else doubled
    with counting() as grown:
        for start in [1, 2, 3, 1, 5, 6, 7]:
            assert_equal(
                doubled(F.pad(ours, (4, 2))[:, start : start + 9]), TF.pad(x, (4, 2))[:, start : start + 9] * 2
            )
    assert grown.plans_built <= 2 + compiled  # A compiled function's first call has a plan of its own.


def test_a_source_is_not_overwritten_while_its_neighbours_are_read(device):
    x = np.random.default_rng(0).random((300, 257), np.float32)
    ours = frit.asarray(x)
    for _ in range(2):
        ours, x = F.pad(ours, (1, 0))[:, :-1] + 1, np.pad(x, ((0, 0), (1, 0)))[:, :-1] + 1
        frit.eval(ours)
    assert_equal(ours, x)


def test_images_that_are_joined_and_cut_keep_their_channels_last():
    images = torch.randn(2, 2, 5, 6, 8)
    first, second = (x.permute(0, 3, 1, 2) for x in ready(*images))
    with counting() as grown, logging() as messages:
        actual = (frit.concat([first, -second], 1)[:, 4:12, 1:] * 2).permute(0, 2, 3, 1).flatten(1).sum(1)
        frit.eval(actual)
    assert grown.kernels_launched == 2
    innermost_strides = re.findall(r"(?:load|store) #\d+ \[\d+, \d+, (\d+)]", "\n".join(messages))
    assert innermost_strides == ["1"] * 3
    assert_close(actual, (torch.cat([images[0], -images[1]], 3)[:, 1:, :, 4:12] * 2).double().sum((1, 2, 3)))


def random_step(library, choose, pool):
    x = pool[-1] if choose.random() < 0.7 else choose.choice(pool)
    axis = choose.randrange(x.ndim)
    size = x.shape[axis]
    start = choose.randrange(size)
    cut = (slice(None),) * axis + (slice(start, choose.randint(start + 1, size), choose.choice([1, 1, 1, 2])),)
    widths = [choose.choice([0, 0, 1, 3, 4, 8]) for _ in range(2 * x.ndim)]
    alike = choose.choice([y for y in pool if y.shape == x.shape])

    def assigned():
        blank = library.full_like(x, 3)
        blank[cut] = -x[cut]
        return blank

    return choose.choice(
        [
            lambda: library.nn.functional.pad(x, widths, value=choose.choice([0, -2])),
            lambda: library.concat([x[cut], alike, -x][: choose.randint(2, 3)], axis),
            lambda: library.stack([x, alike], axis).flatten(axis, axis + 1),
            lambda: library.roll(x, choose.randint(-size, size), axis),
            lambda: library.flip(x, (axis,)),
            lambda: x[cut],
            lambda: x[cut] + 1,
            lambda: x - alike,
            lambda: x.transpose(axis, -1),
            lambda: x.flatten()[choose.randrange(x.numel()) :] * 2,
            lambda: x.reshape(-1, choose.choice([n for n in (1, 2, 3, 4, size) if x.numel() % n == 0])),
            lambda: x.sum(axis, True),
            assigned,
        ]
    )()


def random_graph(library, seed):
    """Its numbers are whole, so every result has one right value."""
    choose = random.Random(seed)
    shape = [choose.choice([1, 2, 4, 5, 8, 16, 37, 75]) for _ in range(choose.randint(1, 3))]
    shape = shape if np.prod(shape) < 20_000 else shape[1:]
    numbers = np.random.default_rng(seed).integers(-4, 5, (2, *shape)).astype(np.float32)
    leaves = [library.asarray(x, requires_grad=True) for x in numbers]
    pool = list(leaves)
    for _ in range(choose.randint(2, 9)):
        made = random_step(library, choose, pool)
        pool += [made] * (made.numel() < 30_000)
    result = pool[-1] * 2
    del pool, made
    weights = library.arange(result.numel()).reshape(result.shape) % 3
    ((result * weights).sum() + leaves[0].sum() + leaves[1].sum()).backward()
    return [result, *(x.grad * 2 for x in leaves)]


@pytest.mark.parametrize("block", sampled(range(8), range(1), software_only=True))
def test_random_arrangements(device, block, request):
    count = (100 if device.type == "cpu" else 10) * (20 if request.config.getoption("full") else 1)
    for seed in range(block * count, (block + 1) * count):
        for actual, expected in zip(random_graph(frit, seed), random_graph(torch, seed), strict=True):
            np.testing.assert_array_equal(actual.numpy(), expected.detach(), err_msg=f"seed {seed}")


def test_the_kernels_compile_for_cuda():
    x = frit.randn(2, 9, 16, dtype=frit.bfloat16)
    compiles(lambda: [rotated(frit, x, 2, 3), LAPLACIANS["reflect"](frit, x).sum(1)])
