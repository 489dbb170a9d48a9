"""Matrix functions against SciPy, PyTorch, and the known functions of Jordan forms."""

import math

import numpy as np
import pytest
import scipy.linalg
import torch

import frit
from frit import linalg
from matrix_support import LIMITS, assert_near, draw, rounded, tensor
from matrix_support import dtypes as dtypes
from support import adjoint, counting


def power(t):
    return (
        lambda a: linalg.fractional_matrix_power(a, t),
        lambda a: scipy.linalg.fractional_matrix_power(a, t),
        lambda z, k: math.prod((t - i) / (i + 1) for i in range(k)) * z ** (t - k),
    )


def log_coefficient(z, k):
    return -((-1 / z) ** k) / k if k else np.log(z)


def exp_coefficient(z, k):
    return np.exp(z) / math.factorial(k)


# Ours, SciPy's, and the Taylor coefficient k at z.
FUNCTIONS = {
    "expm": (linalg.expm, scipy.linalg.expm, exp_coefficient),
    "logm": (linalg.logm, scipy.linalg.logm, log_coefficient),
    "sqrtm": (linalg.sqrtm, scipy.linalg.sqrtm, power(0.5)[2]),
    "signm": (linalg.signm, scipy.linalg.signm, lambda z, k: np.sign(z.real) * (k == 0)),
    "power 0.3": power(0.3),
    "power 2.7": power(2.7),
    "power -1.4": power(-1.4),
    "funm exp": (lambda a: linalg.funm(a, frit.exp), scipy.linalg.expm, exp_coefficient),
    "funm log": (lambda a: linalg.funm(a, np.log), scipy.linalg.logm, log_coefficient),
}
each_function = pytest.mark.parametrize("name", FUNCTIONS)


def jordan(blocks, coefficient=lambda z, k: [z, 1, 0][min(k, 2)]):
    """The Jordan form with these eigenvalues and sizes, or its function."""
    parts = (sum(coefficient(complex(z), k) * np.eye(n, k=k) for k in range(n)) for z, n in blocks)
    return np.real_if_close(scipy.linalg.block_diag(*parts))


def disguised(a):
    basis = np.linalg.qr(draw(a.shape)).Q @ (np.eye(len(a)) + 0.2 * np.triu(draw(a.shape, seed=1), 1))
    return basis @ a @ np.linalg.inv(basis)


def well_placed(name, shape, dtype):
    """Matrices whose eigenvalues are clear of the function's singularities."""
    centres = (-1.0) ** np.arange(shape[-1]) if name == "signm" else np.ones(shape[-1])
    return rounded(0.5 * draw(shape, dtype) + 3 * np.diag(centres), dtype)


@each_function
def test_values_and_gradients(device, dtypes, name):
    function, reference, _ = FUNCTIONS[name]
    for dtype in dtypes:
        a, seed = well_placed(name, (2, 4, 4), dtype), draw((2, 4, 4), dtype, 1)
        x = tensor(a.mT, dtype, requires_grad=True)
        result = function(x.mT)
        assert (result.dtype, result.device) == (x.dtype, device)
        assert_near(result, np.stack([reference(matrix) for matrix in a]), LIMITS[dtype])
        result.backward(tensor(seed, dtype))
        doubled = np.block([[a, adjoint(seed)], [np.zeros_like(a), a]])
        expected = adjoint(np.stack([reference(matrix)[:4, 4:] for matrix in doubled]))
        assert_near(x.grad.mT, expected, LIMITS[dtype] * 10)


@each_function
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_second_and_forward_derivatives(name, dtype):
    function = FUNCTIONS[name][0]
    a, direction = well_placed(name, (2, 2), dtype), draw((2, 2), dtype, 1)
    frit.gradcheck(function, [tensor(a)], order=2)
    difference = (function(tensor(a + 1e-6 * direction)) - function(tensor(a - 1e-6 * direction))) / 2e-6
    assert_near(frit.jvp(function, [tensor(a)], [tensor(direction)])[1], difference, 1e-6)


