"""Large plans share memory between values and recompute cheap ones, and give the same numbers."""

from itertools import pairwise

import numpy as np
import pytest
import torch

import frit
from frit.nn import functional as F
from support import assert_close, logging

MIB = 1 << 20


def ready(*shape, **options):
    frit.eval(x := frit.randn(shape, **options))
    return x


def growth_of_peak(work):
    frit.synchronize()
    frit.reset_peak_bytes()
    before = frit.stats().bytes_in_use
    work()
    return frit.stats().peak_bytes - before


def layers(library, x, weights):
    functional = library.nn.functional
    for weight in weights:
        hidden = x @ weight
        hidden = functional.silu(functional.batch_norm(hidden, None, None, training=True))
        x = hidden * (1.7 * hidden).sigmoid() + hidden[:, :1]
    return x.square().mean()


def test_gradients_through_layers_of_many_sizes(device):
    widths = [16, 48, 16, 80, 32, 64, 16]
    x = ready(4096, widths[0])
    weights = [(ready(*pair) / 4).requires_grad_() for pair in pairwise(widths)]
    theirs = [torch.tensor(weight.numpy()).double().requires_grad_() for weight in weights]
    expected = torch.autograd.grad(layers(torch, torch.tensor(x.numpy()).double(), theirs), theirs)
    for _ in range(3):  # The third run is a replay.
        found = frit.grad(layers(frit, x, weights), weights)
        frit.eval(*found)
        for ours, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours.numpy(), wanted, atol=2e-4 * wanted.abs().max().item())


def test_a_large_value_leaves_room_for_several_small_ones(device):
    x, wide, narrow = ready(4096, 32), ready(32, 512), [ready(32, 64) for _ in range(6)]

    def total():
        y = (x @ wide).reshape(4096, 32, 16).sum(-1)
        parts = [y @ weight for weight in narrow]
        last = frit.cumsum(parts[-1], 1)
        return sum(part * last for part in parts).sum()

    assert growth_of_peak(lambda: frit.eval(total())) < (17 if device.type == "webgpu" else 10) * MIB


def test_a_cheap_activation_is_recomputed(device):
    x, weights = ready(8192, 32), [(ready(32, 32) / 6).requires_grad_() for _ in range(12)]
    frit.eval(*weights)

    def work():
        y = x
        for weight in weights:
            y = y @ weight
            y = y * frit.sigmoid(1.7 * y)
        frit.eval(*frit.grad(y.sum(), weights))

    assert growth_of_peak(work) < (12 * 2 + 7) * MIB  # Two of each layer's three values are kept.


def test_a_weight_is_updated_in_place_if_it_is_read_after_its_gradient_is_made(device):
    x, gradient, weight, moment = ready(8, 512), ready(8, 512), ready(512, 512), ready(512, 512)
    expected = weight.numpy() - np.tanh(moment.numpy() + x.numpy().T @ gradient.numpy())

    with logging() as messages:
        made, passed_on = x.T @ gradient, gradient @ weight.T
        moment.add_(made)
        weight.sub_(moment.tanh())
        frit.eval(made, passed_on, weight, moment)

    assert "".join(messages).count(f"{MIB} bytes, input, output") == 2
    assert_close(weight, expected, least_scale=10)


def test_a_maximum_finds_its_element_after_a_long_wait(device):
    x, scale, weight = ready(4096, 32), ready(32, requires_grad=True), ready(1, 1)
    largest = frit.max(x * scale + x, axis=1, keepdims=True)
    for _ in range(4):
        largest = frit.cumsum(largest, 1) * weight / weight
    (found,) = frit.grad(largest.sum(), [scale])
    places = (x.numpy() * (scale.numpy() + 1)).argmax(1)
    assert_close(found, np.bincount(places, x.numpy()[np.arange(4096), places], 32), least_scale=10)


@pytest.mark.parametrize("side", [16, 19])
def test_patch_embedding(side, device):
    x, weight, bias = ready(2, 3, side, side + 4, requires_grad=True), ready(5, 3, 4, 8, requires_grad=True), ready(5)
    theirs = [torch.tensor(each.numpy()).double().requires_grad_() for each in (x, weight, bias)]
    found, expected = F.conv2d(x, weight, bias, (4, 8)), torch.nn.functional.conv2d(*theirs, (4, 8))
    assert_close(found, expected.detach())
    wanted = torch.autograd.grad(expected.square().sum(), theirs[:2])
    for ours, gradient in zip(frit.grad(found.square().sum(), [x, weight]), wanted, strict=True):
        assert_close(ours, gradient)


def test_plans_of_different_sizes_take_turns_without_allocating(device):
    weight, inputs = ready(32, 32), [ready(rows, 32) for rows in (600, 4000, 2500, 30_000)]
    for _ in range(4):
        before = frit.stats().device_allocations
        for x in inputs:
            frit.cumsum(x @ weight, 1).sum().item()
    assert frit.stats().device_allocations == before
