"""What fuses, what is cached, and what is allocated."""

import gc
import random

import numpy as np
import pytest

import frit
from frit import nn
from frit.nn import functional as F
from support import assert_close, assert_equal, assert_fused_equals_unfused, cnn, counting, logging, sampled, train_step


def inputs(*shapes, **options):
    tensors = [frit.randn(shape, **options) for shape in shapes]
    frit.eval(*tensors)
    return tensors


@pytest.mark.parametrize("dtype", [frit.float32, frit.float16])
def test_chain_is_one_kernel_and_one_allocation(device, dtype):
    x, y, b = inputs((64, 96), (96, 65), (96,), dtype=dtype)
    with counting() as grown:
        frit.eval(F.gelu(x * y.T[1:] + b) * frit.sigmoid(x) - y.T[1:])
    assert (grown.kernels_launched, grown.allocations, grown.plans_run) == (1, 1, 1)


def test_chain_with_many_inputs_and_outputs(device, default_limits):
    tensors = inputs(*[(100,)] * 24)
    with counting() as grown:
        total = sum(tensors)
        outputs = [total * 2, frit.tanh(total), F.leaky_relu(-total)]
        frit.eval(*outputs)
    assert grown.kernels_launched <= (6 if default_limits and device.type != "cpu" else 1)
    assert_close(outputs[0], 2 * sum(x.numpy().astype(np.float64) for x in tensors))


FUSED = {
    "softmax": lambda x: F.softmax(x, -1),
    "softmax of a chain over the first axis": lambda x: F.softmax(x * 2 + 1, 0) * 3,
    "log_softmax": lambda x: F.log_softmax(x, 1),
    "layer norm": lambda x: (x - x.mean(1, True)) * frit.rsqrt(frit.var(x, 1, keepdims=True) + 1e-5) * x[0],
    "reduction with what feeds and follows it": lambda x: frit.sqrt((x * x).sum(1) + 1),
    "argmax": lambda x: x.argmax(1),
    "across a reshape": lambda x: frit.exp(x).reshape(12, 4, 40) * x[:4],
    "linear with activation and residual": lambda x: frit.relu(F.linear(x, x[:40], x[0])) + x,
    "convolution with bias and activation": lambda x: frit.relu(
        F.conv2d(x.reshape(4, 1, 12, 40), x[1, :36].reshape(4, 1, 3, 3), x[0, :4])
    ),
    "gather of a chain's indices": lambda x: x.gather(1, (x > 0).long()) * 2,
}


@pytest.mark.parametrize("name", FUSED)
def test_one_kernel(device, name):
    (x,) = inputs((48, 40))
    with counting() as grown:
        frit.eval(FUSED[name](x))
    by_library = device.type == "cuda" and name.startswith("linear")  # So small a convolution is not cuDNN's.
    assert grown.kernels_launched == 1 + by_library


def test_softmax_gradient_is_one_kernel(device):
    x, seed = inputs((48, 40), (48, 40))
    with counting() as grown:
        F.softmax(x.requires_grad_(), 1).backward(seed)
        frit.eval(x.grad)
    assert (grown.kernels_launched, grown.allocations) == (1, 1)


def test_views_copy_nothing_and_dead_values_never_run(device):
    (x,) = inputs((6, 8))
    with counting() as grown:
        frit.exp(x)
        frit.eval(x.reshape(8, 6), x.T, x[1:, ::2], x[0].expand(3, 8))
    assert (grown.kernels_launched, grown.allocations) == (0, 0)


def test_sole_owner_is_overwritten_and_a_held_value_is_not(device):
    (x,) = inputs((1000,))
    before = x.numpy().copy()
    with counting() as grown:
        x += 1
        x[5:7] = 0
        frit.eval(x)
    assert grown.allocations == 0
    held = x.clone()
    x *= 2
    assert_equal(x, 2 * held.numpy())
    assert_equal(held[7:], before[7:] + 1)


def test_offsets_and_scalars_reuse_the_plan(device):
    (x,) = inputs((10, 8))
    frit.eval(x[1] * 2.0)
    with counting() as grown:
        for i in range(10):
            assert_equal(x[i] * (i + 0.5), x.numpy()[i] * np.float32(i + 0.5))
    assert grown.plans_built == 0


def test_new_sizes_compile_no_new_gpu_kernel(device):
    def run(rows):
        frit.eval(F.softmax(F.gelu(frit.randn(rows, 64)), 1))

    run(40)
    with counting() as grown:
        run(77)
    assert grown.plans_built <= 1
    assert device.type == "cpu" or grown.kernels_compiled == 0


