"""Functions of matrices. All but `polar` and `expm` run on the CPU, and give real results where those exist."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._arguments import choice
from .._handle import raw
from .._host import from_host
from .._tensor import Tensor, wrap

__all__ = ["Polar", "expm", "fractional_matrix_power", "funm", "logm", "polar", "signm", "sqrtm"]

_functions = _core.matrix_functions


class Polar(NamedTuple):
    u: Tensor
    p: Tensor


def polar(a: Tensor, /, side: str = "right", *, check: bool = True) -> Polar:
    """`a = u @ p`, or on the "left" `p @ u`, with orthonormal columns or rows in `u` and a semidefinite `p`."""
    return Polar(*map(wrap, _functions.polar(raw(a), choice("polar: side", side, ("right", "left")), check)))


def expm(a: Tensor, /, *, check: bool = True) -> Tensor:
    """The exponential. Without `check`, a matrix that is not finite gives NaN and no error."""
    return wrap(_functions.expm(raw(a), check))


def logm(a: Tensor, /) -> Tensor:
    """The principal logarithm of a matrix that is not singular. A negative eigenvalue gets the angle pi."""
    return wrap(_functions.logm(raw(a)))


def sqrtm(a: Tensor, /) -> Tensor:
    """The principal square root. A matrix may be singular if its eigenvalue zero is not defective."""
    return wrap(_functions.sqrtm(raw(a)))


def fractional_matrix_power(a: Tensor, /, t: float) -> Tensor:
    """The principal power. A whole number is left to `matrix_power`."""
    return wrap(_functions.fractional_matrix_power(raw(a), t))


def signm(a: Tensor, /) -> Tensor:
    """The function that gives each eigenvalue the sign of its real part, which must not be zero."""
    return wrap(_functions.signm(raw(a)))


def funm(a: Tensor, /, func: Callable[[Any], Any]) -> Tensor:
    """Any function. `func` maps a complex128 vector on the CPU to a tensor or a NumPy array, element by element.

    It may be a NumPy ufunc. It must be analytic around defective eigenvalues, and for a gradient around all.
    """

    def sample(points: Any) -> Any:
        with np.errstate(all="ignore"):  # It is also tried far from the eigenvalues.
            values = func(wrap(points).numpy() if isinstance(func, np.ufunc) else wrap(points))
        return from_host(values, None, "cpu") if isinstance(values, np.ndarray) else raw(values)

    return wrap(_functions.funm(raw(a), sample))
