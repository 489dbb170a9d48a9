"""The functions that factor nothing."""

from .. import _core, _manipulation
from .._core import DType
from .._handle import raw
from .._tensor import Tensor, wrap

__all__ = ["adjoint", "cross", "diagonal", "matrix_power", "outer", "trace"]


def adjoint(x: Tensor, /) -> Tensor:
    """The conjugate transpose."""
    return wrap(_core.linalg.adjoint(raw(x))) if x.dtype.is_complex else _manipulation.matrix_transpose(x)


def cross(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The cross product of the 3-vectors along an axis."""
    return wrap(_core.linalg.cross(raw(x1), raw(x2), axis))


def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """A view of each matrix's diagonal `offset` places above the main one."""
    return _manipulation.diagonal(x, offset, -2, -1)


def matrix_power(x: Tensor, n: int, /, *, check: bool = True) -> Tensor:
    """`x` times itself, `n` times. A negative power is one of the inverse."""
    return wrap(_core.linalg.matrix_power(raw(x), n, check))


def outer(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The matrix of all products of two vectors' elements."""
    return wrap(_core.linalg.outer(raw(x1), raw(x2)))


def trace(x: Tensor, /, *, offset: int = 0, dtype: DType | None = None) -> Tensor:
    """The sum of each matrix's diagonal `offset` places above the main one."""
    return wrap(_core.linalg.trace(raw(x), offset, dtype))
