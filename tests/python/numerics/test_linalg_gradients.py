"""First and second derivatives of linear algebra, against PyTorch in float64."""

import functools

import numpy as np
import pytest
import torch

import frit
from frit import linalg
from linalg_support import assert_near, drawn, positive_definite, wide, with_spectrum
from support import adjoint, has

TL = torch.linalg


def h(x):
    return linalg.adjoint(x) if isinstance(x, frit.Tensor) else x.mH


def matrix(*shape):
    return lambda dtype: with_spectrum(shape, dtype, np.linspace(3, 1, min(shape[-2:])))


def hermitian(*shape):
    return lambda dtype: positive_definite(shape, dtype)


def anything(*shape):
    return lambda dtype: drawn(shape, dtype, 5)


def triangle(*shape):
    return lambda dtype: (drawn(shape, dtype) / 4 + 2 * np.eye(shape[-1])).astype(dtype)


def separated(*shape):
    """Eigenvalues that are far apart, and for a real matrix complex too."""
    base = np.array([[1, -2, 0], [2, 1, 0], [0, 0, -3]])
    return lambda dtype: (drawn(shape, dtype) / 4 + base).astype(dtype)


# Vectors have no unique signs or phases, so each case looks at what does not depend on those.
def of_svd(u, s, vh):
    weights = s[..., None, :] ** 2
    return [(u * weights) @ vh, (u * weights) @ h(u), h(vh) @ (weights.mT * vh)]


def of_eigh(w, v):
    return [w, (v * w[..., None, :] ** 2) @ h(v), abs(v[..., 0]) ** 2]


def of_eig(w, v):
    return [(w**3).sum(-1), (v * w[..., None, :]) @ h(v)]


def of_full(q, k):
    return q[..., k:] @ h(q[..., k:])


def of_complement(a):
    return torch.eye(a.shape[-2]) - a @ TL.pinv(a)


def torch_generalized_eigh(a, b):
    inverse = TL.inv(TL.cholesky(b))
    w, v = TL.eigh(inverse @ a @ inverse.mH)
    return w, inverse.mH @ v


def torch_banded(bands, b):
    return TL.solve(sum(torch.diag_embed(bands[1 - k, max(k, 0) : 5 + min(k, 0)], k) for k in (1, 0, -1, -2)), b)


def same(function, *inputs):
    return functools.partial(function, linalg), functools.partial(function, TL), inputs


