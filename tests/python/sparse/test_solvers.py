"""Iterative solvers and linear operators, against SciPy and dense solves."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as scipy_linalg
import torch

import frit
from cuda_support import compiles
from frit.sparse import from_scipy
from frit.sparse import linalg as sl
from solver_problems import (
    definite,
    dense,
    draw,
    dtypes_for,
    error,
    general,
    is_single,
    neumann,
    poisson,
    second_differences,
)
from support import counting, is_sampled

KRYLOV = ["cg", "minres", "bicgstab", "cgs", "qmr", "gmres", "lgmres"]
METHODS = [*KRYLOV, "jacobi", "sor"]


def matrix_for(method, side, dtype="float64"):
    return (definite if method in ("cg", "minres") else general)(side, dtype)


def tolerance(dtype):
    return 1e-5 if is_single(dtype) else 1e-11


@pytest.mark.parametrize("method", METHODS)
def test_solution_and_gradients_match_a_dense_solve(device, method, pytestconfig):
    for dtype in dtypes_for(device, pytestconfig):
        a, b, seed = matrix_for(method, 7, dtype), draw(49, dtype), draw(49, dtype, seed=2)
        values, side = frit.asarray(a.data, requires_grad=True), frit.asarray(b, requires_grad=True)
        with counting() as grown:
            found = getattr(sl, method)(from_scipy(a).with_values(values), side, rtol=tolerance(dtype))
            found.x.backward(frit.asarray(seed))
        x, y = np.linalg.solve(dense(a), b), np.linalg.solve(dense(a).conj().T, seed)
        assert (found.x.dtype.name, found.x.device, found[1], grown.cpu_fallbacks) == (dtype, device, 0, 0)
        assert found.residual <= tolerance(dtype)
        assert error(dense(a) @ found.x.numpy(), b) == pytest.approx(found.residual, abs=tolerance(dtype) / 30)
        assert error(found.x, x) < 10 * tolerance(dtype)
        assert error(side.grad, y) < 10 * tolerance(dtype)
        assert error(values.grad, -np.outer(y, x.conj())[a.nonzero()]) < 10 * tolerance(dtype)


@pytest.mark.parametrize("method", KRYLOV)
def test_iterates_are_scipys(method):
    a, b = matrix_for(method, 9), draw(81)
    cycles = {"gmres": {"restart": 4, "maxiter": 2}, "lgmres": {"inner_m": 2, "outer_k": 1, "maxiter": 3}}
    options = cycles.get(method, {"maxiter": 8})
    x, info = getattr(sl, method)(from_scipy(a), frit.asarray(b), rtol=1e-14, check=False, **options)
    assert info == 8
    assert error(x, getattr(scipy_linalg, method)(a, b, rtol=1e-14, **options)[0]) < 1e-12


def test_relaxations_take_the_textbook_steps():
    a, b = general(5), draw(25)
    full = dense(a)
    for solve, part in [(sl.jacobi, np.zeros_like(full)), (sl.sor, np.tril(full, -1))]:
        x = np.zeros(25)
        for _ in range(3):
            x += np.linalg.solve(part + np.diag(np.diag(full)) / 0.8, b - full @ x)
        assert error(solve(from_scipy(a), frit.asarray(b), maxiter=3, omega=0.8, check=False).x, x) < 1e-13


@pytest.mark.parametrize("method", KRYLOV)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_preconditioner_saves_iterations_and_changes_no_gradient(method, dtype):
    scales = sp.diags_array(np.logspace(0, 1.5, 36))
    a, b = (scales @ matrix_for(method, 6, dtype) @ scales).tocsr(), draw(36, dtype)
    matrix, side = from_scipy(a), frit.asarray(b, requires_grad=True)
    m = (sl.ichol if method in ("cg", "minres") else sl.ilu)(matrix)
    found = getattr(sl, method)(matrix, side, rtol=1e-10, M=m, maxiter=12)
    found.x.backward(frit.asarray(b))
    assert found.iterations <= 12
    assert error(found.x, np.linalg.solve(dense(a), b)) < 1e-8
    assert error(side.grad, np.linalg.solve(dense(a).conj().T, b)) < 1e-8


def test_steps_past_the_end_do_no_harm(device, pytestconfig):
    for method in ["cg", "gmres"] if is_sampled(device, pytestconfig) else METHODS:
        # One step is exact, so all later ones divide zero by zero.
        b = draw(49, "float32")
        found = getattr(sl, method)(from_scipy(2 * sp.eye_array(49, dtype="float32")), frit.asarray(b))
        assert found.iterations == 1
        assert error(found.x, b / 2) < 1e-6


def test_cg_repeats_one_plan_and_seldom_waits_for_a_gpu(device):
    a, b = from_scipy(second_differences(100).astype("float32")), frit.asarray(draw(100, "float32"))
    sl.cg(a, b, rtol=0, maxiter=48, check=False)
    with counting() as grown:
        found = sl.cg(a, b, rtol=0, maxiter=80, check=False)
    assert (found.iterations, found.converged) == (80, False)
    assert (grown.plans_built, grown.kernels_compiled) == (0, 0)
    assert grown.waits <= (85 if device.type == "cpu" else 10)
    assert grown.kernels_launched <= 8 * 80


@pytest.mark.parametrize("method", KRYLOV)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_gradients_reach_a_dense_matrix_and_what_a_function_uses(method, dtype):
    base, b, seed = dense(matrix_for(method, 4, dtype)), draw((16, 2), dtype), draw((16, 2), dtype, seed=3)
    shift = torch.tensor(draw(16), requires_grad=True)
    torch.linalg.solve(torch.tensor(base) + shift.exp().diag(), torch.tensor(b)).backward(torch.tensor(seed))
    matrix = frit.asarray(base)
    for make in [
        lambda s: matrix + frit.diag(s.exp()),
        lambda s: sl.LinearOperator((16, 16), lambda x: matrix @ x + s.exp() * x),
    ]:
        own = frit.asarray(draw(16), requires_grad=True)
        getattr(sl, method)(make(own), frit.asarray(b), rtol=1e-12).x.backward(frit.asarray(seed))
        assert error(own.grad, shift.grad.numpy()) < 1e-10


def test_a_gradient_uses_the_tensors_of_its_own_solve(device):
    a, b = general(7, "float32"), draw(49, "float32")
    matrix, factors, total = from_scipy(a), [frit.asarray(value, requires_grad=True) for value in (1.0, 2.0)], 0
    for factor in factors:
        operator = sl.LinearOperator((49, 49), lambda x: factor * (matrix @ x))  # noqa: B023
        total = total + sl.bicgstab(operator, frit.asarray(b)).x.sum()
    total.backward()
    expected = -np.linalg.solve(dense(a), b).sum()
    assert [factor.grad.item() for factor in factors] == pytest.approx([expected, expected / 4], rel=1e-3)


def test_higher_derivatives_are_right_or_refused():
    a = general(2)
    matrix, values, b = from_scipy(a), frit.asarray(a.data), frit.asarray(draw(4))
    frit.autograd.gradcheck(lambda v, b: sl.gmres(matrix.with_values(v), b, rtol=1e-13).x, [values, b], order=2)

    def through_function(factor):
        return sl.gmres(sl.LinearOperator((4, 4), lambda x: factor * (matrix @ x)), b, rtol=1e-13).x

    two = frit.asarray(np.float64(2), requires_grad=True)
    _, tangent = frit.autograd.jvp(through_function, [two.detach()], [frit.ones_like(two)])
    assert error(tangent, -np.linalg.solve(dense(a), b.numpy()) / 4) < 1e-12
    (first,) = frit.autograd.grad(through_function(two).sum(), [two], create_graph=True)
    with pytest.raises(frit.AutogradError, match="no derivative of the gradient"):
        first.backward()


def test_a_function_without_a_derivative_needs_rmatvec():
    a, b = general(4), frit.asarray(draw(16), requires_grad=True)

    def through_numpy(matrix):
        return lambda x: frit.asarray(matrix @ x.numpy())

    opaque = sl.LinearOperator((16, 16), through_numpy(a))
    with pytest.raises(frit.ValueError, match="pass rmatvec"):
        sl.qmr(opaque, b)
    x = sl.gmres(opaque, b).x
    with pytest.raises(frit.AutogradError, match="pass rmatvec"):
        x.sum().backward()
    sl.qmr(sl.LinearOperator((16, 16), through_numpy(a), through_numpy(a.T)), b, rtol=1e-12).x.sum().backward()
    assert error(b.grad, np.linalg.solve(dense(a).T, np.ones(16))) < 1e-10
    (gradient,) = frit.autograd.grad(sl.cg(sl.LinearOperator((16, 16), through_numpy(poisson(4))), b).x.sum(), [b])
    assert error(gradient, np.linalg.solve(dense(poisson(4)), np.ones(16))) < 1e-4


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_operators_multiply_like_their_matrices(dtype):
    a, x, y = draw((5, 3), dtype), draw((3, 2), "complex128"), draw(5, "complex128")
    matrix = frit.asarray(a)
    function = sl.LinearOperator((5, 3), lambda v: matrix @ v)
    for operator in [sl.aslinearoperator(matrix), sl.aslinearoperator(from_scipy(sp.csc_array(a))), function]:
        assert (operator.shape, operator.H.shape, operator.dtype.name) == ((5, 3), (3, 5), dtype)
        assert error(operator @ frit.asarray(x), a @ x) < 1e-14
        assert error(operator.rmatvec(frit.asarray(y)), a.conj().T @ y) < 1e-14


@pytest.mark.parametrize("method", METHODS)
def test_unusual_inputs(method):
    solve, a = getattr(sl, method), matrix_for(method, 4, "float32")
    matrix, b = from_scipy(a.tocsc()), draw((16, 4), "float32")
    expected = np.linalg.solve(dense(a), b)
    assert error(solve(matrix, frit.asarray(b)[:, ::2]).x, expected[:, ::2]) < 1e-4
    for scale in [1e-30, 1e30]:
        assert error(solve(matrix, frit.asarray(b[:, 0]) * scale).x / scale, expected[:, 0]) < 1e-4
    wide = solve(matrix, frit.asarray(b[:, 0] * (1 + 2j), dtype=frit.complex128), rtol=1e-12).x
    assert error(wide, np.linalg.solve(dense(a), (b[:, 0] * (1 + 2j)).astype(complex))) < 1e-11
    assert solve(matrix, frit.asarray(b), frit.asarray(expected)).iterations == 0
    assert solve(matrix, frit.zeros(16), frit.ones(16)).x.tolist() == [0] * 16
    assert solve(matrix, frit.ones(16), atol=5).iterations == 0
    assert solve(matrix, frit.zeros((16, 0))).x.shape == (16, 0)
    assert solve(from_scipy(sp.csr_array((0, 0))), frit.zeros(0)).x.shape == (0,)
    with frit.autocast(frit.bfloat16):
        assert error(solve(matrix, frit.ones(16, dtype=frit.int64)).x, np.linalg.solve(dense(a), np.ones(16))) < 1e-4


def test_a_preconditioner_may_have_another_precision():
    a, b = poisson(6), draw(36)
    for own, other, rtol in [("float64", "float32", 1e-12), ("float32", "float64", 1e-5)]:
        m = sl.ichol(from_scipy(a.astype(other)))
        for solve in [sl.cg, sl.qmr, sl.gmres]:
            x = solve(from_scipy(a.astype(own)), frit.asarray(b.astype(own)), rtol=rtol, M=m).x
            assert x.dtype.name == own
            assert error(x, np.linalg.solve(dense(a), b)) < 30 * rtol


def test_minres_solves_what_cg_refuses(device):
    a, b = (poisson(7) - 2.3 * sp.eye_array(49)).astype("float32"), draw(49, "float32")
    with pytest.raises(frit.LinAlgError, match=r"cg: broke down at iteration \d+.*residual of.*positive definite"):
        sl.cg(from_scipy(a), frit.asarray(b))
    assert error(dense(a) @ sl.minres(from_scipy(a), frit.asarray(b), rtol=1e-4).x.numpy(), b) < 1.1e-4


def test_failures_name_the_iteration_and_the_residual(device, pytestconfig):
    for method in ["cg", "gmres"] if is_sampled(device, pytestconfig) else METHODS:
        solve, b = getattr(sl, method), frit.asarray(draw(49, "float32"))
        a = matrix_for(method, 7, "float32")
        with pytest.raises(
            frit.LinAlgError, match=r"(stalled|not converge) at iteration \d+, with a relative residual of"
        ):
            solve(from_scipy(a), b, rtol=1e-12, maxiter=32)
        with pytest.raises(frit.LinAlgError, match="right-hand side holds NaN"):
            solve(from_scipy(a), b / 0)
        a.data[1] = np.nan
        with pytest.raises(frit.LinAlgError, match=r"met NaN or infinity at iteration \d+"):
            solve(from_scipy(a), b)


@pytest.mark.parametrize("method", METHODS)
def test_a_singular_system_is_solved_only_if_it_can_be(method):
    solve, a, b = getattr(sl, method), neumann(4), draw(16)
    options = {"omega": 0.8} if method == "jacobi" else {}
    sides = np.stack([b - b.mean(), b + 1], axis=1)
    assert error(a @ solve(from_scipy(a), frit.asarray(sides[:, 0]), **options).x.numpy(), sides[:, 0]) <= 1e-5
    with pytest.raises(frit.LinAlgError, match=rf"{method}, column 1: .* at iteration \d+, with a relative residual"):
        solve(from_scipy(a), frit.asarray(sides), **options)


def test_breakdown_and_divergence_are_reported():
    turn, b = frit.asarray([[0.0, 1.0], [-1.0, 0.0]]), frit.asarray([1.0, 0.0])
    for solve in [sl.bicgstab, sl.cgs, sl.qmr]:
        with pytest.raises(frit.LinAlgError, match="broke down at iteration 0"):
            solve(turn, b)
    assert sl.gmres(turn, b).x.tolist() == [0, 1]
    with pytest.raises(frit.LinAlgError, match="stalled"):
        sl.gmres(turn, b, restart=1)
    with pytest.raises(frit.LinAlgError, match="diverged"):
        sl.jacobi(frit.sparse.from_dense([[1.0, 3.0], [3.0, 1.0]]), b)
    with pytest.raises(frit.LinAlgError, match="diagonal is zero or not finite in row 0"):
        sl.sor(frit.sparse.from_dense(turn), b)
    for solve in [sl.cg, sl.minres]:
        with pytest.raises(frit.LinAlgError, match=r"broke down.*preconditioner"):
            solve(frit.eye(2), b, M=-frit.eye(2))


def test_qmr_starts_again_when_its_two_sequences_turn_orthogonal():
    upwind = sp.diags_array([-6.0, 7.0, -1.0], offsets=[-1, 0, 1], shape=(100, 100))
    a, b = sp.kronsum(upwind, second_differences(100), format="csr"), np.ones(10_000)
    assert error(a @ sl.qmr(from_scipy(a), frit.asarray(b), rtol=1e-8, maxiter=9000).x.numpy(), b) < 1.1e-8


def test_bad_arguments():
    a, b = frit.sparse.identity(3), frit.ones(3)
    for kind, message, call in [
        (frit.ShapeError, "needs a square matrix", lambda: sl.cg(frit.ones((3, 2)), b)),
        (frit.ShapeError, "needs a matrix", lambda: sl.cg(b, b)),
        (frit.ShapeError, "with 3 rows", lambda: sl.cg(a, frit.ones(4))),
        (frit.ShapeError, "x0 has shape", lambda: sl.cg(a, b, frit.ones((3, 1)))),
        (frit.ShapeError, "preconditioner has shape", lambda: sl.cg(a, b, M=frit.eye(2))),
        (frit.ShapeError, r"returned shape \[2\]", lambda: sl.LinearOperator((3, 3), lambda x: x[1:])),
        (frit.DTypeError, "preconditioner is complex", lambda: sl.cg(a, b, M=frit.eye(3) * 1j)),
        (frit.DTypeError, "from_scipy", lambda: sl.cg(poisson(2), b)),
        (frit.DeviceError, "b is on webgpu", lambda: sl.cg(a, b.to("webgpu"))),
        (frit.ValueError, "rtol and atol", lambda: sl.cg(a, b, rtol=float("nan"))),
        (frit.ValueError, "maxiter", lambda: sl.cg(a, b, maxiter=0)),
        (frit.ValueError, "restart", lambda: sl.gmres(a, b, restart=0)),
        (frit.ValueError, "outer_k", lambda: sl.lgmres(a, b, outer_k=-1)),
        (frit.ValueError, "omega", lambda: sl.sor(a, b, omega=2)),
        (ZeroDivisionError, "", lambda: sl.cg(sl.LinearOperator((3, 3), lambda x: 1 / 0, dtype=frit.float32), b)),
    ]:
        with pytest.raises(kind, match=message or None):
            call()


def test_kernels_compile_for_cuda():
    a, b = from_scipy(poisson(3)), frit.asarray(draw(9))
    compiles(lambda: [sl.cg(a, b, maxiter=2, check=False).x, sl.gmres(a, b, restart=2, maxiter=1, check=False).x])