@each_function
@pytest.mark.parametrize(
    "blocks",
    [[(2, 2)], [(3, 12)], [(1, 3), (1, 2), (4, 2), (1.001, 1)], [(2, 1)] * 4, [(2 + 1j, 3), (2 - 1j, 3), (-1 + 2j, 2)]],
    ids=["two", "twelve", "mixed", "repeated", "complex"],
)
def test_defective_matrices(name, blocks):
    function, _, coefficient = FUNCTIONS[name]
    assert_near(function(tensor(jordan(blocks))), jordan(blocks, coefficient), 1e-13)
    assert_near(function(tensor(disguised(jordan(blocks)))), disguised(jordan(blocks, coefficient)), 1e-11)


@pytest.mark.parametrize("name", ["logm", "sqrtm", "power 0.3", "power -1.4"])
@pytest.mark.parametrize("blocks", [[(-2, 1), (3, 1)], [(-1, 1)] * 3 + [(2, 1)], [(-1, 2), (2, 1)], [(-3, 5)]], ids=str)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_negative_eigenvalues_stay_on_one_branch(name, blocks, dtype):
    function, _, coefficient = FUNCTIONS[name]
    phases = np.exp(1j * np.arange(len(jordan(blocks)))) if dtype == "complex128" else np.ones(1)
    x = tensor(disguised(jordan(blocks)) * phases / phases[:, None], requires_grad=True)
    result = function(x)
    assert result.dtype == frit.complex128
    assert_near(result, disguised(jordan(blocks, coefficient)) * phases / phases[:, None], 1e-11)
    (linalg.trace(result) * (1 + 1j)).real.backward()
    slope = (
        disguised(jordan(blocks, lambda z, k: (k + 1) * coefficient(z, k + 1) * (1 + 1j))) * phases / phases[:, None]
    )
    assert_near(x.grad, adjoint(slope if dtype == "complex128" else slope.real), 1e-9)


@each_function
def test_matrices_far_from_normal(name):
    function, _, coefficient = FUNCTIONS[name]
    for first, second in [(1, 2), (1e-9, 1), (2, 2 + 1e-9)]:
        upper, lower = coefficient(complex(first), 0), coefficient(complex(second), 0)
        gap = second - first
        slope = coefficient(first + gap / 2 + 0j, 1) if gap < 1e-3 else (lower - upper) / gap
        result = function(tensor([[first, 1e8], [0, second]], "float64")).numpy()
        np.testing.assert_allclose(result, [[upper, 1e8 * slope], [0, lower]], rtol=1e-12)


@pytest.mark.parametrize("name", ["logm", "sqrtm", "power 0.3", "funm exp", "funm log"])
def test_large_matrices(name):
    function, reference, _ = FUNCTIONS[name]
    grcar = sum(np.eye(40, k=k) for k in range(4)) - np.eye(40, k=-1)
    bidiagonal = np.diag(np.linspace(1, 6, 40)) + 2 * np.eye(40, k=1)
    for a in [grcar, bidiagonal, draw((70, 70)) / 3 + 4 * np.eye(70)]:
        # No series of the logarithm covers Grcar's spectrum, so the recurrence loses digits, as in SciPy's funm.
        limit = 1e-10 if a is grcar and name == "funm log" else 1e-11
        assert_near(function(tensor(a)), reference(a), limit)


def test_nearly_singular_matrices():
    hilbert = scipy.linalg.hilbert(11)
    root = linalg.sqrtm(tensor(hilbert))
    assert_near(root @ root, hilbert, 1e-14)
    assert_near(linalg.expm(linalg.logm(tensor(hilbert))), hilbert, 1e-13)
    graded = scipy.linalg.block_diag(1e20 * hilbert[:2, :2], hilbert[:2, :2])
    assert_near(linalg.sqrtm(tensor(graded))[2:, 2:], scipy.linalg.sqrtm(hilbert[:2, :2]), 1e-14)
    assert_near(linalg.sqrtm(tensor(np.diag([1, -1e-20])))[1, 1], np.array(1e-10j), 1e-15)


@pytest.mark.parametrize("t", [0.5, 0.6, 1.5])
def test_powers_of_singular_matrices(t):
    projector = np.array([[0.0, 1, 1], [0, 1, 1], [0, 0, 0]])
    assert_near(linalg.fractional_matrix_power(tensor(projector), t), projector, 1e-14)
    assert_near(linalg.fractional_matrix_power(tensor(np.zeros((3, 3))), t), np.zeros((3, 3)), 0)
    for n in range(3, 30):
        u, s, _ = np.linalg.svd(np.ones((n, 1)) if n % 2 else draw((n, 2)), full_matrices=False)
        result = linalg.fractional_matrix_power(tensor(u * s @ u.T), t)
        assert_near(result, u * s**t @ u.T, 1e-7)
        assert result.dtype == frit.float64


