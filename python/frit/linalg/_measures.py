"""Determinants, ranks, norms and condition numbers."""

from typing import NamedTuple

from .. import _core
from .._arguments import Ints, axes, choice, either
from .._handle import raw
from .._tensor import Tensor, wrap
from ._solves import tolerance

__all__ = ["SignAndLog", "cond", "det", "matrix_norm", "matrix_rank", "norm", "slogdet", "vector_norm"]


class SignAndLog(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _order(op: str, order: float | str) -> tuple[int | None, float]:
    return (choice(f"{op}: the order", order, ("fro", "nuc")), 0.0) if isinstance(order, str) else (None, float(order))


def det(x: Tensor, /, *, check: bool = True) -> Tensor:
    """The determinant; 0 for a singular matrix."""
    return wrap(_core.linalg.det(raw(x), check))


def slogdet(x: Tensor, /, *, check: bool = True) -> SignAndLog:
    """The determinant as `sign * exp(logabsdet)`, which does not overflow; 0 and -inf for a singular matrix."""
    return SignAndLog(*map(wrap, _core.linalg.slogdet(raw(x), check)))


def matrix_rank(x: Tensor, /, *, rtol: float | Tensor | None = None, check: bool = True) -> Tensor:
    """How many singular values exceed `rtol` times the largest; by default max(m, n) times the dtype's epsilon."""
    return wrap(_core.linalg.matrix_rank(raw(x), tolerance(rtol), check))


def vector_norm(
    x: Tensor,
    /,
    *,
    axis: Ints | None = None,
    keepdims: bool = False,
    ord: float = 2,
    dim: Ints | None = None,
    keepdim: bool = False,
) -> Tensor:
    """The norm of the elements along axes. The order 0 counts those that are not zero."""
    return wrap(_core.linalg.vector_norm(raw(x), axes(either(axis, dim)), ord, keepdims or keepdim))


def matrix_norm(x: Tensor, /, *, keepdims: bool = False, ord: float | str | None = "fro", check: bool = True) -> Tensor:
    """The norm of each matrix: "fro", "nuc", or 1, 2, inf or their negatives."""
    return wrap(_core.linalg.matrix_norm(raw(x), *_order("matrix_norm", "fro" if ord is None else ord), keepdims, check))


def norm(
    x: Tensor,
    /,
    ord: float | str | None = None,
    axis: Ints | None = None,
    keepdims: bool = False,
    *,
    dim: Ints | None = None,
    keepdim: bool = False,
) -> Tensor:
    """NumPy's `norm`: that of vectors along one axis, or of matrices in two. Without an order it is Euclidean."""
    if ord is None:
        return vector_norm(x, axis=axis, keepdims=keepdims, dim=dim, keepdim=keepdim)
    return wrap(_core.linalg.norm(raw(x), axes(either(axis, dim)), *_order("norm", ord), keepdims or keepdim))


def cond(x: Tensor, /, p: float | str | None = None, *, check: bool = True) -> Tensor:
    """The norm of `x` times that of its inverse, by default in the 2-norm; infinite for a singular matrix."""
    return wrap(_core.linalg.cond(raw(x), *_order("cond", 2 if p is None else p), check))
