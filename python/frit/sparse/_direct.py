"""Direct solvers, which compute on the CPU in double precision."""

from __future__ import annotations

from collections.abc import Callable

from .. import _core, _errors
from .._arguments import choice
from .._handle import raw
from .._tensor import Tensor, wrap
from ._matrix import Matrix, raw_matrix
from ._operators import LinearOperator, wrap_operator

__all__ = ["Factorization", "cholesky", "factorized", "qr", "splu", "spsolve"]


class Factorization:
    """The immutable factors of a sparse matrix."""

    __slots__ = ("_value",)
    _value: _core.solvers.Factorization

    def __init__(self) -> None:
        raise _errors.ValueError("make a factorization with splu, cholesky or qr")

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self._value.shape()
        return rows, columns

    @property
    def nnz(self) -> int:
        """The number of entries in the factors; for QR, in R."""
        return int(self._value.nnz())

    def solve(self, rhs: Tensor, trans: str = "N") -> Tensor:
        """Solves with the matrix (N), its transpose (T) or its conjugate transpose (H)."""
        return wrap(self._value.solve(raw(rhs), choice("trans", trans, ["N", "T", "H"])))

    def inverse(self) -> LinearOperator:
        """The operator whose products are `solve`."""
        return wrap_operator(self._value.inverse())

    def refactor(self, A: Matrix) -> Factorization:
        """The factors of another matrix with the same pattern, which is not ordered again."""
        return _factorization(self._value.refactor(raw_matrix(A)))

    def __repr__(self) -> str:
        return f"Factorization(shape={self.shape}, nnz={self.nnz})"


def _factorization(value: _core.solvers.Factorization) -> Factorization:
    factors = object.__new__(Factorization)
    factors._value = value
    return factors


def splu(A: Matrix) -> Factorization:
    """The LU factorization of a square matrix, with partial pivoting."""
    return _factorization(_core.solvers.splu(raw_matrix(A)))


def cholesky(A: Matrix) -> Factorization:
    """The Cholesky factorization of a Hermitian, positive definite matrix, both of whose triangles are stored."""
    return _factorization(_core.solvers.cholesky(raw_matrix(A)))


def qr(A: Matrix) -> Factorization:
    """The QR factorization of a matrix of full rank, for least squares or the shortest solution."""
    return _factorization(_core.solvers.qr(raw_matrix(A)))


def spsolve(A: Matrix, b: Tensor) -> Tensor:
    """Solves `A @ x = b` by LU."""
    return splu(A).solve(b)


def factorized(A: Matrix) -> Callable[[Tensor], Tensor]:
    """A function that solves with the LU factors of `A`."""
    return splu(A).solve
