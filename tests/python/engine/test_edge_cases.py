"""Faults that users have reported against other tensor libraries."""

import json
import math
import struct

import numpy as np
import pytest
import torch

import frit
from frit.nn import functional as F
from support import assert_close, assert_equal, is_software, to_frit

INF, NAN = math.inf, math.nan


def stored(tensor):
    frit.eval(tensor)
    return tensor


def gradient(function, data):
    x = frit.asarray(data, dtype=frit.float32, requires_grad=True)
    function(x).sum().backward()
    return x.grad


@pytest.mark.parametrize("count", [2**24 + 1, 2**25 + 1])
def test_more_elements_than_one_dispatch_dimension_or_binding(device, count):
    assert (np.asarray(stored(frit.ones(count)) + 1) == 2).all()


def test_more_workgroups_than_one_dimension_holds(device):
    x = stored(frit.ones(2**24 + 3, 1, dtype=frit.uint8))
    assert (np.asarray(x[1:].expand(-1, 3) + 1) == 2).all()


def test_every_kind_of_kernel_reads_across_bindings(device):
    rows = 2**15 + 8
    x = stored(frit.arange(rows, dtype=frit.float32)[:, None] + frit.zeros(1024))
    assert_equal(frit.take(x, frit.asarray([rows - 1, 1]), 0)[:, 5], [rows - 1, 1])
    assert_equal(x.amax(1), np.arange(rows))
    assert_equal((x[-40:] @ frit.ones(1024, 40))[:, 0], 1024 * np.arange(rows - 40, rows))
    assert_equal(F.max_pool2d(x[None, -4:], 2)[0, :, 0], [rows - 3, rows - 1])


def test_formula_with_more_large_operands_than_bindings(device):
    a, b = (stored(frit.full(2**25 + 4, value, dtype=frit.float32)).requires_grad_() for value in (2, 3))
    stored(a**b).backward(stored(frit.ones_like(a)))
    assert_close(b.grad[-3:], [8 * math.log(2)] * 3)


def test_more_inputs_than_bindings(device, mode):
    pieces = [frit.asarray([i]) for i in range(32)]
    assert_equal(frit.concat(pieces), np.arange(32))
    assert_equal(sum(pieces), [496])


def test_one_buffer_bound_twice(device, mode):
    x = frit.asarray([1.0, 2.0])
    assert_equal(frit.concat([x, x]), [1, 2, 1, 2])


def test_constants_that_source_cannot_spell(device, mode):
    x = frit.asarray([1.0, 2.0])
    x[1] = -INF
    assert_equal(x, [1, -INF])
    assert_equal(frit.where(x > 0, NAN, INF), [NAN, INF])


def test_empty_tensors(device, mode):
    x = frit.zeros(0, 3)
    assert_equal(x + 1, np.zeros((0, 3)))
    assert_equal(x.sum(0), [0, 0, 0])
    assert_equal(x.T @ x, np.zeros((3, 3)))


def test_overflow_inside_a_function(device, mode):
    assert_equal(frit.tanh(frit.asarray([44.0, 100.0, -100.0])), [1, 1, -1])
    result = F.gelu(frit.asarray([20.0, -20.0]), approximate="tanh")
    assert_equal(result, [20, 0])
    assert np.signbit(result.numpy()[1])
    assert_equal(gradient(frit.sigmoid, [-100]), [0])
    assert_equal(gradient(lambda x: F.gelu(x, approximate="tanh"), [20, -20]), [1, 0])
    assert_equal(F.log_softmax(frit.asarray([1000.0, 0.0]), 0), [0, -1000])


def test_negative_bases(device, mode):
    assert_equal(frit.asarray([-2.0, -2.0, -4.0]) ** frit.asarray([2, 3, 1.5]), [4, -8, NAN])


def test_offsets_beyond_32_bits(device):
    has_room = device.type != "webgpu" and not is_software(device)  # lavapipe's buffers end below 4 GiB.
    x = frit.zeros(2**21 + 1, 1024, dtype=frit.uint8, device=device if has_room else "cpu")
    x[-1] = 7
    assert_equal(frit.take(x, frit.asarray([2**21], device=x.device), 0), np.full((1, 1024), 7))
    if x.device.type != "cpu":
        twice = frit.concat([x, x + 1, x[:1]])[::-1]
        assert (twice.sum(1)[:3].tolist(), twice.sum().item()) == ([0, 8192, 1024], 2**31 + 15 * 1024)
    del x
    frit.release_cached_memory()


def test_product_of_many_tiles(device):
    a, b = (frit.randint(-9, 9, shape).float() for shape in [(4100, 48), (48, 3972)])
    assert_equal(a @ b + 1, a.numpy() @ b.numpy() + 1)


@pytest.mark.parametrize(("m", "k", "n"), [(36, 16, 68), (132, 48, 260), (68, 4112, 36), (1540, 32, 1412)])
def test_products_that_load_without_tests(device, m, k, n):
    """The sum is whole steps of 16, and the last tiles hang over the edges."""
    a, b = (frit.randint(-9, 9, shape).float() for shape in [(m, k), (k, n)])
    for left in (a, stored(a.T.contiguous()).T):
        for right in (b, stored(b.T.contiguous()).T):
            assert_equal(left @ right, a.numpy() @ b.numpy())


def test_softmax_of_a_fully_masked_row_stays_nan(device, mode):
    assert_equal(F.softmax(frit.asarray([[-INF, -INF], [-INF, 0]]), 1), [[NAN, NAN], [0, 1]])


