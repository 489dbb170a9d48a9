"""Shapes: views, joining, splitting, repeating and padding."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _core, _errors
from ._arguments import Ints, Number, axes, axis_or_dim, choice, ints
from ._handle import number, raw, raw_beside, shared
from ._tensor import Tensor, wrap, wrap_alias

__all__ = [
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "chunk", "concat", "diag", "diagflat", "diagonal",
    "expand_dims", "flatten", "flip", "matrix_transpose", "meshgrid", "moveaxis", "pad", "permute_dims", "repeat",
    "reshape", "roll", "split", "squeeze", "stack", "tile", "tril", "triu", "unfold", "unstack",
]  # fmt: skip


def reshape(x: Tensor, /, shape: Ints, *, copy: bool | None = None) -> Tensor:
    """The same elements in another shape, in which one size may be -1. It is a view where strides allow that."""
    if copy is False and not shared(x).can_view(ints(shape)):
        raise _errors.ValueError(f"reshape: this layout of shape {list(x.shape)} needs a copy to become {shape}")
    view = wrap_alias(shared(x).reshape(ints(shape)))
    return view.clone() if copy else view


def flatten(x: Tensor, /, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Joins the axes from `start_dim` to `end_dim`."""
    return wrap_alias(shared(x).flatten(start_dim, end_dim))


def expand_dims(x: Tensor, /, axis: Ints = 0) -> Tensor:
    """A view with new axes of size 1, at these places of the result."""
    places = ints(axis)
    if len(places) == 1:
        return wrap_alias(shared(x).expand_dims(places[0]))
    return moveaxis(reshape(x, (1,) * len(places) + raw(x).shape()), range(len(places)), places)


def squeeze(x: Tensor, /, axis: Ints | None = None) -> Tensor:
    """A view without axes of size 1."""
    return wrap_alias(shared(x).squeeze(axes(axis)))


def permute_dims(x: Tensor, /, axes: Sequence[int]) -> Tensor:
    """A view whose axis i is the axis `axes[i]` of `x`."""
    return wrap_alias(shared(x).permute_dims(ints(axes)))


def moveaxis(x: Tensor, source: Ints, destination: Ints, /) -> Tensor:
    """A view in which some axes have new places. The others keep their order."""
    return wrap_alias(shared(x).moveaxis(ints(source), ints(destination)))


def matrix_transpose(x: Tensor, /) -> Tensor:
    """A view with the last two axes swapped."""
    return wrap_alias(shared(x).transpose(-2, -1))


def flip(x: Tensor, /, axis: Ints | None = None) -> Tensor:
    """A view that is reversed along some axes, or along all."""
    return wrap_alias(shared(x).flip(axes(axis)))


def unfold(x: Tensor, /, axis: int, size: int, step: int = 1) -> Tensor:
    """A view of the windows that start every `step` along an axis. A new last axis runs through each."""
    return wrap_alias(shared(x).unfold(axis, size, step))


