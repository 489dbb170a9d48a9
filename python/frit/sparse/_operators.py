"""Linear operators, and the preconditioners among them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _core, _errors
from .._arguments import DeviceLike, ints
from .._core import Device, DType
from .._handle import raw
from .._tensor import Tensor, wrap
from ._matrix import Matrix, raw_matrix

__all__ = ["LinearOperator", "amg", "aslinearoperator", "ichol", "ilu", "jacobi_preconditioner"]

type OperatorLike = LinearOperator | Matrix | Tensor


def _on_raw(function: Callable[[Tensor], Tensor]) -> Callable[[Any], Any]:
    if not callable(function):
        raise _errors.DTypeError(f"LinearOperator: needs a function, not {type(function).__name__}")
    return lambda x: raw(function(wrap(x)))


class LinearOperator:
    """A matrix that is known by its products with vectors.

    By default `rmatvec`, the conjugate transpose, is the derivative of `matvec`, and `dtype` is that of its result for
    float32 zeros. A real operator's functions get only real vectors.
    """

    __slots__ = ("_value",)

    def __init__(
        self,
        shape: tuple[int, int],
        matvec: Callable[[Tensor], Tensor],
        rmatvec: Callable[[Tensor], Tensor] | None = None,
        *,
        dtype: DType | None = None,
        device: DeviceLike | None = None,
    ) -> None:
        adjoint = None if rmatvec is None else _on_raw(rmatvec)
        place = None if device is None else Device(device)
        self._value = _core.solvers.function_operator(ints(shape), _on_raw(matvec), adjoint, dtype, place)

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self._value.shape()
        return rows, columns

    @property
    def dtype(self) -> DType:
        dtype: DType = self._value.dtype()
        return dtype

    @property
    def device(self) -> Device:
        device: Device = self._value.device()
        return device

    def matvec(self, x: Tensor) -> Tensor:
        """The product with a vector, or with each column of a matrix."""
        return wrap(self._value.matvec(raw(x)))

    def rmatvec(self, x: Tensor) -> Tensor:
        """The conjugate transpose's product."""
        return self.adjoint().matvec(x)

    matmat = __matmul__ = matvec
    rmatmat = rmatvec

    def adjoint(self) -> LinearOperator:
        """The conjugate transpose."""
        return wrap_operator(self._value.adjoint())

    @property
    def H(self) -> LinearOperator:
        return self.adjoint()

    def __repr__(self) -> str:
        return f"LinearOperator(shape={self.shape}, dtype={self.dtype.name}, device={self.device})"


def wrap_operator(value: _core.solvers.LinearOperator) -> LinearOperator:
    operator = object.__new__(LinearOperator)
    operator._value = value
    return operator


def raw_operator(a: object) -> _core.solvers.LinearOperator:
    """The extension's operator for anything that can be one."""
    if isinstance(a, LinearOperator):
        return a._value
    if not isinstance(a, Matrix | Tensor):
        raise _errors.DTypeError(
            f"needs frit's sparse matrix, tensor or LinearOperator, not {type(a).__module__}.{type(a).__name__}; "
            "convert it with from_scipy, asarray or LinearOperator"
        )
    return _core.solvers.LinearOperator(raw_matrix(a) if isinstance(a, Matrix) else raw(a))


def aslinearoperator(A: OperatorLike) -> LinearOperator:
    """The products of a sparse or dense matrix."""
    return wrap_operator(raw_operator(A))


def jacobi_preconditioner(A: Matrix) -> LinearOperator:
    """Divides by the diagonal."""
    return wrap_operator(_core.solvers.jacobi_preconditioner(raw_matrix(A)))


def ilu(A: Matrix, level: int = 0) -> LinearOperator:
    """The inverse of the incomplete factorization ILU(level), without pivoting."""
    return wrap_operator(_core.solvers.ilu(raw_matrix(A), level))


def ichol(A: Matrix, *, shift: float = 0.0) -> LinearOperator:
    """The inverse of the incomplete Cholesky factorization IC(0), with the diagonal times 1 + `shift`."""
    return wrap_operator(_core.solvers.ichol(raw_matrix(A), shift))


def amg(A: Matrix, *, theta: float = 0.1, max_coarse: int = 200, degree: int = 2) -> LinearOperator:
    """One V-cycle of algebraic multigrid by smoothed aggregation, for matrices like those of scalar diffusion."""
    return wrap_operator(_core.solvers.amg(raw_matrix(A), theta, max_coarse, degree))
