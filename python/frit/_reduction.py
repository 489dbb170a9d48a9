"""Reductions. `dim` and `keepdim` are aliases of `axis` and `keepdims`."""

from typing import Any, Protocol

from . import _core
from ._arguments import Ints, axes, either
from ._handle import raw
from ._tensor import Tensor, wrap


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


class _Spread(Protocol):
    def __call__(
        self,
        x: Tensor,
        /,
        axis: Ints | None = None,
        *,
        correction: float = 0,
        keepdims: bool = False,
        dim: Ints | None = None,
        keepdim: bool = False,
    ) -> Tensor: ...


def _reduction(name: str, method: Any) -> Any:
    def function(
        x: Tensor, /, axis: Any = None, *, keepdims: bool = False, dim: Any = None, keepdim: bool = False
    ) -> Any:
        raw(x)
        return method(x, axis, keepdim, dim=dim, keepdims=keepdims)

    function.__name__ = function.__qualname__ = name
    return function


def _spread(name: str, native: Any) -> _Spread:
    def function(
        x: Tensor,
        /,
        axis: Ints | None = None,
        *,
        correction: float = 0,
        keepdims: bool = False,
        dim: Ints | None = None,
        keepdim: bool = False,
    ) -> Tensor:
        return wrap(native(raw(x), axes(either(axis, dim)), correction, keepdims or keepdim))

    function.__name__ = function.__qualname__ = name
    return function


sum: _Reduction[Ints] = _reduction("sum", Tensor.sum)
prod: _Reduction[Ints] = _reduction("prod", Tensor.prod)
mean: _Reduction[Ints] = _reduction("mean", Tensor.mean)
max: _Reduction[Ints] = _reduction("max", Tensor.amax)
min: _Reduction[Ints] = _reduction("min", Tensor.amin)
any: _Reduction[Ints] = _reduction("any", Tensor.any)
all: _Reduction[Ints] = _reduction("all", Tensor.all)
argmax: _Reduction[int] = _reduction("argmax", Tensor.argmax)
argmin: _Reduction[int] = _reduction("argmin", Tensor.argmin)
var = _spread("var", _core.var)
std = _spread("std", _core.stddev)
