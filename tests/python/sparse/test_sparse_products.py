"""Sparse products and triangular solves."""

import itertools
import operator

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
import torch

import frit
from cuda_support import compiles
from frit import sparse
from sparse_support import assert_matches_dense, draw, dtypes_of, poisson, random_matrix, wide
from support import assert_close, assert_equal, counting


@pytest.mark.parametrize("columns", [(), (3,), (4,), (37,), (108,)])
@pytest.mark.parametrize("hubs", [False, True])
def test_products_with_dense_operands(device, columns, hubs, pytestconfig):
    for dtype in dtypes_of(device, pytestconfig):
        a = random_matrix((210, 333), dtype=dtype, hubs=hubs)
        assert_matches_dense(operator.matmul, operator.matmul, [a, draw((333, *columns), dtype)])


@pytest.mark.parametrize("per_row", [20, 70, 600])
def test_products_with_full_rows(device, per_row):
    a = random_matrix((41, 900), per_row, hubs=True)
    for x in (draw(900), draw((900, 8))):
        assert_close(sparse.from_scipy(a) @ frit.asarray(x), wide(a) @ x)


def test_products_in_every_form(device):
    a = random_matrix((9, 14))
    for name in ("csc", "coo"):
        assert_matches_dense(operator.matmul, operator.matmul, [a.asformat(name), draw((2, 14, 2))])
    for shape in [(9,), (4, 9), (2, 2, 9)]:
        assert_matches_dense(operator.matmul, operator.matmul, [draw(shape), a])
    assert_matches_dense(*[lambda m, x: m @ x.mT[1:15, ::2]] * 2, [a, draw((8, 16))])
    for left, right in [("float32", "complex64"), ("complex64", "float32"), ("complex64", "complex64")]:
        operands = [random_matrix((9, 14), dtype=left), draw((14, 2), right)]
        assert_matches_dense(operator.matmul, lambda m, x: (m + 0j) @ (x + 0j), operands)
    assert_close(sparse.from_scipy(a) @ frit.arange(14), wide(a) @ np.arange(14))


def test_narrow_floats_are_summed_in_float32(device):
    a = sparse.from_dense(np.ones((2, 4096), np.float16))
    product = a @ frit.ones(4096, dtype=frit.float16)
    assert (product.dtype, product.tolist(), a.mean().item()) == (frit.float16, [4096, 4096], 1)


@pytest.mark.parametrize(("shape", "columns"), [((0, 3), 2), ((3, 0), 2), ((3, 3), 0), ((3, 3), 2)])
def test_empty_products(device, shape, columns):
    a = scipy.sparse.csr_array(shape, dtype=np.float32) if columns else random_matrix(shape)
    assert_matches_dense(operator.matmul, operator.matmul, [a, draw((shape[1], columns))])
    assert_matches_dense(operator.matmul, operator.matmul, [a, random_matrix((shape[1], columns))])


def test_nan_reaches_only_the_rows_that_read_it(device):
    a = sparse.from_dense([[1.0, 0, 0], [0, 0, 0], [1, 1, 0], [0, 0, -2]])
    assert_equal(a @ frit.asarray([1, np.nan, np.inf]), [1, 0, np.nan, -np.inf])


def test_large_products(device):
    """A row and a column of 300,000 entries."""
    size = 300_000
    others, hub = np.arange(size), np.zeros(size, int)
    places = (np.concatenate([hub, others, others]), np.concatenate([others, hub, others[::-1]]))
    a = scipy.sparse.csr_array((abs(draw(3 * size)), places))
    for x in (abs(draw(size)), abs(draw((size, 4)))):
        np.testing.assert_allclose((sparse.from_scipy(a) @ frit.asarray(x)).numpy(), wide(a) @ x, rtol=1e-5)


def test_threads_change_no_bit():
    a, x = sparse.from_scipy(random_matrix((2000, 2000), 90, hubs=True)), frit.randn(2000, 9)
    found = []
    for threads in (1, 3):
        frit.set_num_threads(threads)
        found.append([(a @ x).tolist(), (a @ x[:, 0]).tolist(), (a @ sparse.triu(a, 1800)).data.tolist()])
    assert found[0] == found[1]


