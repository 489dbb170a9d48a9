"""Factorizations by their residuals and orthogonality, and solves against SciPy and NumPy in float64."""

import numpy as np
import pytest
import scipy.linalg

import frit
from frit import linalg
from linalg_support import (
    assert_near,
    assert_orthonormal,
    drawn,
    epsilon,
    over_devices,
    positive_definite,
    wide,
    with_spectrum,
)
from support import adjoint

# They lie on both sides of the kernels' panels and tiles, and of the sizes at which CUDA's batched calls end.
SQUARE = [(5, 3, 3), (2, 35, 35), (83, 83), (1, 1), (0, 0), (2, 1, 16, 16), (0, 4, 4)]
RECTANGULAR = [(5, 7, 3), (2, 19, 41), (83, 70), (1, 1), (3, 0), (2, 33, 33), (0, 4, 2), (70, 9), (0, 5), (1, 6)]
KINDS = ["ill-conditioned", "rank-deficient", "zero", "ones", "tiny", "clustered", "huge"]


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        over_devices(metafunc, *metafunc.function.cases)


def over(cases, **sample):
    def mark(test):
        test.cases = cases, sample
        return test

    return mark


def hard_matrix(kind, shape, dtype, hermitian=False):
    k = min(shape[-2:])
    if kind in ("zero", "ones"):
        return np.full(shape, kind == "ones", dtype)
    values = {
        "ill-conditioned": np.geomspace(1, epsilon(dtype), k),
        "rank-deficient": np.arange(k) % 3 * np.linspace(1, 2, k),
        "clustered": np.arange(k) % 2 + 1.0,
        "tiny": np.linspace(1, 2, k) * 1e-25,
        "huge": np.linspace(1, 2, k) * 1e25,
    }
    return with_spectrum(shape, dtype, values[kind], hermitian)


def each(function, *batches):
    """SciPy's result for each matrix of a batch."""
    return np.array([function(*(batch[i] for batch in batches)) for i in np.ndindex(batches[0].shape[:-2])])


def check_lu(a, dtype):
    p, lower, upper = map(wide, linalg.lu(frit.asarray(a)))
    assert_near(p @ lower @ upper, a, dtype)
    assert_orthonormal(p, dtype)
    assert set(np.unique(p)) <= {0, 1}
    assert np.array_equal(lower, np.tril(lower))
    assert np.array_equal(upper, np.triu(upper))
    assert np.all(np.diagonal(lower, 0, -2, -1) == 1)
    assert np.all(np.abs(lower) < 1.5)


def check_qr(a, dtype):
    m, k = a.shape[-2], min(a.shape[-2:])
    for mode, columns in [("reduced", k), ("complete", m)]:
        q, r = map(wide, linalg.qr(frit.asarray(a), mode=mode))
        assert q.shape[-2:] == (m, columns)
        assert_near(q @ r, a, dtype)
        assert_orthonormal(q, dtype)
        assert np.array_equal(r, np.triu(r))


def check_svd(a, dtype):
    (m, n), k = a.shape[-2:], min(a.shape[-2:])
    expected = np.linalg.svdvals(wide(a))
    assert_near(linalg.svdvals(frit.asarray(a)), expected, dtype)
    for full in (False, True):
        u, s, vh = map(wide, linalg.svd(frit.asarray(a), full_matrices=full))
        assert (u.shape[-1], vh.shape[-2]) == ((m, n) if full else (k, k))
        assert np.all(np.diff(s) <= 0)
        assert_near(s, expected, dtype)
        assert_near((u[..., :k] * s[..., None, :]) @ vh[..., :k, :], a, dtype, scale=expected.max(initial=0))
        assert_orthonormal(u, dtype)
        assert_orthonormal(adjoint(vh), dtype)


def check_eigh(a, dtype):
    expected = np.linalg.eigvalsh(wide(a))
    unread = np.triu(np.full(a.shape, np.nan, dtype), 1)
    assert_near(linalg.eigvalsh(frit.asarray(a + unread)), expected, dtype)
    for lower in (True, False):
        w, v = map(wide, linalg.eigh(frit.asarray(a + (unread if lower else adjoint(unread))), lower=lower))
        assert np.all(np.diff(w) >= 0)
        assert_near(w, expected, dtype)
        assert_near(wide(a) @ v, v * w[..., None, :], dtype, scale=np.abs(expected).max(initial=0))
        assert_orthonormal(v, dtype)