def test_warm_training_step_is_one_cached_plan(device):
    net = cnn(nn)
    optimizer = frit.optim.AdamW(net.parameters())
    images, labels = np.random.default_rng(0).random((16, 1, 28, 28), np.float32), np.arange(16) % 10

    def step():
        return train_step(nn, net, optimizer, frit.asarray(images), frit.asarray(labels)).item()

    gc.collect()  # Buffers that earlier tests left must not join the pool midway.
    frit.release_cached_memory()
    # The pool takes some steps to hand out the same small buffers in the same order, and bind groups follow them.
    for _ in range(30):
        step()
    for rate in (1e-3, 5e-4, 0.0):
        optimizer.param_groups[0]["lr"] = rate
        with counting() as grown:
            step()
        assert (grown.plans_run, grown.plans_built, grown.kernels_compiled) == (1, 0, 0)
        assert (grown.device_allocations, grown.cpu_fallbacks, grown.bytes_in_use) == (0, 0, 0)
        assert grown.graph_replays == (device.type != "cpu")


def test_optimizer_step_is_in_place(device):
    weight = nn.Parameter(frit.randn(256, 256))
    optimizer = frit.optim.AdamW([weight])
    (weight.grad,) = inputs((256, 256))
    optimizer.step()
    frit.reset_peak_bytes()
    optimizer.step()
    assert frit.stats().peak_bytes - frit.stats().bytes_in_use <= 1024


def test_memory_stays_flat_without_reads(device):
    block = np.ones(2**20, np.float32)
    total = frit.zeros(2**20)
    frit.reset_peak_bytes()
    start = frit.stats().bytes_in_use
    for _ in range(200):
        total += frit.asarray(block)
    assert frit.stats().peak_bytes - start < 300 << 20
    assert total.min().item() == total.max().item() == 200


def test_dump_shows_plan_and_source(device):
    with logging() as messages:
        frit.eval(frit.atan(frit.rand(3, 1237)))
    assert f"plan on {device}: 1 kernels" in messages[0] and "atan2" in messages[0]
    source = messages[-2 if device.type == "vulkan" else -1]  # Vulkan ends with its count of barriers.
    assert {"cpu": "", "cuda": "__global__", "vulkan": "#version", "webgpu": "@compute"}[device.type] in source


def random_step(choose, pool):
    """One more tensor, from a random operation on earlier ones."""
    x = choose.choice(pool[-4:] if choose.random() < 0.7 else pool)
    axis = choose.randrange(x.ndim)
    partners = [
        y
        for y in pool
        if y.ndim <= x.ndim and all(b in (1, a) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))
    ]
    y = choose.choice(partners)
    cut = (slice(None),) * axis + (slice(choose.randrange(x.shape[axis]), None, choose.choice([1, 2, -1])),)

    def assign():
        z = x.clone()
        z[cut] = frit.sin(x[cut]).flatten()[0]
        return z

    def image():
        z = x.reshape(1, *x.shape[:1], -1, x.shape[-1]) if x.ndim > 1 else x.reshape(1, 1, 1, -1)
        z = F.conv2d(z, frit.cos(frit.arange(18.0 * z.shape[1])).reshape(2, -1, 3, 3) / 9, padding=1)
        if choose.random() < 0.5:
            z = frit.concat([z, z * z, -z], 1)
            z = F.group_norm(z[:, 1:5, choose.randrange(z.shape[2]) :], 2, eps=0.1)
        return F.max_pool2d(frit.tanh(z), 2, 1, 1)

    return choose.choice(
        [
            lambda: x + y,
            lambda: x * y,
            lambda: x - y * 0.5,
            lambda: frit.tanh(x),
            lambda: F.gelu(x),
            lambda: frit.sigmoid(x) + 1,
            lambda: x.mean(axis, True),
            lambda: x.amax(axis, True),
            lambda: x - x.mean(axis, True),
            lambda: F.softmax(x, axis),
            lambda: x.mean().reshape(1),
            lambda: x.transpose(axis, -1),
            lambda: x.flatten(axis),
            lambda: x[cut],
            assign,
            image,
            lambda: x.reshape(-1, 2, 2) if x.numel() % 4 == 0 else x[None][0],
            lambda: frit.concat([x, x * y], axis),
            lambda: frit.roll(x, choose.randrange(-3, 4), axis) * y,
            lambda: frit.pad(x, choose.choice([1, (0, 2)]), choose.choice(["constant", "edge", "wrap"]))[cut] + 1,
            lambda: frit.take(x, frit.asarray([0, -1, 0]), axis),
            lambda: frit.tanh(x.mT @ x / 9) if x.ndim > 1 and x.shape[-1] < 99 else -x,
        ]
    )()


