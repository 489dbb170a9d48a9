"""Polynomials. As in NumPy, coefficients lie along the first axis, the highest power first, and so do roots.

Further axes are a batch, and broadcast.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from . import _core
from ._arguments import Number
from ._core import DType
from ._handle import DOUBLE_PRECISION, Handle, Operand, RawOperand, operand
from ._host import from_host
from ._tensor import Tensor, wrap

__all__ = ["from_roots", "poly", "polymul", "polyval", "roots"]

type _Numbers = Tensor | Sequence[Number]

_polynomial = _core.polynomial


def _as_raw(data: Any, other: object = None) -> RawOperand:
    """A list goes to the device of the other operand, and keeps its digits beside one in double precision."""
    if not isinstance(data, list | tuple | range | np.ndarray):
        return operand(data)
    if not isinstance(other, Handle):
        return from_host(data, None, None)
    wide = DType.complex128 if np.iscomplexobj(data) else DType.float64
    return from_host(data, wide if other.dtype in DOUBLE_PRECISION else None, other.device)


def _as_vector(data: Any, other: object = None) -> _core.Tensor:
    value = _as_raw([data] if isinstance(data, int | float | complex | np.generic) else data, other)
    return cast(_core.Tensor, value)


def polyval(p: _Numbers, x: Operand | Sequence[Number], /) -> Tensor:
    """The polynomial's values at `x`, by Horner's rule. Each `p[k]` broadcasts against `x`."""
    return wrap(_polynomial.polyval(_as_vector(p, x), _as_raw(x, p)))


def polymul(a1: _Numbers, a2: _Numbers, /) -> Tensor:
    """The product of two polynomials. Leading zeros stay."""
    return wrap(_polynomial.polymul(_as_vector(a1, a2), _as_vector(a2, a1)))


def roots(p: _Numbers, /) -> Tensor:
    """The roots, always complex and in no order, found on the CPU. Leading zeros of the whole batch are ignored."""
    return wrap(_polynomial.roots(_as_vector(p)))


def from_roots(zeros: _Numbers, /) -> Tensor:
    """The polynomial with these roots whose first coefficient is 1."""
    return wrap(_polynomial.from_roots(_as_vector(zeros)))


def poly(x: _Numbers, /) -> Tensor:
    """`from_roots` of a vector, or the characteristic polynomials of the square matrices in the last two axes."""
    return wrap(_polynomial.poly(_as_vector(x)))
