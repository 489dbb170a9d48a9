"""eigsh, eigs and svds, against dense decompositions and by their residuals."""

import numpy as np
import pytest
import scipy.sparse as sp

import frit
from frit.sparse import from_scipy
from frit.sparse import linalg as sl
from solver_problems import definite, dense, draw, dtypes_for, error, general, is_single, neumann, poisson, scattered
from support import counting

MERITS = {
    "LM": np.abs,
    "SM": lambda w: -np.abs(w),
    "LR": np.real,
    "SR": lambda w: -w.real,
    "LI": np.imag,
    "SI": lambda w: -w.imag,
}
MERITS["LA"], MERITS["SA"] = MERITS["LR"], MERITS["SR"]


def limit(dtype):
    return 2e-5 if is_single(dtype) else 1e-12


def check_eigsh(a, k, which="LM", **options):
    w, v = (x.numpy() for x in sl.eigsh(from_scipy(a), k, which=which, **options))
    every = np.linalg.eigvalsh(dense(a))
    merits = MERITS[which](1 / (every - options["sigma"]) if "sigma" in options else every)
    tolerance = limit(a.dtype.name) * np.abs(every).max()
    assert (w.dtype, v.dtype) == (a.real.dtype, a.dtype)
    np.testing.assert_allclose(w, np.sort(every[np.argsort(-merits)[:k]]), rtol=0, atol=tolerance)
    assert np.abs(a @ v - v * w).max() <= tolerance
    assert error(v.conj().T @ v, np.eye(k)) < limit(a.dtype.name)


def check_eigs(a, k, which="LM", **options):
    w, v = (x.numpy() for x in sl.eigs(from_scipy(a), k, which=which, **options))
    every = np.linalg.eigvals(dense(a))

    def merits(values):
        values = 1 / (values - options["sigma"]) if "sigma" in options else values
        return MERITS[which](values if a.dtype.kind == "c" else values.real + 1j * np.abs(values.imag))

    tolerance = limit(a.dtype.name) * np.abs(every).max()
    np.testing.assert_allclose(merits(w), np.sort(merits(every))[::-1][:k], rtol=1e-9, atol=10 * tolerance)
    assert np.abs(a @ v - v * w).max() <= tolerance
    assert error(np.linalg.norm(v, axis=0), np.ones(k)) < limit(a.dtype.name)
    assert np.linalg.svd(v, compute_uv=False).min() > 1e-3


def check_svds(a, k, which="LM"):
    u, s, vh = (x.numpy() for x in sl.svds(from_scipy(a), k, which=which))
    every = np.linalg.svd(dense(a), compute_uv=False)[::-1]
    tolerance = limit(a.dtype.name) * every[-1]
    np.testing.assert_allclose(s, every[-k:] if which == "LM" else every[:k], rtol=0, atol=tolerance)
    assert np.abs(a @ vh.conj().T - u * s).max() <= tolerance
    assert np.abs(a.conj().T @ u - vh.conj().T * s).max() <= tolerance
    assert max(error(u.conj().T @ u, np.eye(k)), error(vh @ vh.conj().T, np.eye(k))) < limit(a.dtype.name)


@pytest.mark.parametrize("check", [check_eigsh, check_eigs, check_svds])
def test_each_device_finds_the_largest_values(device, check, pytestconfig):
    for dtype in dtypes_for(device, pytestconfig):
        with counting() as grown:
            check((definite if check is check_eigsh else general)(7, dtype), 3)
        assert grown.cpu_fallbacks == 0


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_each_part_of_the_spectrum(dtype):
    a = scattered((70, 70), dtype)
    for which in ["LM", "LA", "SA"]:
        check_eigsh(a + a.conj().T, 4, which)
    check_eigsh(definite(8, dtype), 4, "SM", v0=frit.ones(64), ncv=12)
    check_eigsh(a + a.conj().T, 4, sigma=0.3)
    for which in ["LM", "LR", "SR", "LI"] + ["SI"] * (dtype == "complex128"):
        check_eigs(a, 3, which)
    check_eigs(general(8, dtype), 2, "SM")
    check_eigs(a, 3, sigma=0.5 + 0.25j)
    for shape in [(90, 40), (40, 90)]:
        check_svds(scattered(shape, dtype), 4)
    check_svds(general(8, dtype), 2, "SM")


