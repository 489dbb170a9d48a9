"""Sorting, searching and sets. Sorts are stable, and NaN counts as the largest number."""

from typing import Any, NamedTuple, overload

from . import _core, _signatures
from ._arguments import axis_or_dim, choice
from ._handle import Operand, operand, raw, raw_beside
from ._methods import ValuesAndIndices
from ._tensor import Tensor, wrap

__all__ = [
    "UniqueAll", "UniqueCounts", "UniqueInverse", "argsort", "cummax", "cummin",
    "isin", "searchsorted", "sort", "sort_with_indices",
    "topk", "unique",
    "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def _along(function: _signatures.Sort, x: Tensor, axis: int | None, dim: int | None, descending: bool) -> Tensor:
    if axis is None:
        return wrap(function(_core.flatten(raw(x), 0, -1), 0, descending))
    return wrap(function(raw(x), axis_or_dim(axis, dim, -1), descending))


@overload
def sort(x: Tensor, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Tensor: ...
@overload
def sort(x: Tensor, /, *, dim: int, descending: bool = False, stable: bool = True) -> ValuesAndIndices: ...
def sort(
    x: Tensor, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True, dim: int | None = None
) -> Tensor | ValuesAndIndices:
    """The elements in order along an axis; with `axis=None`, flattened. With `dim` their indices too, as in PyTorch."""
    if dim is not None:
        return sort_with_indices(x, axis_or_dim(-1 if axis is None else axis, dim, -1), descending=descending)
    return _along(_core.sort, x, axis, dim, descending)


def argsort(
    x: Tensor, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True, dim: int | None = None
) -> Tensor:
    """The positions that sort `x` along an axis."""
    return _along(_core.argsort, x, axis, dim, descending)


def sort_with_indices(
    x: Tensor, /, axis: int = -1, *, descending: bool = False, dim: int | None = None
) -> ValuesAndIndices:
    """`sort` and `argsort` from one sort, as PyTorch's `sort` returns them."""
    return ValuesAndIndices(*map(wrap, _core.sort_with_indices(raw(x), axis_or_dim(axis, dim, -1), descending)))


def topk(
    x: Tensor, /, k: int, axis: int = -1, largest: bool = True, sorted: bool = True, *, dim: int | None = None
) -> ValuesAndIndices:
    """The `k` largest or smallest elements along an axis, the best first, and their positions."""
    raw(x)
    return x.topk(k, axis, largest, dim=dim)


def cummax(x: Tensor, /, axis: int = -1, *, dim: int | None = None) -> ValuesAndIndices:
    """The largest element so far along an axis, and its position. Of equal ones the latest counts, and NaN wins."""
    return ValuesAndIndices(*map(wrap, _core.running_extremes(raw(x), axis_or_dim(axis, dim, -1), True)))


def cummin(x: Tensor, /, axis: int = -1, *, dim: int | None = None) -> ValuesAndIndices:
    """The smallest element so far along an axis, and its position, as for `cummax`."""
    return ValuesAndIndices(*map(wrap, _core.running_extremes(raw(x), axis_or_dim(axis, dim, -1), False)))


def searchsorted(x1: Tensor, x2: Operand, /, side: str = "left", sorter: Tensor | None = None) -> Tensor:
    """Where `x2` would go in the ascending vector `x1`, or each of its rows in a row of `x1`."""
    ascending = raw(x1) if sorter is None else _core.gather(raw(x1), -1, raw(sorter))
    right = choice("searchsorted: the side", side, ("left", "right")) == 1
    return wrap(_core.searchsorted(ascending, raw_beside(x1, x2), right))


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` occurs in `x2`."""
    found = wrap(_core.isin(operand(x1), raw_beside(x1, x2) if isinstance(x1, Tensor) else operand(x2)))
    return ~found if invert else found


def unique_all(x: Tensor, /) -> UniqueAll:
    """The distinct elements in order, where each first occurs, each element's place among them, and their counts."""
    return UniqueAll(*map(wrap, _core.unique(raw(x))))


def unique_counts(x: Tensor, /) -> UniqueCounts:
    """The distinct elements, and how often each occurs."""
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: Tensor, /) -> UniqueInverse:
    """The distinct elements, and each element's place among them."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: Tensor, /) -> Tensor:
    """The distinct elements, in order. Every NaN is one of its own."""
    return unique_all(x).values


def unique(
    x: Tensor, /, *, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    """`unique_values`, or a tuple of those and the parts of `unique_all` that are asked for."""
    wanted = (True, return_index, return_inverse, return_counts)
    parts = tuple(part for part, is_wanted in zip(unique_all(x), wanted, strict=True) if is_wanted)
    return parts if len(parts) > 1 else parts[0]
