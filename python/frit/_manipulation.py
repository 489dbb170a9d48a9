"""Shapes, joining, gathering and products."""

import functools
from collections.abc import Sequence

from . import _core, _errors
from ._arguments import Ints, either, ints
from ._core import DType
from ._handle import raw
from ._tensor import Tensor, wrap


def astype(x: Tensor, dtype: DType, /) -> Tensor:
    """A new handle on `x` in another dtype."""
    return x.to(dtype).clone()


def result_type(*items: Tensor | DType) -> DType:
    """The dtype of an operation between these."""
    return functools.reduce(_core.result_type, [item.dtype if isinstance(item, Tensor) else item for item in items])


def reshape(x: Tensor, /, shape: Ints) -> Tensor:
    """The same elements in another shape, in which one size may be -1."""
    return x.reshape(shape)


def flatten(x: Tensor, /, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Joins the axes from `start_dim` to `end_dim`."""
    return x.flatten(start_dim, end_dim)


def expand_dims(x: Tensor, /, axis: int = 0) -> Tensor:
    """A view with a new axis of size 1."""
    return x.unsqueeze(axis)


def squeeze(x: Tensor, /, axis: Ints | None = None) -> Tensor:
    """A view without axes of size 1."""
    return x.squeeze(axis)


def permute_dims(x: Tensor, /, axes: Sequence[int]) -> Tensor:
    """A view whose axis i is the axis `axes[i]` of `x`."""
    return x.permute(axes)


def matrix_transpose(x: Tensor, /) -> Tensor:
    """A view with the last two axes swapped."""
    return x.mT


def broadcast_to(x: Tensor, /, shape: Ints) -> Tensor:
    """A view that repeats `x` to fill `shape`."""
    return x._view(_core.broadcast_to(raw(x), ints(shape)))


def concat(arrays: Sequence[Tensor], /, axis: int | None = 0, *, dim: int | None = None) -> Tensor:
    """Joins tensors along an axis that they have; with `axis=None`, flattened."""
    if axis is None:
        return concat([array.flatten() for array in arrays])
    return wrap(_core.concat([raw(array) for array in arrays], either(axis or None, dim) or 0))


def stack(arrays: Sequence[Tensor], /, axis: int = 0, *, dim: int | None = None) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    return wrap(_core.stack([raw(array) for array in arrays], either(axis or None, dim) or 0))


def gather(x: Tensor, /, dim: int, index: Tensor) -> Tensor:
    """The elements at `index` along an axis, as in PyTorch. One out of range raises at the next read."""
    return x.gather(dim, index)


def take(x: Tensor, indices: Tensor, /, axis: int | None = None) -> Tensor:
    """The slices at `indices` along an axis, which only a one-dimensional `x` may leave out."""
    if axis is None and x.ndim != 1:
        raise _errors.ShapeError(f"take: a tensor of shape {list(x.shape)} needs an axis")
    return wrap(_core.take(raw(x), raw(indices), axis or 0))


def matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The matrix product over the last two axes; the others broadcast."""
    return wrap(_core.matmul(raw(x1), raw(x2)))