def test_narrow_accumulators(device, mode):
    assert_equal(stored(frit.ones(4096, 2, dtype=frit.float16)).sum(0), [4096, 4096])
    assert stored(frit.ones(70000, dtype=frit.float16)).mean().item() == 1
    x = frit.asarray([300, -300], dtype=frit.float16)
    assert_equal((x - x.mean()) / frit.std(x), [1, -1])


def test_long_sums_stay_accurate(device):
    assert_close(stored(frit.full(2**24 + 2**22, 0.1)).sum(), (2**24 + 2**22) * float(np.float32(0.1)))


@pytest.mark.parametrize("length", [1040, 8192, 8208, 32_771, 300_001])
def test_long_rows_on_the_cpu_count_each_element_once(length):
    """Rows that are read in place take wider tiles, which these lengths end within or at."""
    whole = np.random.default_rng(0).integers(-9, 10, (3, length + 16))
    for dtype in ("float32", "float64", "int32"):
        x = frit.asarray(whole.astype(dtype))
        for part in (slice(length), slice(3, 3 + length)):
            assert_equal(x[:, part].sum(1), whole[:, part].sum(1))
            assert_equal(x[:, part].sum(), whole[:, part].sum())
    rising = stored(frit.arange(length, dtype=frit.float32))
    assert (rising.min().item(), rising.max().item()) == (0, length - 1)


def test_nan_and_ties(device, mode):
    assert frit.argmax(frit.asarray([2, NAN, 9])).item() == 1
    assert frit.argmax(frit.asarray([2, 7, 7])).item() == 1
    assert_equal(F.max_pool2d(frit.asarray([[[1, NAN, 3]]]), (1, 3)), [[[NAN]]])


@pytest.mark.parametrize("dtype", [frit.int32, frit.int64, frit.float32])
def test_signs_in_division(device, mode, dtype):
    a, b = frit.asarray([-9, 9, -9, -8], dtype=dtype), frit.asarray([4, -4, -4, 4], dtype=dtype)
    assert_equal(a // b, [-3, -3, 2, -2])
    assert_equal(a % b, [3, -3, -1, 0])


def test_integer_division_by_zero_and_overflow(device):
    a, b = frit.asarray([5, -(2**63)]), frit.asarray([0, -1])
    assert_equal(a // b, [0, -(2**63)])
    assert_equal(a % b, [0, 0])


def test_overlapping_windows(device, mode):
    assert_equal(gradient(lambda x: F.max_pool2d(x, (1, 2), 1), [[[1, 5, 2]]]), [[[0, 2, 0]]])


def test_convolution_options_in_gradients(device, mode):
    grad = gradient(lambda w: F.conv2d(frit.ones(1, 2, 4, 4), w, stride=2, padding=1, groups=2), np.ones((2, 1, 3, 3)))
    assert_equal(grad, [[[[1, 2, 2], [2, 4, 4], [2, 4, 4]]]] * 2)


def test_gradients_of_broadcasts(device, mode):
    a, b = frit.ones(2, 1, requires_grad=True), frit.ones(1, 3, requires_grad=True)
    (a + b).sum().backward()
    assert_equal(a.grad, [[3], [3]])
    assert_equal(b.grad, [[2, 2, 2]])


@pytest.mark.parametrize("deterministic", [False, True])
def test_repeated_indices(device, mode, deterministic):
    frit.set_deterministic(deterministic)
    assert_equal(gradient(lambda x: x.gather(0, frit.asarray([0, 0, 1])), [5, 6]), [2, 1])
    assert_equal(gradient(lambda x: x.gather(0, frit.arange(70000) % 2 - 1), [5, 6]), [35000, 35000])


def test_update_that_reads_its_own_target(device, mode):
    x = frit.asarray([[1.0, 2.0], [3.0, 4.0]])
    x += x.T
    assert_equal(x, [[2, 5], [5, 8]])
    y = stored(frit.arange(3000))
    y[1:] = y[:-1]
    assert_equal(y, [0, *range(2999)])


def test_deep_graph(device):
    x = frit.ones(1, requires_grad=True)
    y = x
    for _ in range(300_000):
        y = y + 1
    y.backward()
    assert (y.item(), x.grad.item()) == (300_001, 1)


def test_header_that_disagrees_with_the_data(tmp_path):
    header = json.dumps({"weights": {"dtype": "F32", "shape": [4], "data_offsets": [0, 4]}}).encode()
    (tmp_path / "bad").write_bytes(struct.pack("<Q", len(header)) + header + bytes(4))
    with pytest.raises(frit.FileError, match="'weights'"):
        frit.load(tmp_path / "bad")


def test_long_products_are_split(device):
    a, b = torch.randn(40, 30000), torch.randn(30000, 36)
    assert_close(frit.relu(frit.asarray(a.numpy()) @ frit.asarray(b.numpy()) + 1), (a.double() @ b.double() + 1).relu())


@pytest.mark.parametrize("shape", [(2, 516, 260), (1, 520, 511), (3, 301, 299)])
def test_large_kernels_without_lanes_or_with_transposed_stores(device, shape):
    x = torch.randint(-8, 9, shape).float()
    ours = to_frit(x)
    doubled = (ours * 2).to(frit.float16)
    joined = frit.concat([ours[..., 1:], ours[..., :2]], axis=-1) + 1
    results = doubled, doubled.to(frit.int8).mT.contiguous(), joined
    frit.eval(*results)
    for actual, expected in zip(results, [2 * x, 2 * x.mT, torch.cat([x[..., 1:], x[..., :2]], -1) + 1], strict=True):
        assert_equal(actual.float(), expected)