def test_products_of_sparse_matrices(device, pytestconfig):
    for dtype, (first, second) in itertools.product(
        dtypes_of(device, pytestconfig), [("csr", "csr"), ("csc", "coo"), ("csr", "csc")]
    ):
        a, b = random_matrix((20, 31), dtype=dtype), random_matrix((31, 17), dtype=dtype, seed=1)
        assert_matches_dense(operator.matmul, operator.matmul, [a.asformat(first), b.asformat(second)])
    a = random_matrix((40, 400), hubs=True)
    assert_matches_dense(*[lambda m: m @ m.T] * 2, [a])
    assert_matches_dense(operator.matmul, lambda m, n: (m + 0j) @ n, [a.T, random_matrix((40, 5), dtype="complex64")])
    product = (sparse.from_scipy(a) @ sparse.from_scipy(a).T).to_scipy()
    assert (product.nnz, product.has_canonical_format) == ((a @ a.T).nnz, True)


@pytest.mark.parametrize("name", ["csr", "csc"])
def test_sampled_products(device, name):
    given = random_matrix((9, 14)).asformat(name)
    pattern, mask = sparse.from_scipy(given), torch.tensor(given.toarray() != 0)
    assert_matches_dense(
        lambda x, y: sparse.sampled_matmul(pattern, x, y),
        lambda x, y: (x @ y) * mask,
        [draw((9, 6), "complex64"), draw((6, 14), "complex64", seed=1)],
    )


def dominant(size, per_row=4, dtype="float32", hubs=False):
    a = random_matrix((size, size), per_row, dtype, hubs=hubs)
    diagonal = (1 + abs(a).sum(1)) * np.exp(1j * np.arange(size) if "complex" in dtype else 0)
    return (a + scipy.sparse.diags_array(diagonal)).astype(dtype).tocsr()


def dense_solve(a, b, lower=True, unit_diagonal=False):
    columns = b[:, None] if b.ndim == 1 else b
    x = torch.linalg.solve_triangular(a.to(b.dtype), columns, upper=not lower, unitriangular=unit_diagonal)
    return x.reshape(b.shape)


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("unit_diagonal", [False, True])
def test_triangular_solves(device, lower, unit_diagonal, pytestconfig):
    options = {"lower": lower, "unit_diagonal": unit_diagonal}
    for dtype, shape in itertools.product(dtypes_of(device, pytestconfig), [(150,), (150, 19), (2, 150, 2)]):
        a = dominant(150, dtype=dtype, hubs=True) * (0.1 if unit_diagonal else 1)
        assert_matches_dense(
            lambda m, b: sparse.solve_triangular(m, b, **options),
            lambda m, b: dense_solve(m, b, **options),
            [a if len(shape) == 1 else a.tocsc(), draw(shape, dtype)],
        )


def test_complex_triangular_solves(device):
    for dtype in ("float32", "complex64"):
        assert_matches_dense(sparse.solve_triangular, dense_solve, [dominant(30, dtype=dtype), draw(30, "complex64")])
    huge = sparse.from_dense(np.complex64([[3e30 + 4e30j]]))
    assert_close(sparse.solve_triangular(huge, frit.asarray([25e30])), [3 - 4j])


