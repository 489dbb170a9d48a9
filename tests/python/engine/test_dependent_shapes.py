"""Shapes that depend on data: what finding them computes, and how often it waits."""

import numpy as np
import pytest
import torch

import frit
from support import assert_close, assert_equal, counting, to_frit

LARGE = (1 << 17) + 3  # Too many for the host to search.


def computed(array):
    """A tensor that the device has made, so that the host has not seen it."""
    tensor = frit.asarray(array) * 1
    frit.eval(tensor)
    return tensor


def mixture(library, x, router, experts):
    weights, choices = (x @ router).softmax(-1).topk(2)
    total = library.zeros_like(x)
    for number, expert in enumerate(experts):
        mask = choices == number
        if mask.any():
            rows, places = frit.nonzero(mask) if library is frit else torch.where(mask)
            total.scatter_add_(0, rows[:, None].expand(-1, 8), (x[rows] @ expert).tanh() * weights[rows, places, None])
    return total


def test_a_loop_over_experts_follows_pytorch(device):
    theirs = [torch.randn(shape, requires_grad=True) for shape in ((24, 8), (8, 4), (4, 8, 8))]
    ours = [to_frit(x, requires_grad=True) for x in theirs]
    actual, expected = mixture(frit, *ours), mixture(torch, *theirs)
    actual.square().sum().backward()
    expected.square().sum().backward()
    assert_close(actual, expected)
    for x, reference in zip(ours, theirs, strict=True):
        assert_close(x.grad, reference.grad, least_scale=1)


def test_masks_of_one_small_tensor_wait_once(device):
    labels = np.random.default_rng(0).integers(0, 5, (7, 3, 2))
    on_device = computed(labels)
    with counting() as counts:
        found = [frit.nonzero(on_device[1:].transpose(0, 2) == label) for label in range(6)]
    assert counts.waits == (device.type != "cpu")
    for label, coordinates in enumerate(found):
        assert_equal(frit.stack(coordinates), np.nonzero(labels[1:].swapaxes(0, 2) == label))


def test_a_mask_of_what_the_host_has_sent_needs_no_wait(device):
    labels, x = frit.asarray([3, -100, 1, -100]), frit.arange(4.0)
    with counting() as counts:
        kept = x[labels != -100]
    assert (counts.waits, kept.tolist()) == (0, [0, 2])


def test_a_mask_follows_writes(device):
    labels = computed(np.array([1, 0, 1, 0]))
    assert frit.nonzero(labels == 1)[0].tolist() == [0, 2]
    labels[1] = 1
    assert frit.nonzero(labels == 1)[0].tolist() == [0, 1, 2]
    frit.eval(labels)  # In the same memory as before.
    labels[0] = 0
    frit.eval(labels)
    assert frit.nonzero(labels == 1)[0].tolist() == [1, 2]


@pytest.mark.parametrize("size", [50, LARGE])
def test_a_count_leaves_other_work_pending(size, device):
    numbers = np.random.default_rng(0).standard_normal(size, np.float32)
    x, other = computed(numbers), computed(np.ones(1 << 20, np.float32))
    before = frit.stats().bytes_in_use
    unrelated, doubled = other + 1, x * 2
    positions = frit.nonzero(doubled > 1)[0]
    assert frit.stats().bytes_in_use - before < 4 << 20
    assert_equal(positions, np.flatnonzero(numbers * 2 > 1))
    assert_equal(doubled, numbers * 2)
    assert unrelated[-1].item() == 2


def test_a_count_runs_no_operation_twice(device):
    def kernels(reads_first):
        x = computed(np.random.default_rng(0).standard_normal(40, np.float32))
        with counting() as counts:
            ordered, order = frit.sort(x, dim=0)
            mask = ordered > 0
            if not reads_first:
                frit.eval(mask)
            frit.eval(frit.nonzero(mask)[0], order)
        return counts.kernels_launched

    assert kernels(reads_first=True) == kernels(reads_first=False)


def test_a_count_keeps_no_earlier_values_of_a_variable(device):
    x = computed(np.zeros(1 << 16, np.float32))
    frit.reset_peak_bytes()
    before = frit.stats().bytes_in_use
    for _ in range(8):
        x += 1
    assert frit.nonzero(x[:5] == 8)[0].tolist() == [0, 1, 2, 3, 4]
    assert frit.stats().peak_bytes - before < 4 << 16


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_a_mask_that_depends_on_a_bad_index_raises(dtype, device):
    table, index = computed(np.arange(4, dtype=dtype)), computed(np.array([1, 9]))
    with pytest.raises(IndexError, match="9"):
        frit.nonzero(table[index] > 0)
    found = table[index]
    frit.eval(found)
    for _ in range(2):
        with pytest.raises(IndexError, match="9"):
            frit.nonzero(found > 0)


def test_lookups_of_rows_add_to_one_gradient(device):
    x, rows = frit.zeros(1024, 64, requires_grad=True), frit.asarray([5, 5, 7])
    total = sum((x[rows + i] * i).sum() for i in range(8))
    frit.eval(total)
    frit.reset_peak_bytes()
    before = frit.stats().bytes_in_use
    total.backward()
    assert x.grad[5:9, 0].tolist() == [0, 2, 4, 7]
    assert frit.stats().peak_bytes - before < 2 * 4 * 1024 * 64
