"""The CPU's kernel for convolutions and linear layers: shapes, epilogues, and the weights that it keeps packed."""

import ctypes
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.nn import functional as T

import frit
from frit import nn
from frit.nn import functional as F
from support import assert_close, assert_equal, to_frit

# Each takes the layer's result without a bias, a vector along its channels, and a tensor like it.
EPILOGUES = [
    lambda y, b, r: y,
    lambda y, b, r: (y + b).relu(),
    lambda y, b, r: (r + (b + y)).relu(),
    lambda y, b, r: (y + b + r).tanh() * r,
    lambda y, b, r: (y + r).relu() + b,
    lambda y, b, r: (y + b).relu() * y,
    lambda y, b, r: y + y + r,
    lambda y, b, r: (y + r[:, :1]).clamp(min=0.5),
    lambda y, b, r: y + r[:1],
    lambda y, b, r: (y + b + r).relu().sum(1),
    lambda y, b, r: (y + b).relu().mean(0),
]


def check_thrice(ours, theirs, operands, epilogue):
    """The first run packs the weights as it goes, the second keeps them, and the third finds them."""
    x, w, b = operands
    plain = theirs(x.double(), w.double())
    residual = torch.randn(plain.shape)
    tensors = [to_frit(t) for t in (x, w, b)]
    results = []
    for _ in range(3):
        # A residual of the result's layout, which dies here and so is overwritten.
        r = ours(*tensors[:2]) * 0 + to_frit(residual)
        results.append(epilogue(ours(*tensors[:2]), tensors[2], r))
        del r
        frit.eval(results[-1])
    assert_close(results[0], epilogue(plain, b.double(), residual.double()), least_scale=float(plain.abs().max()))
    assert_equal(results[1], results[0])
    assert_equal(results[2], results[0])


@pytest.mark.parametrize("seed", range(66))
def test_convolutions_of_any_window(seed):
    choose = random.Random(seed).choice
    frit.set_num_threads(choose([1, 2, 3, 7]))
    size, stride, dilation = ((choose(values), choose(values)) for values in ([1, 2, 3, 5], [1, 1, 2, 3], [1, 1, 2, 4]))
    padding = (choose([0, 1, 2, 6]), choose([0, 1, 2, 6]))
    lengths = [
        max((k - 1) * d + 1 - 2 * p, 1) + choose([0, 1, 6, 23]) for k, d, p in zip(size, dilation, padding, strict=True)
    ]
    channels, filters = choose([1, 3, 20, 130]), choose([16, 29, 64, 100, 192])
    operands = torch.randn(choose([1, 2, 9]), channels, *lengths), torch.randn(filters, channels, *size)
    check_thrice(
        lambda x, w: F.conv2d(x, w, None, stride, padding, dilation),
        lambda x, w: T.conv2d(x, w, None, stride, padding, dilation),
        (*operands, torch.randn(filters, 1, 1)),
        EPILOGUES[seed % len(EPILOGUES)],
    )


@pytest.mark.parametrize("seed", range(44))
def test_products_of_any_size_and_layout(seed):
    choose = random.Random(seed).choice
    frit.set_num_threads(choose([1, 2, 3, 7]))
    m, k, n = choose([2, 7, 64, 1001]), choose([1, 5, 384, 385, 1900]), choose([13, 64, 250, 1000])
    shape, view = choose([((k, n), lambda w: w), ((n, k), lambda w: w.T), ((k + 1, n + 3), lambda w: w[1:, 3:])])

    def product(x, w):
        return x[:, 2:] @ view(w)

    check_thrice(product, product, (torch.randn(m, k + 2), torch.randn(shape), torch.randn(n)), EPILOGUES[seed % 11])


