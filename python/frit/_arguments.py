"""Turns Python's arguments into the extension's."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from . import _core, _errors
from ._core import Device, DType

type Number = bool | int | float | complex
type Ints = int | Sequence[int]
type DeviceLike = Device | str


def ints(value: Ints) -> tuple[int, ...]:
    return tuple(map(operator.index, value)) if isinstance(value, Sequence) else (operator.index(value),)


def per_axis(name: str, value: Ints, count: int) -> tuple[int, ...]:
    """One number for each of `count` axes, from as many or from one."""
    sizes = ints(value)
    if len(sizes) not in (1, count):
        raise _errors.ValueError(f"{name} needs one number, or one for each of {count} axes, not {value}")
    return sizes * (count // len(sizes))


def spread(values: tuple[Ints, ...]) -> tuple[int, ...]:
    """Accepts both `f(2, 3)` and `f((2, 3))`."""
    return ints(values[0]) if len(values) == 1 else tuple(size for value in values for size in ints(value))


def axes(axis: Ints | None) -> tuple[int, ...] | None:
    return None if axis is None else ints(axis)


def either(axis: Any, dim: Any) -> Any:
    if axis is not None and dim is not None:
        raise _errors.ValueError("axis and dim mean the same; give one of them")
    if isinstance(dim, tuple | list) and not dim:
        raise _errors.ValueError("an empty dim means all axes in PyTorch, and none in NumPy; give dim=None or axis=()")
    return dim if axis is None else axis


def axis_or_dim(axis: int, dim: int | None, default: int) -> int:
    """For an `axis` whose default is a number."""
    chosen = either(None if axis == default else axis, dim)
    return operator.index(default if chosen is None else chosen)


def choice(what: str, name: str, names: Sequence[str], aliases: Mapping[str, str] | None = None) -> int:
    """The place of `name` among `names`, which are in the order of a C++ enumeration."""
    name = (aliases or {}).get(name, name)
    if name not in names:
        raise _errors.ValueError(f"{what} {name!r} is not one of {', '.join(names)}")
    return names.index(name)


def options(dtype: DType | None, device: DeviceLike | None, requires_grad: bool = False) -> _core.TensorOptions:
    return _core.TensorOptions(dtype, None if device is None else Device(device), requires_grad)