@over(RECTANGULAR, float32=[2, 4], complex64=[1])
def test_lu(device, case, dtype):
    a = drawn(case, dtype)
    check_lu(a, dtype)
    if a.size and dtype.startswith("float"):
        pivots = linalg.lu_factor(frit.asarray(a)).pivots.numpy()
        assert np.array_equal(pivots.ravel(), each(lambda x: scipy.linalg.lu_factor(x)[1], wide(a)).ravel())


@over(RECTANGULAR, float32=[2, 4], complex64=[1])
def test_qr(device, case, dtype):
    a = drawn(case, dtype)
    check_qr(a, dtype)
    assert_near(linalg.qr(frit.asarray(a), mode="r"), np.linalg.qr(wide(a), mode="r"), dtype)


@over(RECTANGULAR, float32=[2, 4])
def test_svd(device, case, dtype):
    check_svd(drawn(case, dtype), dtype)


@over(SQUARE, float32=[2, 4], complex64=[1])
def test_eigh(device, case, dtype):
    a = drawn(case, dtype)
    check_eigh(a + adjoint(a), dtype)


@over(KINDS, float32=range(len(KINDS)))
def test_hard_matrices(device, case, dtype):
    for check in (check_lu, check_qr, check_svd):
        check(hard_matrix(case, (83, 70), dtype), dtype)
    check_eigh(hard_matrix(case, (83, 83), dtype, hermitian=True), dtype)


@pytest.mark.parametrize("kind", ["ill-conditioned", "clustered"])
def test_iterations_converge_on_large_matrices(device, request, kind):
    is_hardware_gpu = request.node.callspec.params["device"] not in ("cpu", *request.config.sampled_devices)
    n = 1000 if is_hardware_gpu else 83
    a = hard_matrix(kind, (n, n), "float32", hermitian=True)
    u, s, vh = map(wide, linalg.svd(frit.asarray(a)))
    w, v = map(wide, linalg.eigh(frit.asarray(a)))
    for left, values, right in [(u, s, vh), (v, w, v.T)]:
        assert_near(left * values @ right, a, "float32", scale=s[0])
        assert_orthonormal(left, "float32")


@over(KINDS, float32=[1])
def test_batches_of_small_hard_matrices(device, case, dtype):
    for check in (check_lu, check_qr, check_svd):
        check(hard_matrix(case, (5, 7, 3), dtype), dtype)
    check_eigh(hard_matrix(case, (5, 3, 3), dtype, hermitian=True), dtype)


@over(SQUARE, float32=[2], complex64=[1])
def test_cholesky(device, case, dtype):
    a, b = positive_definite(case, dtype), drawn((case[-1], 2), dtype)
    expected = np.linalg.cholesky(wide(a))
    unread = np.triu(np.full(a.shape, np.nan, dtype), 1)
    for upper in (False, True):
        factor = linalg.cholesky(frit.asarray(a + (adjoint(unread) if upper else unread)), upper=upper)
        assert_near(factor, adjoint(expected) if upper else expected, dtype)
        assert_near(linalg.cho_solve((factor, not upper), frit.asarray(b)), np.linalg.solve(wide(a), wide(b)), dtype)


@over(SQUARE, float32=[2])
def test_solves_and_determinants(device, case, dtype):
    n = case[-1]
    a = with_spectrum(case, dtype, np.geomspace(0.5, 2, n))
    ours = frit.asarray(a)
    for shape in [(n,), (*case[:-2], n, 70), (2, 1, 1, n, 1)]:
        b = drawn(shape, dtype)
        assert_near(linalg.solve(ours, frit.asarray(b)), np.linalg.solve(wide(a), wide(b)), dtype)
    b = drawn((n, 3), dtype)
    for trans, matrix in enumerate([a, a.swapaxes(-1, -2), adjoint(a)]):
        x = linalg.lu_solve(linalg.lu_factor(ours), frit.asarray(b), trans)
        assert_near(x, np.linalg.solve(wide(matrix), wide(b)), dtype)
    assert_near(linalg.inv(ours), np.linalg.inv(wide(a)), dtype)
    assert_near(linalg.det(ours), np.linalg.det(wide(a)), dtype, units=10 + 2 * n)
    for actual, expected in zip(linalg.slogdet(ours), np.linalg.slogdet(wide(a)), strict=True):
        assert_near(actual, expected, dtype, units=10 + 2 * n, scale=1)