CASES = {
    "solve": same(lambda la, a, b: la.solve(a, b), matrix(2, 4, 4), anything(3, 1, 4, 2)),
    "solve-vector": same(lambda la, a, b: la.solve(a, b), matrix(4, 4), anything(4)),
    "inv": same(lambda la, a: la.inv(a), matrix(2, 4, 4)),
    "det": same(lambda la, a: la.det(a), matrix(2, 4, 4)),
    "slogdet": same(lambda la, a: la.slogdet(a), matrix(2, 4, 4)),
    "cholesky": same(lambda la, a: la.cholesky(a @ h(a)), matrix(2, 4, 4)),
    "cholesky-upper": same(lambda la, a: la.cholesky(a @ h(a), upper=True), matrix(4, 4)),
    "cho_solve": (
        lambda a, b: linalg.cho_solve(a, b),
        lambda a, b: torch.cholesky_solve(b, a.tril()),
        (triangle(4, 4), anything(2, 4, 2)),
    ),
    "triangular": (
        lambda a, b: [linalg.solve_triangular(a, b, "C"), linalg.solve_triangular(a, b, 0, True, True)],
        lambda a, b: [TL.solve_triangular(t, b, upper=False, unitriangular=t is a) for t in (a.mH, a)],
        (triangle(2, 4, 4), anything(4, 3)),
    ),
    "lu_solve": (
        lambda a, b: linalg.lu_solve(linalg.lu_factor(a), b, "C"),
        lambda a, b: TL.solve(a.mH, b),
        (matrix(2, 4, 4), anything(4, 3)),
    ),
    "lu-tall": same(lambda la, a: la.lu(a)[1:], matrix(2, 5, 3)),
    "lu-wide": same(lambda la, a: la.lu(a)[1:], matrix(2, 3, 5)),
    "qr-tall": same(lambda la, a: la.qr(a), matrix(2, 5, 3)),
    "qr-wide": same(lambda la, a: la.qr(a), matrix(2, 3, 5)),
    "qr-r": (lambda a: linalg.qr(a, mode="r"), lambda a: TL.qr(a).R, (matrix(5, 3),)),
    "qr-complete": (lambda a: of_full(linalg.qr(a, mode="complete").Q, 3), of_complement, (matrix(5, 3),)),
    "svd-tall": same(lambda la, a: of_svd(*la.svd(a, full_matrices=False)), matrix(2, 5, 3)),
    "svd-wide": same(lambda la, a: of_svd(*la.svd(a, full_matrices=False)), matrix(2, 3, 5)),
    "svd-full": (lambda a: of_full(linalg.svd(a).U, 3), of_complement, (matrix(5, 3),)),
    "svdvals": same(lambda la, a: la.svdvals(a), matrix(2, 5, 3)),
    "eigh": same(lambda la, a: of_eigh(*la.eigh(a + h(a))), hermitian(2, 4, 4)),
    "eigvalsh": same(lambda la, a: la.eigvalsh(a + h(a)), hermitian(2, 4, 4)),
    "eigh-generalized": (
        lambda a, b: of_eigh(*linalg.eigh(a + h(a), b + h(b), lower=False)),
        lambda a, b: of_eigh(*torch_generalized_eigh(a + h(a), b + h(b))),
        (anything(2, 4, 4), hermitian(4, 4)),
    ),
    "eig": same(lambda la, a: of_eig(*la.eig(a)), separated(2, 3, 3)),
    "eigvals": same(lambda la, a: (la.eigvals(a) ** 3).sum(-1), separated(2, 3, 3)),
    "eig-generalized": (
        lambda a, b: of_eig(*linalg.eig(a, b)),
        lambda a, b: of_eig(*TL.eig(TL.solve(b, a))),
        (separated(3, 3), triangle(3, 3)),
    ),
    "pinv-tall": same(lambda la, a: la.pinv(a), matrix(2, 5, 3)),
    "pinv-deficient": same(lambda la, a, b: la.pinv(a @ b, rtol=1e-4), matrix(4, 2), matrix(2, 5)),
    "lstsq": (
        lambda a, b: linalg.lstsq(a, b)[:2],
        lambda a, b: [TL.pinv(a) @ b, (abs(of_complement(a) @ b) ** 2).sum(-2)],
        (matrix(2, 5, 3), anything(5, 2)),
    ),
    "banded": (lambda ab, b: linalg.solve_banded((2, 1), ab + frit.eye(4, 1, k=-1) * 5, b),
               lambda ab, b: torch_banded(ab + torch.eye(4)[:, 1:2] * 5, b), (anything(4, 5), anything(2, 5, 3))),
    "vector_norm": same(lambda la, a: [la.vector_norm(a, dim=1, ord=p) for p in (2, 3, 0.5)], triangle(4, 4)),
    "matrix_norm": same(lambda la, a: [la.matrix_norm(a, ord=p) for p in ("fro", "nuc", 2, 1)], matrix(2, 5, 3)),
    "cond": (
        lambda a: [linalg.cond(a), linalg.cond(a, "fro")],
        lambda a: [TL.cond(a), TL.matrix_norm(a) * TL.matrix_norm(TL.inv(a))],
        (matrix(2, 4, 4),),
    ),
    "matrix_power": same(lambda la, a: la.matrix_power(a, -3), matrix(2, 4, 4)),
}  # fmt: skip


def pytest_generate_tests(metafunc):
    if "case" not in metafunc.fixturenames:
        return
    rows = []
    for device in metafunc.config.devices:
        dtypes = ("float64", "complex128") if has(device, "float64") else ("float32", "complex64")
        is_sampled = device in metafunc.config.sampled_devices
        for case in ["cholesky-upper"] if is_sampled else CASES:
            rows += [(device, case, dtype) for dtype in dtypes[: 1 if is_sampled else 2]]
    metafunc.parametrize(("device", "case", "dtype"), rows, indirect=["device"])


def derivatives(library, function, inputs, place):
    """The results, the gradient of a loss on them, and that of a loss on the gradient."""

    def loss(results, seed):
        weights = [place(drawn(tuple(x.shape), str(x.dtype).split(".")[-1], seed).round(1)) for x in results]
        terms = [(x * w).real if x.is_complex() else x * w for x, w in zip(results, weights, strict=True)]
        return sum(term.sum() for term in terms)

    results = function(*inputs)
    results = list(results) if isinstance(results, tuple | list) else [results]
    plain = library.autograd.grad(loss(results, 7), inputs, retain_graph=True)
    first = library.autograd.grad(loss(results, 7), inputs, create_graph=True)
    return [*results, *plain, *first, *library.autograd.grad(loss(first, 8), inputs)]


