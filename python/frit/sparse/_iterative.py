"""Iterative solvers. They check the true residual, and raise `LinAlgError` where SciPy returns a code."""

from __future__ import annotations

from typing import Protocol

from .. import _core, _signatures
from .._handle import raw, raw_or_none
from .._tensor import Tensor, wrap
from ._matrix import Matrix, raw_matrix
from ._operators import OperatorLike, raw_operator

__all__ = ["Solution", "bicgstab", "cg", "cgs", "gmres", "jacobi", "lgmres", "minres", "qmr", "sor"]


class Solution(tuple[Tensor, int]):
    """SciPy's pair (x, info), where `info` is 0 after convergence, and otherwise the number of iterations."""

    x: Tensor
    iterations: int
    residual: float  # |b - A @ x| / |b|.
    converged: bool


def _solution(x: _core.Tensor, iterations: int, residual: float, converged: bool) -> Solution:
    found = Solution((wrap(x), 0 if converged else max(iterations, 1)))
    found.x, found.iterations, found.residual, found.converged = found[0], iterations, residual, converged
    return found


def _common(
    x0: Tensor | None, rtol: float, atol: float, maxiter: int | None, M: OperatorLike | None, check: bool
) -> _signatures.SolverOptions:
    return raw_or_none(x0), rtol, atol, maxiter, None if M is None else raw_operator(M), check


class _Krylov(Protocol):
    def __call__(
        self,
        A: OperatorLike,
        b: Tensor,
        x0: Tensor | None = None,
        *,
        rtol: float = 1e-5,
        atol: float = 0.0,
        maxiter: int | None = None,
        M: OperatorLike | None = None,
        check: bool = True,
    ) -> Solution: ...


def _krylov(method: _signatures.Krylov, doc: str) -> _Krylov:
    def solve(
        A: OperatorLike,
        b: Tensor,
        x0: Tensor | None = None,
        *,
        rtol: float = 1e-5,
        atol: float = 0.0,
        maxiter: int | None = None,
        M: OperatorLike | None = None,
        check: bool = True,
    ) -> Solution:
        return _solution(*method(raw_operator(A), raw(b), _common(x0, rtol, atol, maxiter, M, check)))

    solve.__name__ = solve.__qualname__ = method.__name__
    solve.__doc__ = doc
    return solve


cg = _krylov(_core.solvers.cg, "Conjugate gradients, for `A` and `M` that are Hermitian and positive definite.")
minres = _krylov(_core.solvers.minres, "The minimal residual method, for a Hermitian `A` and a positive definite `M`.")
bicgstab = _krylov(_core.solvers.bicgstab, "Stabilized biconjugate gradients, for any square matrix.")
cgs = _krylov(_core.solvers.cgs, "Conjugate gradients squared, for any square matrix.")
qmr = _krylov(
    _core.solvers.qmr, "The quasi-minimal residual method, which also multiplies with the adjoints of `A` and `M`."
)


def gmres(
    A: OperatorLike,
    b: Tensor,
    x0: Tensor | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int = 20,
    maxiter: int | None = None,
    M: OperatorLike | None = None,
    check: bool = True,
) -> Solution:
    """The generalized minimal residual method. `maxiter` counts cycles of `restart` steps."""
    common = _common(x0, rtol, atol, maxiter, M, check)
    return _solution(*_core.solvers.gmres(raw_operator(A), raw(b), common, restart))


def lgmres(
    A: OperatorLike,
    b: Tensor,
    x0: Tensor | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: OperatorLike | None = None,
    inner_m: int = 30,
    outer_k: int = 3,
    check: bool = True,
) -> Solution:
    """GMRES whose cycles of `inner_m` steps also search along the last `outer_k` corrections."""
    common = _common(x0, rtol, atol, maxiter, M, check)
    return _solution(*_core.solvers.lgmres(raw_operator(A), raw(b), common, inner_m, outer_k))


def jacobi(
    A: Matrix,
    b: Tensor,
    x0: Tensor | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    omega: float = 1.0,
    check: bool = True,
) -> Solution:
    """Jacobi's iteration, with corrections weighted by `omega`."""
    return _solution(*_core.solvers.jacobi(raw_matrix(A), raw(b), _common(x0, rtol, atol, maxiter, None, check), omega))


def sor(
    A: Matrix,
    b: Tensor,
    x0: Tensor | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    omega: float = 1.0,
    check: bool = True,
) -> Solution:
    """Successive over-relaxation. With `omega` 1 it is Gauss-Seidel."""
    return _solution(*_core.solvers.sor(raw_matrix(A), raw(b), _common(x0, rtol, atol, maxiter, None, check), omega))