@over(SQUARE[:4], complex64=[1])
def test_triangular_solves(device, case, dtype):
    n = case[-1]
    a = (drawn(case, dtype) / n + 2 * np.eye(n)).astype(dtype)
    for i, (lower, trans) in enumerate([(lower, trans) for lower in (False, True) for trans in "NTC"] * 2):
        unit, b = i % 4 == 0, drawn((*case[:-2], n, 1 if i < 6 else 5), dtype)
        x = linalg.solve_triangular(frit.asarray(a), frit.asarray(b), trans, lower, unit)
        expected = each(lambda a, b, *, o=(trans, lower, unit): scipy.linalg.solve_triangular(a, b, *o), wide(a), b)
        assert_near(x, expected.reshape(b.shape), dtype)


@over([(300, 300), (2, 512, 512)], float32=[0])
def test_large_systems(device, case, dtype):
    a, b = drawn(case, dtype), drawn((case[-1], 2), dtype)
    x = wide(linalg.solve(frit.asarray(a), frit.asarray(b)))
    assert_near(wide(a) @ x, np.broadcast_to(b, x.shape), dtype, scale=np.abs(x).max() * case[-1] ** 0.5)
    gram = (wide(a) @ adjoint(a) + np.eye(case[-1])).astype(dtype)
    factor = wide(linalg.cholesky(frit.asarray(gram)))
    assert_near(factor @ adjoint(factor), gram, dtype)


@over([(40, 40)], float32=[0])
def test_ill_conditioned_systems_have_small_residuals(device, case, dtype):
    a = with_spectrum(case, dtype, np.geomspace(1, 100 * epsilon(dtype), case[-1]))
    b = (wide(a) @ drawn((case[-1], 2), dtype)).astype(dtype)
    for solve in (linalg.solve, lambda a, b: linalg.lstsq(a, b, rtol=0).solution):
        assert_near(wide(a) @ wide(solve(frit.asarray(a), frit.asarray(b))), b, dtype, scale=1)


@over([(5, 7, 3), (2, 19, 41), (3, 0), (0, 5), (83, 70)], float32=[4])
def test_least_squares(device, case, dtype):
    a = hard_matrix("rank-deficient", case, dtype)
    b = drawn((case[-2], 2), dtype)
    inverse = np.linalg.pinv(wide(a), rtol=1e-4)
    rank = np.full(case[:-2], np.count_nonzero(np.arange(min(case[-2:])) % 3))
    assert_near(linalg.pinv(frit.asarray(a)), inverse, dtype)
    assert np.array_equal(linalg.matrix_rank(frit.asarray(a)).numpy(), rank)
    found = linalg.lstsq(frit.asarray(a), frit.asarray(b))
    assert_near(found.solution, inverse @ b, dtype)
    assert_near(found.residuals, (np.abs(b - a @ inverse @ b) ** 2).sum(-2), dtype)
    assert np.array_equal(found.rank.numpy(), rank)
    assert_near(found.singular_values, np.linalg.svdvals(wide(a)), dtype)


@over([(5, 3, 3), (2, 35, 35), (0, 0)], float32=[0])
def test_generalized_eigh(device, case, dtype):
    a, b = drawn(case, dtype), positive_definite(case[-2:], dtype)
    a = a + adjoint(a)
    expected = each(lambda x: scipy.linalg.eigvalsh(x, wide(b)), wide(a)).reshape(case[:-1])
    assert_near(linalg.eigvalsh(frit.asarray(np.tril(a)), frit.asarray(np.tril(b))), expected, dtype)
    w, v = map(wide, linalg.eigh(frit.asarray(np.triu(a)), frit.asarray(np.triu(b)), lower=False))
    assert_near(wide(a) @ v, b @ v * w[..., None, :], dtype)
    assert_orthonormal(adjoint(np.linalg.cholesky(wide(b))) @ v, dtype)


def check_eig(a, dtype):
    w, v = map(wide, linalg.eig(frit.asarray(a)))
    size = np.linalg.norm(wide(a), 2, axis=(-2, -1)).max()
    assert_near(wide(a) @ v, v * w[..., None, :], dtype, scale=size)
    assert_near(np.linalg.norm(v, axis=-2), np.ones(w.shape), dtype)
    for values in (w, wide(linalg.eigvals(frit.asarray(a)))):
        assert_near(values.sum(-1), np.linalg.trace(wide(a)), dtype, scale=size * a.shape[-1])


