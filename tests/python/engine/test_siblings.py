"""Matmuls that run as one, and 16-bit weights that the optimizer's step leaves for the next."""

import gc

import numpy as np
import pytest
import torch

import frit
from cuda_support import compiles
from frit.nn import functional as F
from support import assert_close, assert_equal, counting, is_hardware_gpu, logging, sampled, to_frit


def attention(functional, x, weights, biases):
    q, k, v = (
        functional.linear(x, weight, bias).reshape(2, 16, -1, 8).transpose(1, 2)
        for weight, bias in zip(weights, biases, strict=True)
    )
    return functional.scaled_dot_product_attention(q, k, v)


def matmuls(messages):
    return sum(message.count("after matmul of") for message in messages)


def attention_gradients(functional, x, *parameters):
    """Scaling the weights stands for autocast's casts, and leaves float32's precision to compare with."""
    leaves = [tensor.requires_grad_() for tensor in (x, *parameters)]
    weights = [weight * 0.25 for weight in leaves[1:4]]
    result = attention(functional, x * 2, weights, [leaves[4], None, leaves[5]])
    (result * result).sum().backward()
    return [result.detach()] + [leaf.grad for leaf in leaves]


def attention_operands():
    return [torch.randn(shape, dtype=torch.float64) / 2 for shape in ((2, 16, 24), *[(16, 24)] * 3, (16,), (16,))]


def test_projections_and_their_gradients_are_joined(device):
    tensors = attention_operands()
    ours = [to_frit(tensor.float()) for tensor in tensors]
    with logging() as messages:
        actual = attention_gradients(F, *ours)
        frit.eval(*actual)
    # Unless matmuls are a library's, each weight gradient keeps the scaling as its epilogue.
    assert matmuls(messages) in (3, 5)
    for found, expected in zip(actual, attention_gradients(torch.nn.functional, *tensors), strict=True):
        assert_close(found, expected, least_scale=1)


def test_cuda_compiles_joined_projections():
    compiles(lambda: attention_gradients(F, *(to_frit(tensor.float()) for tensor in attention_operands())))


def test_stored_weights_are_not_copied_to_be_joined(device):
    x, *weights = (frit.randn(shape) for shape in ((2, 16, 24), *[(16, 24)] * 3))
    frit.eval(x, *weights)
    with counting() as grown:
        frit.eval(attention(F, x, weights, [None] * 3))
    assert grown.kernels_launched == 4


def test_merging_heads_for_a_matmul_takes_no_kernel(device):
    heads, weight = torch.randn(2, 3, 5, 8, dtype=torch.float64), torch.randn(4, 24, dtype=torch.float64)
    ours = [to_frit(tensor.float()) for tensor in (heads, weight)]
    with counting() as grown:
        result = F.linear(ours[0].tanh().transpose(1, 2).reshape(2, 5, 24), ours[1])
        frit.eval(result)
    assert grown.kernels_launched == 2
    assert_close(result, heads.tanh().transpose(1, 2).reshape(2, 5, 24) @ weight.T)


def test_a_wider_sum_of_float16_products_keeps_its_range(device):
    x = frit.full((16, 8), 20.0)
    frit.eval(x)
    first, second = ((x + shift).half() @ (x.T * 15 + shift).half() for shift in (0, 1))
    total = first.float() + second.float()
    del first, second
    assert_close(total, np.full((16, 16), 8 * (20 * 300 + 21 * 301)), "float16")


class Training:
    """A layer of attention under autocast, with enough tokens that its activations outweigh its weights."""

    def __init__(self):
        frit.manual_seed(1)
        self.layers = frit.nn.ModuleList([frit.nn.Linear(16, 16) for _ in range(4)])
        self.optimizer = frit.optim.AdamW(self.layers.parameters(), lr=0.05, eps=1e-3)
        self.x = frit.randn(2, 128, 16)
        frit.eval(self.x, *self.layers.parameters())

    def loss(self, dtype=frit.bfloat16):
        with frit.autocast(dtype):
            x = frit.tanh(self.x)
            q, k, v = (layer(x).reshape(2, 128, 2, 8).transpose(1, 2) for layer in self.layers[:3])
            mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(x.shape)
            return F.mse_loss(self.layers[3](mixed), x)

    def step(self, **options):
        self.optimizer.zero_grad()
        self.loss(**options).backward()
        self.optimizer.step()


def test_a_steady_step_casts_no_weights_and_keeps_its_memory(device):
    gc.collect()
    training = Training()
    training.step()
    with logging() as messages:
        training.step()
    assert any("over [256, 48] for matmul" in message for message in messages)
    with counting() as steady:
        training.step()
    assert (steady.plans_built, steady.bytes_in_use) == (0, 0)
    with counting() as released:
        frit.release_cached_memory()
    with counting() as cold:
        training.step()
    carries = device.type != "cpu"
    assert cold.kernels_launched == steady.kernels_launched + carries
    assert cold.bytes_in_use == -released.bytes_in_use >= carries * 4 * 16 * 16 * 2
    with counting() as evaluated, frit.no_grad():
        training.loss().item()
    assert evaluated.bytes_in_use == released.bytes_in_use


def overwrite(training):
    with frit.no_grad():
        training.layers[1].weight.mul_(-2)
    frit.eval(training.layers[1].weight)


def swap(training):
    training.layers[0], training.layers[1] = training.layers[1], training.layers[0]


def assign_lazily(training):
    with frit.no_grad():
        training.layers[2].bias[3] = 5


@pytest.mark.parametrize(
    "change",
    sampled([overwrite, swap, assign_lazily, lambda training: training.step(dtype=frit.float16)], range(3), True),
    ids=["overwritten", "swapped", "assigned", "another dtype"],
)
def test_narrow_weights_are_never_stale(device, change):
    """Releasing the cache drops the copies, so that the second run casts the weights in each step."""
    results = []
    for between in (lambda: None, frit.release_cached_memory):
        training = Training()
        for number in range(5):
            between()
            training.step()
            if number == 2:
                between()
                change(training)
        results.append(frit.concat([parameter.flatten() for parameter in training.layers.parameters()]))
    if is_hardware_gpu(device):  # Its libraries' sums need not repeat bit for bit.
        assert_close(*results, "bfloat16")
    else:
        assert_equal(*results)