def random_graph(seed):
    choose = random.Random(seed)
    frit.manual_seed(seed)
    shape = [choose.choice([1, 3, 4, 8, 33]) for _ in range(3)]
    leaves = [frit.randn(shape[first:], requires_grad=True) for first in (0, 0, 1, 2)]
    pool = list(leaves)
    for _ in range(choose.randrange(5, 25)):
        made = random_step(choose, pool)
        pool += [made] * (made.numel() < 50_000)
        if choose.random() < 0.05:
            frit.eval(made)
    kept = [pool[-1], *choose.sample(pool, 2)]
    del pool, made
    sum((x * x).mean() for x in kept + leaves).backward()
    return kept + [leaf.grad for leaf in leaves]


def random_layers(seed):
    """Matmuls whose weights are computed, so that siblings can be joined, among norms and column sums."""
    choose = random.Random(seed)
    frit.manual_seed(seed)
    rows, leaves, weights = choose.choice([16, 24, 35]), [], []

    def leaf(*shape):
        leaves.append(frit.randn(shape, requires_grad=True))
        return leaves[-1]

    def project(x, width=None):
        shape = (width or choose.choice([8, 16, 24, 12]), x.shape[1])
        tied = [weight for weight in weights if weight.shape == shape]
        weights.append(choose.choice(tied) if tied and choose.random() < 0.2 else leaf(*shape) * 0.25)
        if choose.random() < 0.2:
            return x @ (leaf(*shape[::-1]) * 0.25)
        return F.linear(x, weights[-1], choose.choice([None, leaf(shape[0]) * 0.5, leaf(shape[0])]))

    def attend(x):
        q, k, v = (project(x, 16).reshape(1, rows, 2, 8).transpose(1, 2) for _ in range(3))
        if choose.random() < 0.5:
            q = frit.concat([-q[..., 4:], q[..., :4]], -1) + q
        return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(rows, 16)

    def siblings(x):
        pool.extend(project(x) for _ in range(choose.randrange(1, 4)))
        return frit.tanh(project(x))

    layers = [
        siblings,
        attend,
        lambda x: F.silu(project(x, 16)) * project(x, 16),
        lambda x: project(x, 8) + project(frit.tanh(choose.choice(pool)), 8) + project(x * 0.5, 8),
        lambda x: project(frit.sin(project(x, x.shape[1])) + x, 8) + project(x, 8),
        lambda x: F.layer_norm(x + leaf(x.shape[1]), x.shape[1:], leaf(x.shape[1]), leaf(x.shape[1]), 0.1),
        lambda x: leaf(x.shape[1]) * (x * frit.rsqrt((x * x).mean(1, True) + 0.1)),
        lambda x: project(project(x, 16).reshape(rows, 2, 8).transpose(0, 1).tanh().transpose(0, 1).flatten(1)),
        lambda x: x - x.mean(0) + x.mean(1, True),
        lambda x: frit.tanh(x[:, 4:]) if x.shape[1] > 8 else x.flatten().flip(0).reshape(x.shape),
    ]
    pool = [frit.tanh(leaf(rows, 16))]
    for _ in range(choose.randrange(2, 9)):
        pool.append(choose.choice(layers)(choose.choice(pool[-3:])))
        if choose.random() < 0.05:
            frit.eval(pool[-1])
    kept = [choose.choice(pool), choose.choice(pool).sum(0)]
    sum((x * x).mean() for x in pool[1::2] + pool[-1:]).backward()
    pool.clear()
    weights.clear()
    return kept + [x.grad for x in leaves if x.grad is not None]


@pytest.mark.parametrize(
    ("random_graph", "block"),
    sampled([(graph, block) for block in range(10) for graph in (random_graph, random_layers)], [0, 1, 2, 4], True),
)
def test_random_graphs_fused_against_unfused(device, random_graph, block, request):
    count = (30 if device.type == "cpu" else 3) * (20 if request.config.getoption("full") else 1)
    assert_fused_equals_unfused(random_graph, range(block * count, (block + 1) * count), device)