@pytest.mark.parametrize("seed", range(66))
def test_layers_on_one_row_or_with_16_bit_weights(seed):
    choose = random.Random(seed).choice
    frit.set_num_threads(choose([1, 2, 3, 7]))
    dtype = [torch.float32, torch.bfloat16, torch.float32, torch.float16, torch.float32, torch.float32][seed // 11]
    m = 1 if dtype == torch.float32 else choose([1, 2, 5, 13])
    k, n = choose([15, 16, 131, 256, 1900]), choose([1, 3, 8, 250, 1001])

    def product(x, w):
        return x[:, 2:] @ w[1:, 3:].T

    operands = (torch.randn(m, k + 2), torch.randn(n + 1, k + 3).to(dtype), torch.randn(n))
    check_thrice(product, product, operands, EPILOGUES[seed % 11])


@pytest.mark.parametrize(("threads", "depth"), [(1, 19), (3, 4100)])
def test_one_row_meets_every_column_once(threads, depth):
    """The columns are dealt out to streams. Small integers make every sum exact."""
    frit.set_num_threads(threads)
    for width in range(1, 71):
        x, w, addend = (torch.randint(-8, 9, shape).float() for shape in [(1, depth), (width, depth), (1, width)])
        assert_equal(F.linear(to_frit(x), to_frit(w)) + to_frit(addend), T.linear(x, w) + addend)


def test_a_long_sum_keeps_its_digits_and_relu_keeps_nan():
    x = torch.full((3, 8000), 0.1)
    x[1, 5] = torch.nan
    expected = x.double() @ torch.ones(8000, 64).double()
    assert_close((to_frit(x) @ frit.ones((8000, 64))).relu(), expected)
    for row in range(2):
        assert_close(F.linear(to_frit(x[row]), to_frit(torch.ones(64, 8000))).relu(), expected[row])


def warmed(function):
    for _ in range(3):
        frit.eval(function())


def step(layer):
    layer(frit.ones((2, 64))).sum().backward()
    frit.optim.SGD(layer.parameters(), lr=0.5).step()


WRITES = {
    "step": frit.enable_grad()(step),
    "in place": lambda layer: layer.weight.mul_(2),
    "one row": lambda layer: layer.weight.__setitem__(3, 7.0),
    "load": lambda layer: layer.load_state_dict(nn.Linear(64, 64).state_dict()),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_reaches_weights_that_were_packed(write, mode):
    layer, x = nn.Linear(64, 64), frit.randn(5, 64)
    with frit.no_grad():
        for _ in range(3):
            warmed(lambda: layer(x))
            before = layer(x)  # It may share a plan with the write.
            expected = x.numpy().astype(float) @ np.array(layer.weight.numpy()).T + layer.bias.numpy()
            again = layer(x)
            WRITES[write](layer)
            after = layer(x)
            assert_close(after, x.numpy().astype(float) @ np.array(layer.weight.numpy()).T + layer.bias.numpy())
            assert_close(before, expected)
            assert_close(again, expected)


def test_new_weights_in_an_old_block_and_slices_of_one_weight():
    x = frit.ones((5, 64))
    for value in range(1, 4):
        stack = frit.arange(12.0).reshape(12, 1, 1) + frit.full((12, 64, 64), float(value))
        frit.eval(stack)
        for layer in [0, 0, 0, 1, 1, 1, *range(12), *range(12)]:
            assert_equal(x @ stack[layer], np.full((5, 64), 64.0 * (value + layer)))
        del stack


def test_memory_that_others_can_write_is_never_kept_packed():
    x, w = frit.ones((5, 64)), frit.ones((64, 64)) + 0
    warmed(lambda: x @ w)
    shared = np.from_dlpack(w, copy=False)
    warmed(lambda: x @ w)
    ctypes.memset(shared.ctypes.data, 0, shared.nbytes)
    assert_equal(x @ w, np.zeros((5, 64)))


def test_packed_weights_count_as_cached_and_go_with_their_tensor():
    def kept():
        return frit.stats().cached_bytes

    x, w = frit.ones((5, 1024)), frit.randn(1024, 1024)
    frit.eval(x, w)
    frit.release_cached_memory()
    frit.eval(x @ w)
    once = kept()
    warmed(lambda: x @ w)
    assert kept() == once + 4 * w.size
    try:
        frit.set_memory_limit("cpu", 1 << 34)
        warmed(lambda: x @ w)
        assert kept() == once
    finally:
        frit.set_memory_limit("cpu", 0)
    warmed(lambda: x @ w)
    w = None  # Its block is cached now, in place of the packed form.
    assert kept() == once + 4 * 1024 * 1024


def test_threads_share_packed_weights():
    x, w = torch.randn(30, 300), torch.randn(300, 200)
    ours = to_frit(x), to_frit(w)

    def work(i):
        if i % 7 == 0:
            frit.release_cached_memory()
        return (ours[0] @ ours[1]).numpy()

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(100)))
    assert_close(frit.asarray(np.stack(results)), (x.double() @ w.double()).expand(100, -1, -1))