@pytest.mark.parametrize("check", [check_eigsh, check_eigs, check_svds])
def test_a_value_is_found_as_often_as_it_occurs(check):
    check(poisson(12), 6)
    check(sp.block_diag([definite(5)] * 4, format="csr"), 5)
    check(sp.eye_array(30, format="csr"), 3)
    check(sp.diags_array([5.0, 5.0, 3.0] + [0.0] * 30, format="csr"), 4)
    check(sp.csr_array((25, 25)), 2)
    check(definite(2), 4)


def test_a_start_in_an_invariant_subspace_hides_nothing():
    a = sp.block_diag([definite(6), 2 * definite(6)], format="csr")
    check_eigsh(a, 2, v0=frit.asarray(np.repeat([1.0, 0.0], 36)))
    check_eigsh(sp.block_diag([neumann(5)] * 3, format="csr"), 4, "SA")


def test_small_singular_values_keep_their_digits():
    u, v = np.linalg.qr(draw((60, 40)))[0], np.linalg.qr(draw((40, 40), seed=1))[0]
    values = 10.0 ** -np.arange(0, 120, 3)
    s = sl.svds(frit.asarray(u * values @ v), 4, return_singular_vectors=False)
    np.testing.assert_allclose(s.numpy(), values[3::-1], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_values_have_gradients_and_the_rest_raises(dtype):
    a, weights = dense(definite(6, dtype)), np.array([1.0, -2.0])
    matrix = frit.asarray(a, requires_grad=True)
    w, v = sl.eigsh(sl.LinearOperator((36, 36), lambda x: matrix @ x), 2)
    vectors = np.linalg.eigh(a)[1][:, -2:]
    (gradient,) = frit.autograd.grad((w * frit.asarray(weights)).sum(), [matrix], create_graph=True)
    assert error(gradient, vectors * weights @ vectors.conj().T) < 1e-10
    u, s, _ = sl.svds(matrix[:30], 2)
    (s * frit.asarray(weights)).sum().backward()
    left, _, right = np.linalg.svd(a[:30])
    assert error(matrix.grad[:30], left[:, :2] * weights[::-1] @ right[:2]) < 1e-10
    for result in [v, gradient, u, *sl.eigs(matrix, 2)]:
        with pytest.raises(frit.AutogradError, match="there is no derivative of"):
            abs(result).sum().backward()


@pytest.mark.parametrize("find", [sl.eigsh, sl.eigs, sl.svds])
def test_failures_are_reported(find):
    a = poisson(20)
    with pytest.raises(frit.LinAlgError, match=r"did not converge by restart 1: \d of 6 .* largest residual is \d"):
        find(from_scipy(a), maxiter=1)
    for options in [{"k": 0}, {"k": 401}, {"ncv": 6}, {"maxiter": 0}, {"tol": -1}, {"which": "BE"}]:
        with pytest.raises(frit.ValueError, match=next(iter(options))):
            find(from_scipy(a), **options)
    with pytest.raises(frit.ValueError, match="v0 is zero"):
        find(from_scipy(a), v0=frit.zeros(400))
    matrix = from_scipy(definite(7))
    with pytest.raises(frit.LinAlgError, match=r"true residual|did not converge"):
        find(sl.LinearOperator((49, 49), lambda x: matrix @ x + 1e-6 * abs(x), lambda x: matrix @ x), 2, maxiter=30)
    a.data[3] = np.nan
    with pytest.raises(frit.LinAlgError, match="NaN"):
        find(from_scipy(a))


def test_unfit_operators_are_refused():
    with pytest.raises(frit.LinAlgError, match="not Hermitian"):
        sl.eigsh(from_scipy(general(6)))
    with pytest.raises(frit.ShapeError, match="square"):
        sl.eigs(frit.ones((9, 8)))
    with pytest.raises(frit.ValueError, match="sigma needs a matrix"):
        sl.eigsh(sl.LinearOperator((9, 9), lambda x: x), sigma=1)
    with pytest.raises(frit.LinAlgError, match="singular"):
        sl.eigsh(from_scipy(neumann(4)), sigma=0)
