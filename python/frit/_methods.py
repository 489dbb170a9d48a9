"""PyTorch's common methods that compute new values."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

from . import _core, _errors, _signatures
from ._arguments import axes, axis_or_dim, choice, either
from ._core import DType
from ._handle import Handle, Operand, operand, raw, raw_beside, raw_indices

if TYPE_CHECKING:
    from ._tensor import Tensor


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


def unary(function: _signatures.Unary) -> Callable[[Handle], Tensor]:
    return lambda self: self._new(function(self._value))


def _reduction[Axis](function: _signatures.Reduce[Axis], convert: Callable[[Any], Axis]) -> Callable[..., Tensor]:
    def method(
        self: Handle, axis: Any = None, keepdim: bool = False, *, dim: Any = None, keepdims: bool = False
    ) -> Tensor:
        return self._new(function(self._value, convert(either(axis, dim)), keepdim or keepdims))

    return method


def _total(function: _signatures.Total) -> Callable[..., Tensor]:
    def method(
        self: Handle,
        axis: Any = None,
        keepdim: bool = False,
        *,
        dim: Any = None,
        keepdims: bool = False,
        dtype: DType | None = None,
    ) -> Tensor:
        return self._new(function(self._value, axes(either(axis, dim)), keepdim or keepdims, dtype))

    return method


def _running(function: _signatures.Scan) -> Callable[..., Tensor]:
    def method(self: Handle, axis: int | None = None, dtype: DType | None = None, *, dim: int | None = None) -> Tensor:
        axis = either(axis, dim)
        return self._new(
            function(_core.flatten(self._value, 0, -1) if axis is None else self._value, axis or 0, dtype, False)
        )

    return method


def _ambiguous(name: str, advice: str) -> Callable[..., NoReturn]:
    def method(self: Handle, *args: object, **kwargs: object) -> NoReturn:
        raise _errors.ValueError(f"the method {name} means different things in NumPy and PyTorch; {advice}")

    return method


class Methods(Handle):
    """The part of `Tensor` that mirrors functions."""

    __slots__ = ()

    exp = unary(_core.exp)
    log = unary(_core.log)
    sqrt = unary(_core.sqrt)
    rsqrt = unary(_core.rsqrt)
    square = unary(_core.square)
    reciprocal = unary(_core.reciprocal)
    sign = unary(_core.sign)
    floor = unary(_core.floor)
    ceil = unary(_core.ceil)
    round = unary(_core.round)
    sin = unary(_core.sin)
    cos = unary(_core.cos)
    tanh = unary(_core.tanh)
    sigmoid = unary(_core.sigmoid)
    relu = unary(_core.relu)
    isnan = unary(_core.isnan)
    isinf = unary(_core.isinf)
    isfinite = unary(_core.isfinite)
    conj = unary(_core.conj)
    angle = unary(_core.angle)
    sum = _total(_core.sum)
    prod = _total(_core.prod)
    cumsum = _running(_core.cumsum)
    cumprod = _running(_core.cumprod)
    mean = _reduction(_core.mean, axes)
    amax = _reduction(_core.max, axes)
    amin = _reduction(_core.min, axes)
    any = _reduction(_core.any, axes)
    all = _reduction(_core.all, axes)
    logsumexp = _reduction(_core.logsumexp, axes)
    argmax = _reduction(_core.argmax, lambda axis: axis)
    argmin = _reduction(_core.argmin, lambda axis: axis)
    std = _ambiguous("std", "write frit.std(x, correction=1) for PyTorch's, or frit.std(x) for NumPy's")
    var = _ambiguous("var", "write frit.var(x, correction=1) for PyTorch's, or frit.var(x) for NumPy's")
    split = _ambiguous("split", "write frit.split(x, parts or positions, axis), or x.chunk")
    repeat = _ambiguous("repeat", "write frit.tile(x, counts) for PyTorch's, or frit.repeat(x, counts) for NumPy's")
    sort = _ambiguous("sort", "write frit.sort_with_indices(x) for PyTorch's, or frit.sort(x)")
    nonzero = _ambiguous("nonzero", "write frit.nonzero(x) for NumPy's, and frit.stack(..., -1) of that for PyTorch's")
    median = _ambiguous("median", "write frit.median(x), or frit.quantile(x, 0.5, method='lower') for PyTorch's")
    put = _ambiguous("put", "write frit.put(x, indices, values), which changes x")

    def max(self, *args: object, **kwargs: object) -> Tensor:
        """The largest element. For an axis, write `frit.max` and `frit.argmax`."""
        return _ambiguous("max", "write frit.max(x, axis=...) and frit.argmax")(self) if args or kwargs else self.amax()

    def min(self, *args: object, **kwargs: object) -> Tensor:
        """The smallest element. For an axis, write `frit.min` and `frit.argmin`."""
        return _ambiguous("min", "write frit.min(x, axis=...) and frit.argmin")(self) if args or kwargs else self.amin()

    def softmax(self, dim: int) -> Tensor:
        return self._new(_core.softmax(self._value, dim))

    def log_softmax(self, dim: int) -> Tensor:
        return self._new(_core.log_softmax(self._value, dim))

    def clamp(self, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        value = self._value if min is None else _core.clip_below(self._value, operand(min))
        return self._new(value if max is None else _core.clip_above(value, operand(max)))

    clip = clamp

    def argsort(self, axis: int = -1, descending: bool = False, *, dim: int | None = None) -> Tensor:
        return self._new(_core.argsort(self._value, axis_or_dim(axis, dim, -1), descending))

    def topk(
        self, k: int, axis: int = -1, largest: bool = True, sorted: bool = True, *, dim: int | None = None
    ) -> ValuesAndIndices:
        return ValuesAndIndices(*map(self._new, _core.topk(self._value, k, axis_or_dim(axis, dim, -1), largest)))

    def gather(self, dim: int, index: Tensor) -> Tensor:
        return self._new(_core.gather(self._value, dim, raw_indices(self, index)))

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        return self._new(_core.index_select(self._value, dim, raw_indices(self, index)))

    def scatter(self, dim: int, index: Tensor, src: Operand) -> Tensor:
        return self._new(_core.scatter(self._value, dim, raw_indices(self, index), raw_beside(self, src, self.dtype)))

    def scatter_reduce(
        self, dim: int, index: Tensor, src: Operand, reduce: str, *, include_self: bool = True
    ) -> Tensor:
        how = choice("scatter_reduce:", reduce, ("sum", "prod", "mean", "amax", "amin"), {"max": "amax", "min": "amin"})
        source = raw_beside(self, src, self.dtype)
        return self._new(_core.scatter_reduce(self._value, dim, raw_indices(self, index), source, how, include_self))

    def scatter_add(self, dim: int, index: Tensor, src: Operand) -> Tensor:
        return self.scatter_reduce(dim, index, src, "sum")

    def masked_fill(self, mask: Tensor, value: Operand) -> Tensor:
        return self._new(_core.masked_fill(self._value, raw(mask), operand(value)))

    def masked_select(self, mask: Tensor) -> Tensor:
        return self._new(_core.masked_select(self._value, raw(mask)))

    def tril(self, diagonal: int = 0) -> Tensor:
        return self._new(_core.tril(self._value, diagonal))

    def triu(self, diagonal: int = 0) -> Tensor:
        return self._new(_core.triu(self._value, diagonal))

    def scatter_(self, dim: int, index: Tensor, src: Operand) -> Self:
        return self.copy_(self.scatter(dim, index, src))

    def scatter_add_(self, dim: int, index: Tensor, src: Operand) -> Self:
        return self.copy_(self.scatter_add(dim, index, src))

    def clamp_(self, min: Operand | None = None, max: Operand | None = None) -> Self:
        return self.copy_(self.clamp(min, max))

    def masked_fill_(self, mask: Tensor, value: Operand) -> Self:
        return self.copy_(self.masked_fill(mask, value))
