"""Turns Python's arguments into the extension's."""

import operator
from collections.abc import Sequence
from typing import Any

from . import _core, _errors
from ._core import Device, DType

type Number = bool | int | float
type Ints = int | Sequence[int]
type DeviceLike = Device | str


def ints(value: Ints) -> tuple[int, ...]:
    return tuple(map(operator.index, value)) if isinstance(value, Sequence) else (operator.index(value),)


def spread(values: tuple[Ints, ...]) -> tuple[int, ...]:
    """Accepts both `f(2, 3)` and `f((2, 3))`."""
    return ints(values[0]) if len(values) == 1 else tuple(size for value in values for size in ints(value))


def axes(axis: Ints | None) -> tuple[int, ...] | None:
    return None if axis is None else ints(axis)


def either(axis: Ints | None, dim: Ints | None) -> Ints | None:
    if axis is not None and dim is not None:
        raise _errors.ValueError("axis and dim mean the same; give one of them")
    return dim if axis is None else axis


def options(dtype: DType | None, device: DeviceLike | None, requires_grad: bool = False) -> Any:
    return _core.TensorOptions(dtype, None if device is None else Device(device), requires_grad)


def index_items(index: object) -> tuple[object, ...]:
    items = index if isinstance(index, tuple) else (index,)
    return tuple(map(_index_item, items))


def _index_item(item: Any) -> object:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if not isinstance(item, bool):
        try:
            return operator.index(item)
        except TypeError:
            pass
    raise _errors.IndexError(
        f"index: needs integers, slices, None or ..., not {type(item).__name__}; use frit.take or frit.where"
    )