def test_derivatives(device, case, dtype):
    ours, theirs, makers = CASES[case]
    arrays = [make(dtype) for make in makers]
    actual = derivatives(frit, ours, [frit.asarray(x, requires_grad=True) for x in arrays], frit.asarray)
    expected = derivatives(torch, theirs, [torch.tensor(wide(x), requires_grad=True) for x in arrays], torch.tensor)
    for result, wanted in zip(actual, expected, strict=True):
        wanted = wanted.numpy(force=True)
        assert_near(result, wanted, dtype, units=200, scale=max(np.abs(wanted).max(), 1))


def gradient(function, a):
    x = frit.asarray(a, requires_grad=True)
    function(x).sum().backward()
    return x.grad


def test_a_hermitian_matrix_gets_a_hermitian_gradient(device):
    a = positive_definite((4, 4), "float32")
    for function in (lambda la, x: la.cholesky(x), lambda la, x: la.eigh(x)[1][0] ** 4):
        exact = torch.tensor(wide(a), requires_grad=True)
        function(TL, exact).sum().backward()
        assert_near(gradient(functools.partial(function, linalg), a), exact.grad.numpy(), "float32", units=50)


def test_singular_matrices_have_cofactors(device):
    a = np.array([[[1, 2], [2, 4]], [[0, 0], [0, 0]], [[1e6, 0], [0, 0]]], "float32")
    cofactors = [[[4, -2], [-2, 1]], [[0, 0], [0, 0]], [[0, 0], [0, 1e6]]]
    for actual, expected in zip(gradient(linalg.det, a).numpy(), cofactors, strict=True):
        assert_near(actual, expected, "float32", scale=max(np.max(expected), 1))


def test_an_unchecked_failure_has_no_finite_gradient():
    found = gradient(lambda x: linalg.cholesky(x, check=False), np.stack([np.eye(2), -np.eye(2)]))
    assert np.isnan(found.numpy()).all((1, 2)).tolist() == [False, True]


def test_equal_values_and_zeros_have_gradients():
    identity = np.eye(3)
    for function in (linalg.svdvals, linalg.eigvalsh, lambda x: linalg.svd(x).S, lambda x: linalg.eigvals(x).real):
        assert_near(gradient(function, identity), identity, "float64")
    assert_near(gradient(linalg.pinv, identity), -np.ones((3, 3)), "float64")
    assert gradient(linalg.vector_norm, np.zeros(3)).tolist() == [0, 0, 0]
    for function in (linalg.det, linalg.inv, linalg.cholesky, linalg.svdvals, linalg.eigvalsh, linalg.pinv):
        assert gradient(function, np.zeros((2, 0, 0))).shape == (2, 0, 0)


def test_a_large_solve_has_the_same_gradient():
    a, b = matrix(256, 256)("complex128"), drawn((256, 1), "complex128")
    by_b = np.linalg.solve(adjoint(a), np.ones((256, 1)))
    found = gradient(lambda x: linalg.solve(x, frit.asarray(b)).real, a)
    assert_near(found, -by_b @ adjoint(np.linalg.solve(a, b)), "float64")


def test_forward_derivatives():
    a, direction = matrix(4, 4)("float64"), drawn((4, 4), "float64")
    for function in (lambda la, x: la.det(x), lambda la, x: la.qr(x).Q, lambda la, x: la.svd(x).U ** 2):
        actual = frit.jvp(functools.partial(function, linalg), frit.asarray(a), frit.asarray(direction))[1]
        theirs = functools.partial(function, TL)
        expected = torch.autograd.functional.jvp(theirs, torch.tensor(a), torch.tensor(direction))[1]
        assert_near(actual, expected.numpy(), "float64", units=100)


def test_schur_forms_refuse_gradients():
    for function in (lambda x: linalg.schur(x).T, lambda x: linalg.qz(x.detach(), x).Z):
        with pytest.raises(frit.AutogradError, match="has no gradient"):
            gradient(function, np.eye(2))
