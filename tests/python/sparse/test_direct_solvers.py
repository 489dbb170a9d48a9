"""Sparse LU, Cholesky and QR, against dense solves."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg as scipy_linalg

import frit
from frit.sparse import from_dense, from_scipy
from frit.sparse import linalg as sl
from solver_problems import DTYPES, definite, dense, draw, error, general, is_single, neumann, poisson, scattered
from support import counting

FACTORIZATIONS = [sl.splu, sl.cholesky, sl.qr]


def shuffled(dtype):
    """It needs pivoting."""
    return general(6, dtype)[np.random.default_rng(0).permutation(36)]


def tall(dtype):
    """Some of its rows are empty."""
    return sp.vstack([scattered((30, 36), dtype, density=0.04), shuffled(dtype)]).tocsr()


CASES = {
    "lu": (sl.splu, shuffled),
    "cholesky": (sl.cholesky, lambda dtype: definite(6, dtype)),
    "square qr": (sl.qr, shuffled),
    "tall qr": (sl.qr, tall),
    "wide qr": (sl.qr, lambda dtype: tall(dtype).T),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_solutions_are_those_of_the_pseudo_inverse(name, dtype):
    factorize, make = CASES[name]
    a, limit = make(dtype), 1e-6 if is_single(dtype) else 1e-13
    factors = factorize(from_scipy(a))
    for trans, matrix in {"N": dense(a), "T": dense(a).T, "H": dense(a).conj().T}.items():
        for b in [draw(len(matrix), dtype), draw((len(matrix), 3), "complex64")]:
            x = factors.solve(frit.asarray(b), trans)
            assert x.dtype.name == np.result_type(dtype, b).name
            assert error(x, np.linalg.pinv(matrix) @ b) < limit
    other, b = a.copy(), draw(a.shape[0], dtype)
    other.data *= np.where(other.data.real > 3, 5, 1)
    assert error(factors.refactor(from_scipy(other)).solve(frit.asarray(b)), np.linalg.pinv(dense(other)) @ b) < limit
    assert error(factors.inverse() @ frit.asarray(b), np.linalg.pinv(dense(a)) @ b) < limit


@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 4)])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_first_and_second_derivatives(shape, dtype):
    matrix = from_scipy(sp.csc_array(draw(shape, dtype) * (1 - np.eye(*shape, k=1))))
    factorize = sl.splu if shape[0] == shape[1] else sl.qr
    for trans, rows in [("N", shape[0]), ("T", shape[1])]:
        frit.autograd.gradcheck(
            lambda values, b, trans=trans: factorize(matrix.with_values(values)).solve(b, trans),
            [matrix.data, frit.asarray(draw(rows, dtype, seed=1))],
            order=2,
        )


def test_the_order_reduces_fill():
    a = poisson(60)
    banded = 60 * 3600
    assert sl.cholesky(from_scipy(a)).nnz < 0.3 * banded
    assert sl.qr(from_scipy(poisson(30))).nnz < 0.7 * 60 * 900
    theirs = scipy_linalg.splu(a.tocsc())
    assert sl.splu(from_scipy(a)).nnz < 1.2 * (theirs.L.nnz + theirs.U.nnz)


def test_a_gpus_matrix_takes_a_counted_cpu_fallback(device):
    a, b = general(7, "float32"), draw(49, "float32")
    with counting() as grown:
        x = sl.spsolve(from_scipy(a), frit.asarray(b))
    assert x.device == device
    assert (grown.cpu_fallbacks > 0) == (device.type != "cpu")
    assert error(x, np.linalg.solve(dense(a), b)) < 1e-6


@pytest.mark.parametrize("factorize", FACTORIZATIONS)
def test_ill_conditioned_and_badly_scaled_matrices_are_solved(factorize):
    hilbert = scipy.linalg.hilbert(9)
    b = hilbert @ np.ones(9)
    assert error(hilbert @ factorize(from_dense(hilbert)).solve(frit.asarray(b)).numpy(), b) < 1e-14
    scales, a, b = np.logspace(-60, 60, 16), definite(4), draw(16)
    rows = np.ones(16) if factorize is sl.qr else scales
    x = factorize(from_dense(rows[:, None] * dense(a) * scales)).solve(frit.asarray(rows * b))
    assert error(x.numpy() * scales, np.linalg.solve(dense(a), b)) < 1e-12


@pytest.mark.parametrize("factorize", FACTORIZATIONS)
def test_unfit_matrices_are_refused(factorize):
    arrow = np.zeros((4, 4))
    arrow[0], arrow[:, 0] = 1, 1
    for a in [neumann(30) / 3, np.ones((3, 3)), np.diag([1.0, 0.0]), np.zeros((2, 2)), arrow]:
        with pytest.raises(frit.LinAlgError, match=r"the matrix is (singular|not positive definite|rank-deficient)"):
            factorize(from_scipy(sp.csr_array(a)))
    with pytest.raises(frit.LinAlgError, match="NaN or infinity in row 1 and column 1"):
        factorize(from_dense(np.diag([1, np.inf])))
    factors = factorize(from_dense([[1e-30, 0.0], [0.0, 1.0]]))
    with pytest.raises(frit.LinAlgError, match="right-hand side holds NaN"):
        factors.solve(frit.asarray([1, float("nan")]))
    with pytest.raises(frit.LinAlgError, match="too large for float32"):
        factors.solve(frit.asarray([1e30, 1]))
    with pytest.raises(frit.ShapeError, match="with 2 rows"):
        factors.solve(frit.ones(3))
    with pytest.raises(frit.ValueError, match="another pattern"):
        factors.refactor(from_dense([[2.0, 1.0], [1.0, 2.0]]))
    assert factors.solve(frit.ones((2, 0))).shape == (2, 0)
    assert factorize(from_scipy(sp.csr_array((0, 0)))).solve(frit.ones(0)).shape == (0,)


def test_lu_refines_away_the_growth_of_its_factors():
    a, b = np.eye(45) - np.tril(np.ones((45, 45)), -1) + 1e-30 * np.triu(np.ones((45, 45))), draw(45)
    a[:, -1] = 1
    for matrix in [a, a[::-1, ::-1]]:
        assert error(matrix @ sl.spsolve(from_dense(matrix), frit.asarray(b)).numpy(), b) < 1e-12


def test_each_factorization_checks_its_own_needs():
    with pytest.raises(frit.LinAlgError, match="not positive definite"):
        sl.cholesky(from_dense([[1.0, 2.0], [2.0, 1.0]]))
    with pytest.raises(frit.LinAlgError, match="not Hermitian in row 1 and column 0"):
        sl.cholesky(from_dense([[2.0, 0.0], [1.0, 2.0]]))
    with pytest.raises(frit.ShapeError, match="square"):
        sl.splu(from_scipy(tall("float64")))
    with pytest.raises(frit.LinAlgError, match="rank-deficient"):
        sl.qr(from_dense(draw((9, 3)) @ draw((3, 4))))
    assert sl.qr(from_scipy(sp.csr_array((0, 2)))).solve(frit.ones(0)).tolist() == [0, 0]
