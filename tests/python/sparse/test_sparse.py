"""Making sparse matrices, converting them, and their element-wise operations and reductions."""

import copy
import operator
import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
import torch

import frit
from frit import sparse
from sparse_support import assert_matches_dense, draw, dtypes_of, random_matrix, wide
from support import assert_close, assert_equal

FORMATS = ["csr", "csc", "coo"]


def assert_same(matrix, expected):
    found = matrix.to_scipy()
    assert (found.format, found.shape, found.nnz) == (expected.format, expected.shape, expected.nnz)
    assert found.tocsr().has_canonical_format
    assert_close(matrix.to_dense(), expected.toarray())


@pytest.mark.parametrize("shape", [(9, 14), (0, 3), (3, 0), (0, 0)])
def test_conversions(device, shape):
    given = random_matrix(shape, dtype="complex64")
    for first in FORMATS:
        matrix = sparse.from_scipy(given.asformat(first))
        assert (matrix.format, matrix.dtype, matrix.device) == (first, frit.complex64, device)
        for second in FORMATS:
            assert_same(matrix.asformat(second), given.asformat(second))
        assert_equal(matrix.T.conj().to_dense(), given.T.conj().toarray())
        assert_same(pickle.loads(pickle.dumps(matrix)), given.asformat(first))
    assert_same(sparse.from_dense(given.toarray()), given)
    assert_same(copy.deepcopy(sparse.from_scipy(given.tolil(), device="cpu").to(device)), given)
    by_columns = sparse.from_scipy(given).tocsc()
    for name in ("data", "indices", "indptr"):
        assert_equal(getattr(by_columns, name), getattr(given.tocsc(), name))


def test_entries_are_sorted_and_duplicates_summed(device):
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(0, 6, 90), rng.integers(0, 8, 90)
    places = (torch.tensor(rows), torch.tensor(columns))
    assert_matches_dense(
        lambda v: sparse.coo_matrix((v, (rows, columns)), (6, 8)),
        lambda v: torch.zeros(6, 8, dtype=v.dtype).index_put(places, v, accumulate=True),
        [draw(90)],
    )
    shuffled = sparse.csr_matrix(([1, 2, 3, 4], [2, 0, 1, 0], [0, 2, 2, 4]), (3, 3))
    assert (shuffled.data.tolist(), shuffled.indices.tolist()) == ([2, 1, 4, 3], [0, 2, 0, 1])
    repeated = sparse.csc_matrix(([1, 2, 3], np.uint8([1, 1, 0]), [0, 2, 3]), (2, 2))
    assert (repeated.dtype, repeated.nnz, repeated.to_dense().tolist()) == (frit.float32, 2, [[0, 3], [3, 0]])


@pytest.mark.parametrize(
    ("indices", "indptr", "error", "message"),
    [
        ([0, 3], [0, 1, 2], frit.IndexError, r"indices\[1\] is 3"),
        ([-1, 0], [0, 1, 2], frit.IndexError, r"indices\[0\] is -1"),
        ([0, 2**32], [0, 1, 2], frit.IndexError, "is 4294967296"),
        ([0.0, 1.0], [0, 1, 2], frit.DTypeError, "must be integers"),
        ([[0, 1]], [0, 1, 2], frit.ShapeError, "must be a vector"),
        ([0, 1], [0, 2], frit.ShapeError, "indptr needs 3 elements"),
        ([0, 1], [1, 1, 2], frit.ValueError, "must go from 0 to 2"),
        ([0, 1], [0, 1, 1], frit.ValueError, "must go from 0 to 2"),
        ([0, 1], [0, 3, 2], frit.IndexError, r"indptr\[1\] is 3"),
        ([0], [0, 1, 1], frit.ShapeError, "needs a vector of 1 values"),
    ],
)
def test_bad_indices_are_refused(indices, indptr, error, message):
    with pytest.raises(error, match=message):
        sparse.csr_matrix(([1.0, 2.0], indices, indptr), (2, 3))


