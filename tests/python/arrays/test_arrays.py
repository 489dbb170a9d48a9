"""Array functions at sizes that take other paths, and on bad input."""

import math
import operator
import re

import numpy as np
import pytest
import torch

import frit
from frit._spellings import INSTEAD
from support import assert_close, assert_equal, counting, to_frit


@pytest.mark.parametrize("shape", [(1, 300_001), (3, 180_001), (3, 40_000), (700, 129), (5000, 2)])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_long_and_many_rows_sort_stably(device, shape, dtype):
    a = np.random.default_rng(0).integers(-3000, 3000, shape).astype(dtype) * (1 if dtype == "float32" else 2**40)
    order = np.argsort(-a, axis=1, stable=True)
    assert_equal(frit.argsort(frit.asarray(a), descending=True), order)
    for k in {1, min(shape[1], 100)}:
        assert_equal(frit.topk(frit.asarray(a), k).indices, order[:, :k])


def test_sorted_values_keep_their_bits(device):
    a = np.random.default_rng(0).integers(-(2**31), 2**31, 3328 * 160, np.int32)
    a[::5] = np.array([0, -(2**31), 2**31 - 1, 0x7F800000], np.int32)[np.arange(len(a[::5])) % 4]
    for x in [a, a.view(np.float32)]:
        order, (values, indices) = np.argsort(x, stable=True), frit.sort_with_indices(frit.asarray(x))
        assert_equal(indices, order)
        assert_equal(frit.bitcast(values, frit.int32), a[order])


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("pattern", [lambda i: i * 0, lambda i: -i, lambda i: i % 1024, lambda i: i * 7919 % 100_003])
def test_threads_share_one_row(threads, pattern):
    frit.set_num_threads(threads)
    a = pattern(np.arange(400_000, dtype=np.int32))
    assert_equal(frit.argsort(frit.asarray(a)), np.argsort(a, stable=True))
    assert_equal(frit.cumsum(frit.asarray(a)), np.cumsum(a))


@pytest.mark.parametrize(
    ("shape", "axis"), [((4_300_003,), 0), ((3, 70_000), 1), ((70_000, 3), 0), ((2, 3000, 130), 1)]
)
def test_long_running_sums(device, shape, axis):
    a = np.random.default_rng(0).integers(-9, 10, shape, np.int32)
    assert_equal(frit.cumsum(frit.asarray(a), axis, frit.int32), np.cumsum(a, axis))
    assert_close(frit.cumsum(frit.asarray(a).float().abs() / 7, axis), np.cumsum(np.abs(a) / 7, axis))


def test_nonzero_of_zeros_is_empty(device, mode):
    assert [(x.shape, x.dtype) for x in frit.nonzero(frit.zeros(3))] == [((0,), frit.int64)]
    assert frit.arange(3)[frit.zeros(3, dtype=frit.bool)].tolist() == []


def test_the_last_write_to_a_position_wins_and_gets_its_gradient(device):
    x, y = frit.zeros(3), frit.arange(3000.0).requires_grad_()
    x[frit.arange(3000) % 2] = y
    x.sum().backward()
    assert (x.tolist(), frit.nonzero(y.grad)[0].tolist()) == ([2998, 2999, 0], [2998, 2999])