def test_triangular_solves_with_wide_long_and_many_levels(device):
    chain = scipy.sparse.diags_array([-0.5, 1.0], offsets=[-1, 0], shape=(30_000, 30_000))
    size = 80_000
    places = (np.r_[np.arange(size // 2, size), np.full(size, size - 1)], np.r_[np.arange(size // 2), np.arange(size)])
    arrow = scipy.sparse.csr_array((np.r_[np.ones(size // 2), np.full(size, 1e-3)], places))
    for a in (chain, arrow + 2 * scipy.sparse.eye_array(size), poisson(90), dominant(300, 250)):
        a, b = scipy.sparse.tril(a, format="csr").astype(np.float32), draw(a.shape[0])
        for matrix, lower in [(a, True), (a.T.tocsr(), False)]:
            x = sparse.solve_triangular(sparse.from_scipy(matrix), frit.asarray(b), lower=lower)
            assert_close(x, scipy.sparse.linalg.spsolve_triangular(wide(matrix), wide(b), lower=lower))


def test_triangular_solves_report_bad_systems(device):
    a, b = sparse.from_dense([[1.0, np.nan], [2, 4]]), frit.ones(2)
    assert sparse.solve_triangular(a, b).tolist() == [1, -0.25]
    for call, message in [
        (lambda: sparse.solve_triangular(a, b, lower=False), r"entry at \(0, 1\) is not finite"),
        (lambda: sparse.solve_triangular(a, b / 0), "right-hand side is not finite"),
        (lambda: sparse.solve_triangular(a * frit.asarray([1, 0]), b), "diagonal is zero in row 1"),
        (lambda: sparse.solve_triangular(sparse.tril(a, -1), b, check=False), "no entry in row 0"),
    ]:
        with pytest.raises(frit.LinAlgError, match=message):
            call()
    assert sparse.solve_triangular(sparse.tril(a, -1), b, unit_diagonal=True).tolist() == [1, -1]
    assert sparse.solve_triangular(sparse.tril(a, -2), b, unit_diagonal=True).tolist() == [1, 1]
    assert sparse.solve_triangular(sparse.identity(0), frit.ones(0)).shape == (0,)


def test_shapes_that_do_not_fit_are_refused():
    a = sparse.from_scipy(random_matrix((3, 4)))
    for call, message in [
        (lambda: a @ frit.ones(3), r"inner sizes differ: \[3, 4\] and \[3\]"),
        (lambda: a @ frit.ones(()), "inner sizes differ"),
        (lambda: frit.ones(2, 4) @ a, "inner sizes differ"),
        (lambda: a @ a, "inner sizes differ"),
        (lambda: sparse.sampled_matmul(a, frit.ones(3, 2), frit.ones(2, 3)), "does not have the shape"),
        (lambda: sparse.solve_triangular(a, frit.ones(3)), "square"),
        (lambda: sparse.solve_triangular(sparse.identity(3), frit.ones(4)), "right-hand side must have"),
    ]:
        with pytest.raises(frit.ShapeError, match=message):
            call()


def test_second_derivatives():
    a, x = dominant(12, dtype="complex128"), draw((12, 3), "complex128")
    assert_matches_dense(operator.matmul, operator.matmul, [a, x], second_order=True)
    assert_matches_dense(operator.matmul, operator.matmul, [a.tocsc(), a], second_order=True)
    assert_matches_dense(sparse.solve_triangular, dense_solve, [a, x], second_order=True)


def test_iterations_are_one_cached_plan_and_never_wait(device):
    a, x = sparse.from_scipy(poisson(12)), frit.ones(144)

    def iterate(x):
        for _ in range(3):
            x = sparse.solve_triangular(a, a @ x, check=False)
        frit.eval(x)
        return x

    x = iterate(iterate(x))  # The first input is no result of the plan's, so this takes plans of its own.
    x = iterate(iterate(x))
    with counting() as counts:
        x = iterate(iterate(x))
    assert (counts.plans_run, counts.plans_built, counts.waits, counts.cpu_fallbacks) == (2, 0, 0, 0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_kernels_compile_for_cuda(dtype):
    a = sparse.from_scipy(dominant(300, dtype=dtype, hubs=True))
    x = frit.asarray(draw((300, 8), dtype))

    def work():
        products = [a @ x, a @ x[:, 0], a.max(1), (a @ a).data, sparse.sampled_matmul(a, x, x.T).data]
        largest = frit.nn.Graph(frit.stack([a.col, a.row]), 300).aggregate(x, "max")
        return [*products, largest, *(sparse.solve_triangular(m, x, check=False) for m in (a, a * 1j))]

    compiles(work)