@over(KINDS, float32=[1])
def test_eig_of_hard_matrices(device, case, dtype):
    for shape in [(83, 83), (5, 3, 3)]:
        check_eig(hard_matrix(case, shape, dtype), dtype)


@over(["defective", "cyclic", "rotations", "large"], float32=[2])
def test_eig_of_structured_matrices(device, case, dtype):
    matrices = {
        "defective": lambda: np.eye(9) + np.eye(9, k=1),
        "cyclic": lambda: np.roll(np.eye(12), 1, 0),
        "rotations": lambda: scipy.linalg.block_diag([[0, -1], [1, 0]], 2, [[0, 1], [-1, 0]], [[1, -3], [3, 1]]),
        "large": lambda: drawn((300, 300), dtype),
    }
    check_eig(matrices[case]().astype(dtype), dtype)


@over([(2, 6, 6), (40, 40)], float32=[0])
def test_eig_balances_rows_against_columns(device, case, dtype):
    """Without that, the error would follow the largest element, which is 2^40 times the eigenvalues."""
    a, units = drawn(case, dtype), 2 ** np.linspace(0, 40, case[-1]).round()
    expected = np.linalg.eigvals(wide(a))
    found = wide(linalg.eigvals(frit.asarray((a * units / units[:, None]).astype(dtype))))
    nearest = np.abs(found[..., None, :] - expected[..., None]).min(-1)
    assert_near(nearest, np.zeros(case[:-1]), dtype, scale=np.abs(expected).max() * 4)


def check_eig_and_schur_forms(case, dtype):
    a, b = drawn(case, dtype), with_spectrum(case, dtype, np.linspace(1, 2, case[-1]))
    for right in (None, b):
        pair = frit.asarray(a), None if right is None else frit.asarray(right)
        w, v = map(wide, linalg.eig(*pair))
        assert_near(wide(a) @ v, (v if right is None else right @ v) * w[..., None, :], dtype)
        assert_near(np.linalg.norm(v, axis=-2), np.ones(w.shape), dtype)
        expected = np.linalg.eigvals(wide(a) if right is None else np.linalg.solve(wide(right), wide(a)))
        nearest = np.abs(wide(linalg.eigvals(*pair))[..., None, :] - expected[..., None]).min(-1, initial=np.inf)
        assert_near(nearest, np.zeros(w.shape), dtype, scale=np.abs(expected).max(initial=0) * 4)
    for output in ("real", "complex"):
        t, z = map(wide, linalg.schur(frit.asarray(a), output))
        aa, bb, q, zz = map(wide, linalg.qz(frit.asarray(a), frit.asarray(b), output))
        for left, form, right, matrix in [(z, t, z, a), (q, aa, zz, a), (q, bb, zz, b)]:
            assert np.iscomplexobj(form) == (output == "complex" or np.iscomplexobj(a))
            assert np.array_equal(form, np.triu(form, 0 if np.iscomplexobj(form) or form is bb else -1))
            assert_near(left @ form @ adjoint(right), matrix, dtype)
            assert_orthonormal(left, dtype)


@over([(5, 3, 3), (2, 20, 20), (0, 0), (1, 1)], float32=[0])
def test_eig_and_schur_forms(device, case, dtype):
    check_eig_and_schur_forms(case, dtype)


@pytest.mark.parametrize(("n", "dtype"), [(256, "float32"), (128, "float64"), (128, "complex64"), (128, "complex128")])
def test_columns_of_whole_kilobytes_on_the_cpu(n, dtype):
    """LAPACK gets these in a copy with gaps between the columns."""
    for shape in [(2, n, n), (n, 70), (70, n), (n + 3, n), (n, n + 3)]:
        check_qr(drawn(shape, dtype), dtype)
        check_svd(drawn(shape, dtype), dtype)
    check_eig_and_schur_forms((2, n, n), dtype)


@over([(2, 1, 30), (0, 3, 6), (4, 0, 3), (0, 0, 1), (1, 1, 0)], float32=[0])
def test_banded_solves(device, case, dtype):
    lower, upper, n = case
    bands, b = drawn((2, lower + upper + 1, n), dtype), drawn((n, 3), dtype)
    bands[:, upper] += 4
    a = np.zeros((2, n, n), dtype)
    for band, j in np.ndindex(bands.shape[1:]):
        if 0 <= band - upper + j < n:
            a[:, band - upper + j, j] = bands[:, band, j]
        else:
            bands[:, band, j] = np.nan
    x = linalg.solve_banded((lower, upper), frit.asarray(bands), frit.asarray(b))
    assert_near(x, np.linalg.solve(wide(a), wide(b)), dtype)