def test_bad_arguments_are_refused():
    a = sparse.identity(3)
    for call, error, message in [
        (lambda: sparse.csr_matrix(([1, 2], [0, 1], [0, 2, 1, 2]), (3, 3)), frit.ValueError, "falls from 2 to 1"),
        (lambda: sparse.coo_matrix(([1], ([0], [5])), (3, 3)), frit.IndexError, r"columns\[0\] is 5"),
        (lambda: sparse.coo_matrix(([1], ([0], [0, 1])), (3, 3)), frit.ShapeError, "1 row indices, but 2"),
        (lambda: sparse.coo_matrix(([], ([], [])), (2**40, 1)), frit.ShapeError, "below 2\\^31"),
        (lambda: sparse.identity(-1), frit.ShapeError, "not negative"),
        (lambda: sparse.from_dense([1.0]), frit.ShapeError, "two sizes"),
        (lambda: sparse.diags([[1, 2]], [0], (3, 3)), frit.ShapeError, "needs 1 or 3 elements"),
        (lambda: sparse.diags([1], [4], (3, 3)), frit.ValueError, "lies outside"),
        (lambda: a + sparse.identity(2), frit.ShapeError, "shapes differ"),
        (lambda: a + 1, frit.DTypeError, "needs a frit.sparse.Matrix"),
        (lambda: a * frit.ones(2), frit.ShapeError, "does not broadcast"),
        (lambda: a.with_values(frit.ones(4)), frit.ShapeError, "3 values"),
        (lambda: a.data.mul_(2), frit.ValueError, "immutable"),
        (lambda: a.asformat("lil"), frit.ValueError, "csr, csc, coo"),
        (lambda: a.to(frit.int32), frit.DTypeError, "floats"),
        (lambda: a.sum(2), frit.AxisError, "axis 2"),
        (lambda: sparse.identity(0).max(), frit.ShapeError, "no element"),
        (lambda: (a * 1j).max(), frit.DTypeError, "complex"),
        (lambda: sparse.norm(a, 2), frit.ValueError, "ord must be"),
        (lambda: sparse.scale(a, frit.ones(2)), frit.ShapeError, "a factor for each row"),
        (lambda: sparse.prune_2_4(frit.ones(2, 6)), frit.ShapeError, "multiple of 4"),
        (lambda: a.to("webgpu").to(frit.float64), frit.DTypeError, "has no float64"),
        (lambda: a.to("webgpu") @ frit.ones(3), frit.DeviceError, "move one"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_diagonals_and_triangles(device):
    banded = sparse.diags([-1, [1, 2, 3, 4], 5], [-1, 0, 2], (4, 5))
    expected = scipy.sparse.diags_array([[-1] * 3, [1.0, 2, 3, 4], [5] * 3], offsets=[-1, 0, 2], shape=(4, 5))
    assert_same(banded, expected.tocsr())
    assert_equal(sparse.diags(frit.asarray([1.0, 2.0]), -1).to_dense(), np.diag([1, 2], -1))
    assert_equal(sparse.identity(3).to_dense(), np.eye(3))
    given = random_matrix((9, 14))
    for name in ("csr", "csc"):
        matrix = sparse.from_scipy(given.asformat(name))
        for k in (-20, -2, 0, 3, 14):
            assert_equal(matrix.diagonal(k), given.diagonal(k))
            assert_same(sparse.tril(matrix, k), scipy.sparse.tril(given, k, name))
            assert_same(sparse.triu(matrix, k), scipy.sparse.triu(given, k, name))
    with_zeros = sparse.csr_matrix(([0, np.nan, 2], [0, 1, 2], [0, 3]), (1, 3))
    assert (with_zeros.nnz, with_zeros.eliminate_zeros().indices.tolist()) == (3, [1, 2])


def test_elementwise_operations(device, pytestconfig):
    for dtype in dtypes_of(device, pytestconfig):
        a, b = random_matrix((9, 14), dtype=dtype), random_matrix((9, 14), 6, dtype, seed=1).tocsc()
        for function in (operator.add, operator.sub, operator.mul):
            assert_matches_dense(function, function, [a, b])
        for shape in [(), (14,), (9, 1), (9, 14)]:
            assert_matches_dense(operator.mul, operator.mul, [b, draw(shape, dtype)])
        assert_matches_dense(*[lambda m, d: -(2 * m + m) / d] * 2, [a, draw((9, 1), dtype) + 5])
        assert_matches_dense(abs, abs, [a])
    a, b = random_matrix((9, 14)), random_matrix((9, 14), 6, seed=1)
    assert_matches_dense(sparse.Matrix.maximum, torch.maximum, [a, b])
    assert_matches_dense(sparse.Matrix.minimum, torch.minimum, [a, b])
    assert (sparse.from_scipy(a) * sparse.from_scipy(b)).nnz == (a * b).nnz
    assert_equal((np.float32(2) * sparse.from_scipy(a)).data, 2 * a.data)
    assert_equal((frit.full((14,), 2.0) * sparse.from_scipy(a)).data, 2 * a.data)


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_reductions_and_norms(device, axis, pytestconfig):
    dims = (0, 1) if axis is None else axis
    for dtype in dtypes_of(device, pytestconfig):
        a = random_matrix((90, 150), dtype=dtype, hubs=True)
        assert_matches_dense(lambda m: m.sum(axis), lambda m: m.sum(dims), [a])
        assert_matches_dense(lambda m: m.mean(axis), lambda m: m.mean(dims), [a.tocsc()])
        for order in (None, 1, np.inf):
            assert_matches_dense(
                lambda m, order=order: sparse.norm(m, order, axis),
                lambda m, order=order: torch.linalg.norm(m, order, dims),
                [a],
            )
    for a in (random_matrix((90, 150), hubs=True), scipy.sparse.csr_array(-abs(draw((3, 5))))):
        assert_matches_dense(lambda m: m.max(axis), lambda m: m.amax(dims), [a])
        assert_matches_dense(lambda m: m.min(axis), lambda m: m.amin(dims), [a])


def test_reductions_of_extreme_and_missing_numbers(device):
    a = sparse.from_dense([[3e30, 4e30, 0], [0, 3e-30, -4e-30], [0, 0, 0]])
    np.testing.assert_allclose(sparse.norm(a, axis=1).numpy(), [5e30, 5e-30, 0], rtol=1e-6)
    np.testing.assert_allclose(sparse.norm(a).item(), 5e30, rtol=1e-6)
    with_nan = sparse.from_dense([[1, np.nan, 5], [-1, 0, -2]])
    assert_equal(with_nan.max(1), [np.nan, 0])
    assert_equal(with_nan.min(0), [-1, np.nan, -2])
    nothing = sparse.from_dense(np.zeros((2, 3), np.float32))
    assert (nothing.max(0).tolist(), nothing.sum(1).tolist(), sparse.norm(nothing).item()) == ([0] * 3, [0] * 2, 0)


def test_scaling_and_equilibration(device):
    a = random_matrix((9, 14))
    assert_matches_dense(sparse.scale, lambda m, r, c: r[:, None] * m * c, [a, draw(9), draw(14)])
    sizes = np.float32(10) ** np.linspace(-8, 8, 20, dtype=np.float32)
    square = random_matrix((20, 20)).toarray()
    symmetric = (square + square.T + np.eye(20, dtype=np.float32)) * np.outer(sizes, sizes)
    symmetric[4] = symmetric[:, 4] = 0
    scaled, rows, columns = sparse.equilibrate(sparse.from_dense(symmetric), 16)
    dense = scaled.to_dense().numpy()
    assert_close(scaled.to_dense(), wide(rows.numpy())[:, None] * symmetric * columns.numpy())
    np.testing.assert_allclose(abs(dense).max(1), np.arange(20) != 4, atol=2e-3)
    np.testing.assert_array_equal(dense, dense.T)


def test_pruning_two_of_four(device):
    weights = draw((6, 16))
    ranks = np.argsort(np.argsort(-abs(weights).reshape(6, 4, 4)), -1).reshape(6, 16)
    mask = torch.tensor(ranks < 2)
    assert_matches_dense(
        lambda w, x: x @ sparse.prune_2_4(w).T, lambda w, x: x @ (w * mask).T, [weights, draw((4, 16), seed=1)]
    )
    ties = sparse.prune_2_4(frit.asarray([[1.0, -1, 1, 1, 0, 0, 0, 2]]))
    assert (ties.indices.tolist(), ties.data.tolist()) == ([0, 1, 4, 7], [1, -1, 0, 2])