def test_whole_powers_stay_on_the_device(device):
    a = well_placed("power", (4, 4), "float32")
    with counting() as counts:
        assert_near(linalg.fractional_matrix_power(tensor(a, "float32"), 3), np.linalg.matrix_power(a, 3), 1e-6)
    assert counts.cpu_fallbacks == 0


def test_funm_of_other_functions():
    symmetric = draw((6, 6)) + draw((6, 6)).T
    w, v = np.linalg.eigh(symmetric)
    for eigenvalues in (w, np.round(w / 3)):
        assert_near(linalg.funm(tensor(v * eigenvalues @ v.T), frit.abs), v * abs(eigenvalues) @ v.T, 1e-13)
    assert_near(linalg.funm(tensor(symmetric), lambda z: frit.exp(1j * z)), scipy.linalg.expm(1j * symmetric), 1e-13)
    assert abs(linalg.funm(tensor(jordan([(0, 2)])), lambda z: z * z).numpy()).max() < 1e-20
    a = 30 * jordan([(0.1, 8)])
    weak_pole = linalg.funm(tensor(a), lambda z: frit.exp(z) + 1e-6 / z)
    assert_near(weak_pole, scipy.linalg.expm(a) + 1e-6 * np.linalg.inv(a), 1e-12)


def test_expm_of_any_norm(device, dtypes):
    for dtype in dtypes:
        a = rounded(draw((6, 4, 4), dtype) * np.array([0, 1e-8, 0.1, 1, 4, 12])[:, None, None], dtype)
        seed = draw(a.shape, dtype, 1)
        x, reference = tensor(a, dtype, requires_grad=True), torch.tensor(a, requires_grad=True)
        with counting() as counts, frit.autocast(frit.bfloat16):
            result = linalg.expm(x)
        assert (counts.cpu_fallbacks, counts.waits) == (0, 1)
        assert_near(result, scipy.linalg.expm(a), LIMITS[dtype])
        result.backward(tensor(seed, dtype))
        torch.linalg.matrix_exp(reference).backward(torch.tensor(seed))
        assert_near(x.grad, reference.grad, LIMITS[dtype])


def test_expm_of_stiff_systems(device):
    a = np.array([[[-1e7, 1], [0, -1]], [[-1e30, 0], [0, 2]], [[1, 1e8], [0, -1]], [[-30, 0], [1, -31]]])
    e = math.e
    expected = [[[0, 1e-7 / e], [0, 1 / e]], [[0, 0], [0, e * e]], [[e, 1e8 * math.sinh(1)], [0, 1 / e]]]
    expected.append(scipy.linalg.expm(a[3]))
    np.testing.assert_allclose(linalg.expm(tensor(a, "float32")).numpy(), expected, rtol=3e-5, atol=1e-30)


@pytest.mark.parametrize("shape", [(2, 4, 4), (5, 3), (3, 5)], ids=str)
def test_polar(device, dtypes, shape):
    for dtype, side in zip(dtypes, ["right", "left", "left", "right"], strict=False):
        a = draw(shape, dtype)
        x, reference = tensor(a, dtype, requires_grad=True), torch.tensor(a, requires_grad=True)
        with counting() as counts:
            parts = linalg.polar(x, side)
        assert counts.cpu_fallbacks == 0
        for found, expected in zip(parts, scipy.linalg.polar(a, side), strict=True):
            assert_near(found, expected, LIMITS[dtype])
        w, s, vh = torch.linalg.svd(reference, full_matrices=False)
        basis = vh.mH if side == "right" else w
        seeds = [draw(part.shape, dtype, 1) for part in parts]
        expected = torch.autograd.grad(
            [w @ vh, basis * s[..., None, :] @ basis.mH], reference, [torch.tensor(seed) for seed in seeds]
        )
        assert_near(
            frit.grad(list(parts), x, [tensor(seed, dtype) for seed in seeds])[0], expected[0], 5 * LIMITS[dtype]
        )


