"""Reductions and running totals. A call with `dim` or `keepdim` has PyTorch's meaning, and any other NumPy's."""

from collections.abc import Callable
from typing import Any, Protocol, overload

from . import _core, _errors, _signatures
from ._arguments import Ints, axes, axis_or_dim, either
from ._core import DType
from ._handle import raw
from ._methods import ValuesAndIndices
from ._tensor import Tensor, wrap

__all__ = [
    "all", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff",
    "logcumsumexp",
    "logsumexp", "max", "mean", "min", "prod", "std", "sum", "var",
]  # fmt: skip


class _Reduction[Axis](Protocol):
    def __call__(
        self,
        x: Tensor,
        /,
        axis: Axis | None = None,
        *,
        keepdims: bool = False,
        dim: Axis | None = None,
        keepdim: bool = False,
    ) -> Tensor: ...


class _Total(Protocol):
    def __call__(
        self,
        x: Tensor,
        /,
        axis: Ints | None = None,
        *,
        dtype: DType | None = None,
        keepdims: bool = False,
        dim: Ints | None = None,
        keepdim: bool = False,
    ) -> Tensor: ...


class _Spread(Protocol):
    def __call__(
        self,
        x: Tensor,
        /,
        axis: Ints | None = None,
        *,
        correction: float | None = None,
        keepdims: bool = False,
        dim: Ints | None = None,
        keepdim: bool | None = None,
    ) -> Tensor: ...


def _reduction[Axis](native: _signatures.Reduce[Axis], convert: Callable[[Any], Axis]) -> Any:
    def function(
        x: Tensor, /, axis: Any = None, *, keepdims: bool = False, dim: Any = None, keepdim: bool = False
    ) -> Tensor:
        return wrap(native(raw(x), convert(either(axis, dim)), keepdims or keepdim))

    function.__name__ = function.__qualname__ = native.__name__
    return function


class _Extreme(Protocol):
    @overload
    def __call__(self, x: Tensor, /, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor: ...
    @overload
    def __call__(self, x: Tensor, /, *, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
    @overload
    def __call__(self, x: Tensor, axis: int, /, *, keepdim: bool) -> ValuesAndIndices: ...


def _extreme(native: _signatures.Reduce[_signatures.Axes], find: _signatures.Reduce[int | None]) -> _Extreme:
    def function(
        x: Tensor, /, axis: Any = None, *, keepdims: bool = False, dim: Any = None, keepdim: bool | None = None
    ) -> Any:
        axis = either(axis, dim)
        # PyTorch takes only one axis, so a call with several cannot be meant for it.
        if (dim is None and keepdim is None) or axis is None or isinstance(axis, tuple | list):
            return wrap(native(raw(x), axes(axis), keepdims or bool(keepdim)))
        if not x.ndim:
            return ValuesAndIndices(x.clone(), wrap(find(raw(x), None, False)))
        indices = wrap(find(raw(x), axis, True))
        values = x.gather(axis, indices)  # Of equal extremes, the chosen one gets the whole gradient.
        return ValuesAndIndices(*(part if keepdims or keepdim else part.squeeze(axis) for part in (values, indices)))

    function.__name__ = function.__qualname__ = native.__name__
    return function


def _total(native: _signatures.Total) -> _Total:
    def function(
        x: Tensor,
        /,
        axis: Ints | None = None,
        *,
        dtype: DType | None = None,
        keepdims: bool = False,
        dim: Ints | None = None,
        keepdim: bool = False,
    ) -> Tensor:
        return wrap(native(raw(x), axes(either(axis, dim)), keepdims or keepdim, dtype))

    function.__name__ = function.__qualname__ = native.__name__
    return function


def _spread(name: str, native: _signatures.Spread) -> _Spread:
    def function(
        x: Tensor,
        /,
        axis: Ints | None = None,
        *,
        correction: float | None = None,
        keepdims: bool = False,
        dim: Any = ...,
        keepdim: bool | None = None,
    ) -> Tensor:
        if correction is None:
            correction = 0 if dim is ... and keepdim is None else 1
        return wrap(
            native(raw(x), axes(either(axis, None if dim is ... else dim)), correction, keepdims or bool(keepdim))
        )

    function.__name__ = function.__qualname__ = name
    return function


def cumsum(x: Tensor, /, axis: int | None = None, dtype: DType | None = None, *, dim: int | None = None) -> Tensor:
    """The running sums along an axis, or over all elements."""
    raw(x)
    return x.cumsum(axis, dtype, dim=dim)


def cumprod(x: Tensor, /, axis: int | None = None, dtype: DType | None = None, *, dim: int | None = None) -> Tensor:
    """The running products along an axis, or over all elements."""
    raw(x)
    return x.cumprod(axis, dtype, dim=dim)


def _cumulative(
    native: _signatures.Scan, x: Tensor, axis: int | None, dtype: DType | None, include_initial: bool
) -> Tensor:
    value = raw(x) if raw(x).shape() else _core.reshape(raw(x), (1,))
    if axis is None and x.ndim > 1:
        raise _errors.ShapeError(f"running totals of shape {list(x.shape)} need an axis")
    return wrap(native(value, axis or 0, dtype, include_initial))


def cumulative_sum(
    x: Tensor, /, *, axis: int | None = None, dtype: DType | None = None, include_initial: bool = False
) -> Tensor:
    """The running sums along an axis, which only a vector may leave out."""
    return _cumulative(_core.cumsum, x, axis, dtype, include_initial)


def logcumsumexp(x: Tensor, /, axis: int = -1, *, dim: int | None = None) -> Tensor:
    """log(cumsum(exp(x))) along an axis, without overflow on the way."""
    return wrap(_core.logcumsumexp(raw(x), axis_or_dim(axis, dim, -1)))


def cumulative_prod(
    x: Tensor, /, *, axis: int | None = None, dtype: DType | None = None, include_initial: bool = False
) -> Tensor:
    """The running products along an axis, which only a vector may leave out."""
    return _cumulative(_core.cumprod, x, axis, dtype, include_initial)


def diff(
    x: Tensor, /, n: int = 1, axis: int = -1, *, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """The differences of neighbours along an axis, taken `n` times."""
    parts = [raw(part) for part in (prepend, x, append) if part is not None]
    return wrap(_core.diff(_core.concat(parts, axis) if len(parts) > 1 else raw(x), axis, n))


sum = _total(_core.sum)
prod = _total(_core.prod)
mean: _Reduction[Ints] = _reduction(_core.mean, axes)
max = _extreme(_core.max, _core.argmax)
min = _extreme(_core.min, _core.argmin)
any: _Reduction[Ints] = _reduction(_core.any, axes)
all: _Reduction[Ints] = _reduction(_core.all, axes)
logsumexp: _Reduction[Ints] = _reduction(_core.logsumexp, axes)
count_nonzero: _Reduction[Ints] = _reduction(_core.count_nonzero, axes)
argmax: _Reduction[int] = _reduction(_core.argmax, lambda axis: axis)
argmin: _Reduction[int] = _reduction(_core.argmin, lambda axis: axis)
var = _spread("var", _core.var)
std = _spread("std", _core.stddev)