@over([(5, 7, 3), (5, 3, 3)], float32=[1])
def test_norms(device, case, dtype):
    a = with_spectrum(case, dtype, [3, 2, 0.5])
    ours = frit.asarray(a)
    for order in (0, 1, 2, 3.5, -1, np.inf, -np.inf):
        found = linalg.vector_norm(ours, axis=(0, 2), ord=order, keepdims=True)
        assert_near(found, np.linalg.vector_norm(wide(a), axis=(0, 2), ord=order, keepdims=True), dtype)
    for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
        assert_near(linalg.matrix_norm(ours, ord=order), np.linalg.matrix_norm(wide(a), ord=order), dtype)
        if case[-1] == case[-2] or order in (2, -2):
            assert_near(linalg.cond(ours, order), np.linalg.cond(wide(a), order).real, dtype)
    for arguments in [(), (None, 1), (1, -1, True), (np.inf, (2, 0), True)]:
        assert_near(linalg.norm(ours, *arguments), np.linalg.norm(wide(a), *arguments), dtype)


@over([(5, 3, 3)], float32=[0])
def test_functions_that_factor_nothing(device, case, dtype):
    a = with_spectrum(case, dtype, [2, 1, 0.5])
    calls = [
        lambda la, x: la.cross(x, x[0, :, :1], axis=-2),
        lambda la, x: la.outer(x[0, 0], x[:, 1, 1]),
        lambda la, x: la.trace(x, offset=1),
        lambda la, x: la.diagonal(x, offset=-1),
        *(lambda la, x, n=n: la.matrix_power(x, n) for n in (0, 1, 6, -3)),
    ]
    for call in calls:
        found = call(linalg, frit.asarray(a))
        assert found.dtype.name == dtype
        assert_near(found, call(np.linalg, wide(a)), dtype, units=50)
    assert_near(linalg.adjoint(frit.asarray(a)), adjoint(a), dtype)


@over([(2, 9, 9)], float32=[0])
def test_strided_operands_are_read_and_left_alone(device, case, dtype):
    stored = positive_definite(case, dtype)
    ours = frit.asarray(stored)
    for view in (lambda x: x.mT, lambda x: x[::-1, 1::2, 1::2], lambda x: x[1], lambda x: x[:, ::-1, ::-1]):
        a = wide(view(stored))
        assert_near(linalg.cholesky(view(ours)), np.linalg.cholesky(a), dtype)
        assert_near(linalg.solve(view(ours), view(ours)[..., 1:3]), np.linalg.solve(a, a[..., 1:3]), dtype)
    assert np.array_equal(ours.numpy(), stored)


def test_repeated_runs_take_new_values(device, mode):
    for seed in range(5):
        a, b = drawn((5, 3, 3), "float32", seed) + 4 * np.eye(3, dtype="float32"), drawn((3,), "float32", seed)
        assert_near(linalg.solve(frit.asarray(a), frit.asarray(b)), np.linalg.solve(wide(a), b), "float32")


@pytest.mark.parametrize("shape", [(70_000, 2, 2), (20_000, 20)])
def test_many_or_tall_matrices(device, request, shape):
    is_sampled = request.node.callspec.params["device"] in request.config.sampled_devices
    a = drawn((2000, 2, 2) if is_sampled and len(shape) == 3 else shape, "float32")
    q, r = map(wide, linalg.qr(frit.asarray(a)))
    assert_near(q @ r, a, "float32")
    assert_orthonormal(q, "float32")
    if is_sampled:
        return
    gram = (adjoint(a) @ a + np.eye(shape[-1])).astype("float32")
    factor = linalg.cholesky(frit.asarray(gram))
    assert_near(linalg.cho_solve(factor, frit.asarray(gram)), linalg.solve(*[frit.asarray(gram)] * 2), "float32")
    assert_near(linalg.inv(frit.asarray(gram)), np.linalg.inv(wide(gram)), "float32")
    assert_near(linalg.svdvals(frit.asarray(a)), np.linalg.svdvals(wide(a)), "float32")
    assert_near(linalg.eigvalsh(frit.asarray(gram)), np.linalg.eigvalsh(wide(gram)), "float32")
