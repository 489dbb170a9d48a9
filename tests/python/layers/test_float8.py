"""Linear layers in 8-bit floats."""

import numpy as np
import pytest
import torch

import frit
from cuda_support import compiles
from support import assert_close, assert_equal, counting, sampled, to_frit, values

F = frit.nn.functional


def rounded(x, scales, dtype=torch.float8_e4m3fn):
    """As the 8-bit floats hold it, with a scale for each row or for all."""
    scale = (x.abs().amax(1, keepdim=True) if scales == "row" else x.abs().max()) / torch.finfo(dtype).max
    return (x * (1 / scale)).to(dtype).float() * scale


def layer(scales, x, *parameters):
    with frit.autocast(frit.bfloat16, float8=scales):
        return F.linear(x, *parameters)


def leaves(*shapes):
    return [frit.randn(shape, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("scales", sampled(["tensor", "row"], [0], software_only=True))
def test_the_three_matmuls_take_rounded_factors(device, scales):
    x, seed = ((torch.randn(32, size) * torch.rand(32, 1) * 50).bfloat16().float() for size in (48, 64))
    weight, bias = torch.randn(64, 48) / 100, torch.randn(64).bfloat16().float()
    ours = [to_frit(each, requires_grad=True) for each in (x.view(2, 16, 48), weight, bias)]
    result = layer(scales, *ours)
    result.backward(to_frit(seed.view(2, 16, 64).bfloat16()))
    wide = torch.float8_e4m3fn if scales == "row" else torch.float8_e5m2
    expected = [
        rounded(x, scales) @ rounded(weight, scales).T + bias,
        rounded(seed, scales, wide) @ rounded(weight.T, scales).T,
        rounded(seed.T, scales, wide) @ rounded(x.T, scales).T,
        seed.sum(0),
    ]
    assert result.dtype == frit.bfloat16
    for actual, wanted in zip([result, *(each.grad for each in ours)], expected, strict=True):
        # bfloat16 costs 0.2 %, and the 8-bit floats cost 4 %.
        assert np.linalg.norm(values(actual).reshape(wanted.shape) - values(wanted)) < 0.006 * wanted.norm()


@pytest.mark.parametrize("sizes", [(15, 16, 16), (16, 24, 16), (16, 16, 8), (0, 16, 16)])
def test_other_sizes_stay_in_16_bits(sizes):
    x, weight = leaves(sizes[:2], sizes[:0:-1])
    assert_equal(layer("tensor", x, weight), layer(None, x, weight))


@pytest.mark.parametrize("scales", ["tensor", "row"])
def test_zeros_stay_and_overflows_show(scales):
    x, weight = frit.zeros(16, 16), frit.randn(16, 16)
    assert_equal(layer(scales, x, weight), np.zeros((16, 16)))
    for bad in (float("inf"), float("nan")):
        x[3, 4] = bad
        assert not np.isfinite(values(layer(scales, x, weight))[3]).any()


def test_the_setting_nests_and_is_checked():
    x, weight = leaves((16, 16), (16, 16))
    usual, coarse = layer(None, x, weight), layer("row", x, weight)
    assert np.abs(values(usual) - values(coarse)).max() > 0.05
    with frit.autocast(frit.bfloat16, float8="row"):
        assert_equal(layer(None, x, weight), usual)
        assert_equal(F.linear(x, weight), coarse)
    with frit.autocast(frit.bfloat16, enabled=False, float8="row"):
        assert F.linear(x, weight).dtype == frit.float32
    with pytest.raises(ValueError, match="float8 must be"):
        layer("block", x, weight)
    with pytest.raises(frit.AutogradError, match="no second"):
        frit.autograd.grad(coarse.sum(), [x], create_graph=True)


def test_checkpoints_and_compiled_functions_keep_the_setting():
    def network(x, weight):
        return F.linear(F.linear(x, weight).tanh(), weight)

    x, weight = leaves((16, 32), (32, 32))
    frit.set_deterministic(True)  # Otherwise a plan may join the two gradients of the weight, and round only once.
    compiled = frit.compile(network)
    for scales in ("tensor", None, "row"):
        found = []
        for function in (network, compiled, lambda *given: frit.checkpoint(network, *given)):
            with frit.autocast(frit.bfloat16, float8=scales):
                result = function(x, weight)
            found.append(frit.autograd.grad(result.float().square().sum(), [weight])[0])
        for other in found[1:]:
            assert_close(other, found[0])


def test_neighbouring_layers_share_their_converted_input():
    x, y, *weights = (frit.randn(48, 48) for _ in range(4))
    frit.eval(x, y, *weights)
    kernels = []
    for inputs in ((x, y), (x, x)):
        with counting() as grown:
            results = [layer("tensor", *pair) for pair in zip(inputs, weights, strict=True)]
            frit.eval(*results)
        kernels.append(grown.kernels_launched)
        assert_equal(results[1], layer("tensor", inputs[1], weights[1]))
    assert kernels[1] < kernels[0]


@pytest.mark.parametrize("scales", sampled(["tensor", "row"], [], software_only=True))
def test_neighbouring_layers_keep_their_own_scales(device, scales):
    x, gate, up = torch.randn(64, 64).bfloat16().float(), torch.randn(128, 64), torch.randn(128, 64) * 100
    shared = to_frit(x)
    actual = layer(scales, shared, to_frit(gate)).float() * layer(scales, shared, to_frit(up))
    expected = (rounded(x, scales) @ rounded(gate, scales).T) * (rounded(x, scales) @ rounded(up, scales).T)
    assert np.linalg.norm(values(actual) - values(expected)) < 0.006 * expected.norm()


@pytest.mark.sweep
def test_compiles_for_cuda():
    def work():
        x, weight = leaves((32, 64), (48, 64))
        layer("tensor", x, weight).float().square().sum().backward()
        return x.grad, weight.grad

    compiles(work)
