"""Matrices for the sparse tests, and a comparison of gradients with those of dense PyTorch."""

import numpy as np
import scipy.sparse
import torch

import frit
from support import assert_close, has, is_sampled


def draw(shape, dtype="float32", seed=0):
    rng = np.random.default_rng(seed)
    numbers = rng.standard_normal(shape)
    return (numbers + 1j * rng.standard_normal(shape) if "complex" in dtype else numbers).astype(dtype)


def random_matrix(shape, per_row=4, dtype="float32", seed=0, hubs=False):
    """Some rows are empty. With `hubs`, two rows and a column are nearly full."""
    rng = np.random.default_rng(seed)
    stored = rng.random(shape) * shape[1] < per_row
    stored[1::7] = False
    if hubs:
        stored[[0, -2], 1:] = stored[2:, 3] = True
    return scipy.sparse.csr_array(draw(shape, dtype, seed + 100) * stored)


def poisson(side, dtype="float32"):
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, format="csr").astype(dtype)


def wide(array):
    return array.astype(np.result_type(array.dtype, np.float64))


def dtypes_of(device, config):
    """A software GPU gets only float32 where the kernels are the same."""
    if is_sampled(device, config):
        return ["float32"]
    return [dtype for dtype in ("float32", "float64", "complex64", "complex128") if has(device, dtype)]


def assert_matches_dense(function, reference, operands, second_order=False):
    """Compares values and gradients. SciPy's matrices become frit's for `function`, and dense for `reference`."""
    ours, leaves, theirs, their_leaves = [], [], [], []
    for operand in operands:
        matrix = frit.sparse.from_scipy(operand) if scipy.sparse.issparse(operand) else None
        numbers = operand if matrix is None else matrix.data.numpy()
        leaves.append(frit.asarray(numbers, requires_grad=True))
        their_leaves.append(torch.tensor(wide(numbers), requires_grad=True))
        ours.append(leaves[-1] if matrix is None else matrix.with_values(leaves[-1]))
        theirs.append(their_leaves[-1])
        if matrix is not None:
            places = tuple(torch.tensor(index.numpy()).long() for index in (matrix.row, matrix.col))
            theirs[-1] = torch.zeros(matrix.shape, dtype=theirs[-1].dtype).index_put(places, theirs[-1])
    result, expected = function(*ours), reference(*theirs)
    result = result.to_dense() if isinstance(result, frit.sparse.Matrix) else result
    assert_close(result, expected)
    seed = draw(result.shape, result.dtype.name, seed=7)
    found = frit.autograd.grad([result], leaves, [frit.asarray(seed)], create_graph=second_order)
    wanted = torch.autograd.grad([expected], their_leaves, [torch.tensor(wide(seed))], create_graph=second_order)
    if second_order:
        found = (*found, *frit.autograd.grad([sum((abs(each) ** 2).sum() for each in found)], leaves))
        wanted = (*wanted, *torch.autograd.grad([sum((abs(each) ** 2).sum() for each in wanted)], their_leaves))
    for gradient, their_gradient in zip(found, wanted, strict=True):
        assert_close(gradient, their_gradient)
