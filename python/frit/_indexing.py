"""Reads and writes at computed positions. One out of range raises `IndexError` at the next read."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from . import _core
from ._handle import Operand, raw, raw_beside, raw_indices, raw_or_none
from ._tensor import Tensor, wrap

__all__ = [
    "bincount", "gather", "gather_nd", "index_select", "masked_fill", "masked_select", "nonzero", "one_hot", "put",
    "scatter", "scatter_reduce", "take", "take_along_axis",
]  # fmt: skip

type Positions = Tensor | int | Sequence[Any] | NDArray[Any]


def take(x: Tensor, indices: Positions, /, axis: int | None = None) -> Tensor:
    """The slices at `indices` along an axis, or the elements at these row-major positions."""
    source = _core.flatten(raw(x), 0, -1) if axis is None else raw(x)
    return wrap(_core.take(source, raw_indices(x, indices), axis or 0))


def take_along_axis(x: Tensor, indices: Positions, /, axis: int = -1) -> Tensor:
    """The elements at `indices` along an axis. On the other axes, both broadcast."""
    return wrap(_core.take_along_axis(raw(x), raw_indices(x, indices), axis))


def gather(x: Tensor, /, dim: int, index: Positions) -> Tensor:
    """The elements at `index` along an axis, as in PyTorch."""
    return wrap(_core.gather(raw(x), dim, raw_indices(x, index)))


def gather_nd(x: Tensor, indices: Positions, /, batch_dims: int = 0) -> Tensor:
    """The slices whose coordinates lie along the last axis of `indices`. The first `batch_dims` axes match up."""
    return wrap(_core.gather_nd(raw(x), raw_indices(x, indices), batch_dims))


def index_select(x: Tensor, /, dim: int, index: Positions) -> Tensor:
    """`take` with a vector of indices, in PyTorch's order of arguments."""
    return wrap(_core.index_select(raw(x), dim, raw_indices(x, index)))


def put(x: Tensor, indices: Positions, values: Operand | Sequence[Any], /) -> Tensor:
    """Writes `values` to `x` itself, as in NumPy, at row-major positions. Returns `x`."""
    return x.copy_(wrap(_core.put(raw(x), raw_indices(x, indices), raw_beside(x, values, x.dtype))))


def scatter(x: Tensor, /, dim: int, index: Tensor, src: Operand) -> Tensor:
    """`x` with `src` at `index` along an axis, as in PyTorch. Of repeated positions, the last one wins."""
    raw(x)
    return x.scatter(dim, index, src)


def scatter_reduce(
    x: Tensor, /, dim: int, index: Tensor, src: Operand, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter` that takes the "sum", "prod", "mean", "amax" or "amin" of all values that meet in one element."""
    raw(x)
    return x.scatter_reduce(dim, index, src, reduce, include_self=include_self)


def masked_fill(x: Tensor, /, mask: Tensor, value: Operand) -> Tensor:
    """`x` with `value` where `mask` holds."""
    raw(x)
    return x.masked_fill(mask, value)


def masked_select(x: Tensor, /, mask: Tensor) -> Tensor:
    """The elements where `mask` holds, as a vector."""
    return wrap(_core.masked_select(raw(x), raw(mask)))


def nonzero(x: Tensor, /) -> tuple[Tensor, ...]:
    """The coordinates of the non-zero elements, as one vector for each axis."""
    return tuple(map(wrap, _core.nonzero(raw(x))))


def one_hot(x: Tensor, /, num_classes: int = -1) -> Tensor:
    """int64 rows that are 1 at each label. By default the largest label is the last class."""
    return wrap(_core.one_hot(raw(x), None if num_classes == -1 else num_classes))


def bincount(x: Tensor, /, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each number from 0 to the largest occurs in a vector, or the sums of their weights."""
    return wrap(_core.bincount(raw(x), raw_or_none(weights), minlength))