def test_indexed_writes_read_as_in_numpy(device):
    x = frit.zeros(2, 3)
    x[0] = [1, 2, 3]
    x[:, [0, 2]] += 1
    x[x > 3] = -1
    assert frit.put(x, [4], 9) is x
    assert x.tolist() == [[2, 2, -1], [1, 9, 1]]
    assert x[np.array([1]), np.int64(1)].tolist() == [9]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x[[2]],
        lambda x: x[[0], [3]],
        lambda x: x[[1], [-4]],
        lambda x: frit.put(x, [6], 1),
        lambda x: x.scatter(1, frit.asarray([[3]]), 1),
        lambda x: x.scatter_reduce(0, frit.asarray([[-3]]), 1, "amax"),
        lambda x: frit.one_hot(frit.asarray([-1]), 3),
        lambda x: frit.take(x, frit.asarray([2**64 - 1], dtype=frit.uint64)),
        lambda x: x[frit.asarray([2**64 - 1], dtype=frit.uint64), [0]],
    ],
)
def test_a_position_out_of_range_raises(device, call):
    with pytest.raises(frit.IndexError):
        call(frit.ones(2, 3)).tolist()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x[[0.5]], IndexError, "needs integers"),
        (lambda x: x[x], IndexError, "not float32"),
        (lambda x: x[[True]], IndexError, "does not fit shape"),
        (lambda x: frit.sort(x, axis=2), IndexError, "axis 2"),
        (lambda x: frit.split(x, 2, 1), frit.ShapeError, "no 2 equal parts"),
        (lambda x: frit.topk(x, 4), frit.ValueError, "does not have 4"),
        (lambda x: frit.pad(x, 1, "mirror"), frit.ValueError, "'mirror' is not one of"),
        (lambda x: frit.pad(x, [(1, 1)] * 3), frit.ShapeError, "pair for each axis"),
        (lambda x: frit.repeat(x, [1, -1], 0), frit.ValueError, "negative"),
        (lambda x: frit.quantile(x, 1.5), frit.ValueError, "not between 0 and 1"),
        (lambda x: frit.histogram(x * math.inf), frit.ValueError, "not finite"),
        (lambda x: frit.bincount(frit.asarray([-1])), frit.ValueError, "from 0"),
        (lambda x: frit.cdist(x, x, "cosine", p=1), frit.ValueError, "has no p"),
        (lambda x: frit.squareform(frit.ones(4)), frit.ShapeError, "distances"),
        (lambda x: frit.einsum("ij,jk", x, x), frit.ShapeError, "einsum"),
        (lambda x: frit.einsum("ij->k", x), frit.Error, "einsum"),
        (lambda x: frit.einsum("i$", x), frit.Error, "einsum"),
        (lambda x: frit.int_matmul(x, x.T), frit.DTypeError, "int8"),
        (lambda x: x.long() + x.to(frit.uint64), frit.DTypeError, "no integer dtype holds"),
        (lambda x: x.repeat(2), frit.ValueError, "frit.tile"),
        (lambda x: x.split(2), frit.ValueError, "frit.split"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call(frit.ones(2, 3))


def test_einsum_contracts_in_an_order_that_keeps_values_small():
    a, b, c = frit.randn(3000, 2), frit.randn(2, 3000), frit.randn(3000, 2)
    frit.eval(a, b, c)
    before = frit.stats().bytes_in_use
    frit.reset_peak_bytes()
    assert_close(frit.einsum("ij,jk,kl->il", a, b, c), a.numpy().astype(float) @ (b.numpy().astype(float) @ c.numpy()))
    assert frit.stats().peak_bytes - before < 3000 * 3000


def test_distances_store_no_differences(device):
    a = frit.randn(200, 300, requires_grad=True)
    frit.eval(a)
    before = frit.stats().bytes_in_use
    frit.reset_peak_bytes()
    frit.cdist(a, a * 2).sum().backward()
    frit.eval(a.grad, frit.semiring_matmul(a.detach(), a.detach().T, "min-plus"))
    frit.synchronize()
    assert frit.stats().peak_bytes - before < 200 * 200 * 300


def test_complex_arithmetic_fuses(device):
    z = frit.complex(frit.randn(100), frit.randn(100))
    frit.eval(z)
    with counting() as grown:
        frit.eval(frit.abs(frit.exp(z * z + 1j) / z))
    assert grown.kernels_launched == 1


@pytest.mark.parametrize("how", ["sum", "amax", "amin"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_many_updates_of_few_elements(device, how, dtype):
    """The CPU shares such updates among copies of the target."""
    target, index = torch.tensor([-0.0, 5, -7] * 11).to(dtype), torch.randint(1, 33, (150_001,))
    updates = torch.randint(-9999, 9999, index.shape).to(dtype)
    result = frit.scatter_reduce(to_frit(target), 0, to_frit(index), to_frit(updates), how)
    assert_equal(result, target.scatter_reduce(0, index, updates, how))
    assert frit.signbit(result[0]).item() == dtype.is_floating_point


def test_permute_dims_and_allclose(device):
    a = np.arange(24, dtype="float32").reshape(2, 3, 4)
    assert_equal(frit.permute_dims(frit.asarray(a), (2, 0, 1)), np.permute_dims(a, (2, 0, 1)))
    for b in (a * (1 + 1e-6), a + 1e-3, a * np.nan):
        assert frit.allclose(frit.asarray(a), frit.asarray(b)) is np.allclose(a, b)


def test_methods_that_take_after_another_tensor(device):
    def results(x, like):
        made = [like.new_zeros(2, 3), like.new_ones((2,)), like.new_full((1, 2), 7), x.type_as(like)]
        return [*made, x.view_as(like), x[:2].expand_as(like), x.clone().clamp_(1, 3)]

    x, like = torch.arange(6.0), torch.ones(3, 2, dtype=torch.int16)
    for ours, theirs in zip(results(to_frit(x), to_frit(like)), results(x, like), strict=True):
        assert ours.device == device
        assert_equal(ours, theirs)


def test_cuda_moves_a_tensor_or_says_why_not():
    if any(info.available and info.device.type == "cuda" for info in frit.devices()):
        assert frit.ones(2).cuda().device == frit.Device("cuda")
    else:
        with pytest.raises(frit.DeviceError, match=r"cuda.* is not available"):
            frit.ones(2).cuda()


def test_another_librarys_name_is_answered_with_one_that_exists():
    with pytest.raises(AttributeError, match=r"no attribute 'cat'; use frit\.concat$"):
        frit.cat([])
    for names, instead in INSTEAD.items():
        assert not any(hasattr(frit, name) for name in names.split())
        assert all(operator.attrgetter(path)(frit) is not None for path in re.findall(r"frit\.([\w.]+)", instead))