def diagonal(x: Tensor, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A view of a diagonal of two axes. It becomes the last axis."""
    return wrap_alias(shared(x).diagonal(offset, axis1, axis2))


def broadcast_to(x: Tensor, /, shape: Ints) -> Tensor:
    """A view that repeats `x` to fill `shape`."""
    return wrap_alias(shared(x).broadcast_to(ints(shape)))


def broadcast_shapes(*shapes: Ints) -> tuple[int, ...]:
    """The shape that all of `shapes` broadcast to."""
    return tuple(_core.broadcast_shapes([ints(shape) for shape in shapes]))


def broadcast_arrays(*arrays: Tensor) -> list[Tensor]:
    """Views of all tensors in their common shape."""
    shape = broadcast_shapes(*(raw(array).shape() for array in arrays))
    return [broadcast_to(array, shape) for array in arrays]


def meshgrid(*arrays: Tensor, indexing: str = "xy") -> list[Tensor]:
    """The coordinates on the grid that vectors span. With "xy", the first two axes are swapped."""
    order = choice("meshgrid: indexing", indexing, ("xy", "ij"))
    return list(map(wrap, _core.meshgrid([raw(array) for array in arrays], order)))


def concat(arrays: Sequence[Tensor], /, axis: int | None = 0, *, dim: int | None = None) -> Tensor:
    """Joins tensors along an axis that they have; with `axis=None`, flattened."""
    if axis is None:
        return concat([flatten(array) for array in arrays])
    return wrap(_core.concat([raw(array) for array in arrays], axis_or_dim(axis, dim, 0)))


def stack(arrays: Sequence[Tensor], /, axis: int = 0, *, dim: int | None = None) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    return wrap(_core.stack([raw(array) for array in arrays], axis_or_dim(axis, dim, 0)))


def unstack(x: Tensor, /, axis: int = 0) -> tuple[Tensor, ...]:
    """Views of each slice along an axis."""
    raw(x)
    return x.unbind(axis)


def split(x: Tensor, indices_or_sections: Ints | Tensor, /, axis: int = 0) -> list[Tensor]:
    """Views of so many equal parts, or of the parts between some positions, as in NumPy."""
    given: Any = np.asarray(indices_or_sections).tolist()
    base = shared(x)
    parts = base.split_at(ints(given), axis) if isinstance(given, list) else base.split(operator.index(given), axis)
    return list(map(wrap_alias, parts))


def chunk(x: Tensor, /, chunks: int, axis: int = 0, *, dim: int | None = None) -> tuple[Tensor, ...]:
    """Views of at most `chunks` parts of one size; only the last may be smaller."""
    raw(x)
    return x.chunk(chunks, axis, dim=dim)


def tile(x: Tensor, repetitions: Ints, /) -> Tensor:
    """The whole of `x`, repeated along each axis."""
    return wrap(_core.tile(raw(x), ints(repetitions)))


def repeat(x: Tensor, repeats: Ints | Tensor, /, axis: int | None = None) -> Tensor:
    """Each slice along an axis, or each element, several times in a row."""
    return wrap(_core.repeat(raw(x), raw_beside(x, repeats), axis))


def roll(x: Tensor, /, shift: Ints, axis: Ints | None = None) -> Tensor:
    """Shifts the elements along some axes, or in row-major order. What leaves at one end enters at the other."""
    return wrap(_core.roll(raw(x), ints(shift), axes(axis)))


def pad(
    x: Tensor, /, pad_width: int | Sequence[Ints], mode: str = "constant", *, constant_values: Number = 0
) -> Tensor:
    """Extends each axis, as in NumPy. The modes are "constant", "reflect", "symmetric", "edge" and "wrap"."""
    how = choice("pad: the mode", mode, ("constant", "reflect", "symmetric", "edge", "wrap"))
    try:
        pairs = np.broadcast_to(np.asarray(pad_width), (max(len(raw(x).shape()), 1), 2)).tolist()
    except ValueError:
        raise _errors.ShapeError(f"pad: {pad_width} is not a (before, after) pair for each axis of {x.shape}") from None
    return wrap(_core.pad(raw(x), [(a, b) for a, b in map(ints, pairs)], how, number(constant_values)))


def tril(x: Tensor, /, k: int = 0) -> Tensor:
    """The matrices with zeros above the diagonal `k`."""
    return wrap(_core.tril(raw(x), k))


def triu(x: Tensor, /, k: int = 0) -> Tensor:
    """The matrices with zeros below the diagonal `k`."""
    return wrap(_core.triu(raw(x), k))


def diag(x: Tensor, /, k: int = 0) -> Tensor:
    """`diagflat` of a vector, or a copy of a matrix's diagonal."""
    return wrap(_core.clone(_core.diag(raw(x), k)))


def diagflat(x: Tensor, /, k: int = 0) -> Tensor:
    """The square matrix with the elements of `x` on the diagonal `k`."""
    return wrap(_core.diagflat(raw(x), k))