def test_polar_of_rotations_and_singular_matrices():
    for a in (np.eye(3), np.linalg.qr(draw((4, 2), "complex128")).Q):
        frit.gradcheck(lambda x: linalg.polar(x).u, [tensor(a)])
    frit.gradcheck(lambda x: linalg.polar(x).u, [tensor(draw((3, 2)))], order=2)
    a = draw((4, 2)) @ draw((2, 4))
    u, p = linalg.polar(tensor(a))
    assert_near(u @ p, a, 1e-14)
    assert_near(u.mT @ u, np.eye(4), 1e-14)


@each_function
def test_shapes_dtypes_and_nan(device, name):
    function, op = FUNCTIONS[name][0], name.split()[0]
    for shape in [(0, 0), (0, 3, 3), (2, 0, 0)]:
        assert function(frit.zeros(shape)).shape == shape
    assert function(frit.asarray([[2]])).dtype == frit.float32
    for shape in [(3,), (2, 3)]:
        with pytest.raises(frit.ShapeError, match=op):
            function(frit.ones(shape))
    a = np.tile(np.eye(2, dtype="float32"), (2, 3, 1, 1))
    a[1, 2, 0, 1] = np.nan
    with pytest.raises(frit.LinAlgError, match=rf"{op}: the matrix at batch index \[1, 2\] holds NaN"):
        function(tensor(a))


def test_unchecked_nan_spoils_only_its_matrix(device):
    a = tensor([np.eye(2), [[1, np.inf], [0, 1]]], "float32")
    for result, factor in [(linalg.expm(a, check=False), math.e), (linalg.polar(a, check=False).p, 1)]:
        np.testing.assert_allclose(result.numpy(), [factor * np.eye(2), np.full((2, 2), np.nan)], atol=1e-6)


@pytest.mark.parametrize(
    ("function", "matrix", "message"),
    [
        (linalg.logm, [[1, 2], [0, 0]], "is singular"),
        (power(-0.5)[0], [[1, 2], [0, 0]], "is singular"),
        (linalg.sqrtm, [[0, 1], [0, 0]], "is singular, and its eigenvalue zero is defective"),
        (linalg.signm, [[0, 1], [-1, 0]], "has an eigenvalue on the imaginary axis"),
        (power(2000.5)[0], [[2, 0], [0, 1]], "has a result that overflows"),
        (lambda a: linalg.funm(a, frit.log), [[1, 2], [0, 0]], "has an eigenvalue at which the function is not finite"),
        (lambda a: linalg.funm(a, frit.abs), [[1, 2], [0, 1]], ".* the function is not analytic"),
        (lambda a: linalg.funm(a, frit.sqrt), [[0, 1], [0, 0]], ".* the function is not analytic"),
    ],
)
def test_undefined_results_are_reported(function, matrix, message):
    batch = np.tile(np.eye(2), (300, 1, 1))
    batch[[200, 290]] = matrix
    with pytest.raises(frit.LinAlgError, match=rf"batch index \[200\] {message}"):
        function(tensor(batch))


def test_missing_gradients_and_bad_functions_are_reported():
    x = tensor([[1.0, 0], [0, 0]], requires_grad=True)
    with pytest.raises(frit.LinAlgError, match="sqrtm: the matrix is singular, where the function has no gradient"):
        linalg.sqrtm(x).sum().backward()
    with pytest.raises(frit.AutogradError, match="tensors within the function"):
        linalg.funm(x.detach(), lambda z: z * x[0, 0])
    with pytest.raises(frit.ShapeError, match="must map each element"):
        linalg.funm(x, frit.sum)
    with pytest.raises(frit.DTypeError, match="must keep double precision"):
        linalg.funm(x, lambda z: z.to(frit.complex64))
    with pytest.raises(ZeroDivisionError):
        linalg.funm(x, lambda z: 1 / 0)
    with pytest.raises(frit.ValueError, match="needs a power"):
        linalg.fractional_matrix_power(x, math.nan)


def test_cpu_fallbacks_are_counted(device):
    with counting() as counts:
        linalg.logm(frit.eye(2))
    assert counts.cpu_fallbacks == (device.type != "cpu")
