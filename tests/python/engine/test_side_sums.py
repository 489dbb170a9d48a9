"""Column sums that share the pass of a kernel which reduces rows."""

import pytest
import torch

import frit
from cuda_support import compiles
from frit.nn import functional as F
from support import assert_close, counting, logging, sampled, to_frit


def handwritten_rms_norm(functional, x, weight, bias):
    return weight * (x * (x.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt()) + bias


NORMS = {
    "layer": lambda functional, x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
    "rms": lambda functional, x, weight, bias: functional.rms_norm(x, weight.shape, weight, 1e-5) + bias,
    "handwritten": handwritten_rms_norm,
}


def operands(shape, kept=1):
    torch.manual_seed(0)
    return [torch.randn(sizes, dtype=torch.float64) for sizes in (shape, *[shape[-kept:]] * 3, shape)]


def gradients(functional, name, x, shift, weight, bias, seed):
    """`shift` stands for the bias of the layer before the norm."""
    leaves = [tensor.requires_grad_() for tensor in (x, shift, weight, bias)]
    NORMS[name](functional, x + shift, weight, bias).backward(seed)
    return [leaf.grad for leaf in leaves]


def on_device(tensors):
    moved = [to_frit(tensor.float()) for tensor in tensors]
    frit.eval(*moved)
    return moved


CASES = [
    ("layer", (3, 23, 200), 1),
    ("handwritten", (4100, 12), 1),  # A workgroup takes several turns.
    ("rms", (17, 1031), 1),
    ("layer", (19, 5, 8), 2),
    ("handwritten", (2, 150, 768), 1),
    ("layer", (300, 4096), 1),
    ("rms", (9000, 132), 1),
]


@pytest.mark.parametrize(("name", "shape", "kept"), sampled(CASES, range(3), software_only=True))
def test_all_gradients_of_a_norm_are_one_kernel(device, default_limits, name, shape, kept):
    tensors = operands(shape, kept)
    ours = on_device(tensors)
    with counting() as grown:
        actual = gradients(F, name, *ours)
        frit.eval(*actual)
    assert grown.kernels_launched == 1 or default_limits
    for found, expected in zip(actual, gradients(torch.nn.functional, name, *tensors), strict=True):
        assert_close(found, expected)


def test_the_bias_gradient_of_a_narrow_layer_is_a_side_sum(device):
    x, shift, weight, bias, seed = tensors = operands((48, 40))
    x, shift = x.bfloat16(), shift.bfloat16().requires_grad_()
    ours = [to_frit(x), to_frit(shift, requires_grad=True), *on_device(tensors[2:])]
    with logging() as messages:
        F.layer_norm((ours[0] + ours[1]).float(), (40,), *ours[2:4]).backward(ours[4])
        frit.eval(ours[1].grad)
    assert messages[0].count("side_sum") == 1
    torch.nn.functional.layer_norm((x + shift).double(), (40,), weight, bias).backward(seed)
    assert_close(ours[1].grad, shift.grad.double())


def test_sums_of_a_transposed_input_beside_an_overwritten_one(device):
    """The kernel's loops follow the result, along which the rows are not contiguous."""
    (x, *_, seed) = operands((40, 24))
    ours, weights = on_device([x.T.contiguous(), seed])
    scaled = ours.T * 2
    del ours
    results = [scaled.sum(1), (scaled * weights).sum(0), (weights * weights).sum(0), weights.amax(1)]
    del scaled, weights
    frit.eval(*results)
    expected = [2 * x.sum(1), (2 * x * seed).sum(0), (seed * seed).sum(0), seed.amax(1)]
    for found, wanted in zip(results, expected, strict=True):
        assert_close(found, wanted)


def test_a_column_sum_without_rows_beside_it_keeps_what_follows(device):
    x, y = on_device([torch.randn(32, 20), torch.randn(32, 20)])
    with counting() as grown:
        results = [frit.tanh((x * x).sum(0) + 1), y.sum(1)]
        frit.eval(*results)
    assert grown.kernels_launched == 2
    assert_close(results[0], torch.tanh((torch.from_numpy(x.numpy().copy()) ** 2).sum(0) + 1))


def test_deterministic_mode_has_no_side_sums(device):
    ours = on_device(operands((32, 16)))
    frit.set_deterministic(True)
    with logging() as messages:
        frit.eval(*gradients(F, "layer", *ours))
    assert "reduce add" in messages[0] and "side_sum" not in messages[0]


@pytest.mark.parametrize("length", sampled([768, 4096, 4095], [0]))
def test_cuda_compiles_side_sums(length):
    compiles(lambda: gradients(F, "layer", *on_device(operands((64, length)))))
