"""Takes the tensors out of nested tuples, lists and dicts, and puts others in their place."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from ._tensor import Tensor

# `Tensor` for a tensor, and otherwise a type with what it holds. Equal values of different types have different ones.
type Structure = Hashable

_FLAT = object()  # In place of the items of a sequence that has only tensors, followed by their number.


def flatten(value: Any, tensors: list[Tensor], check_leaf: Callable[[object], None] | None = None) -> Structure:
    """Appends the tensors in `value` to `tensors`."""
    if isinstance(value, Tensor):
        tensors.append(value)
        return Tensor
    kind = type(value)
    if kind is tuple or kind is list or (isinstance(value, tuple) and hasattr(value, "_make")):
        if len(value) > 4 and all(issubclass(each, Tensor) for each in set(map(type, value))):
            tensors += value
            return kind, _FLAT, len(value)
        return kind, None, tuple([flatten(item, tensors, check_leaf) for item in value])
    if kind is dict or kind is OrderedDict:
        return kind, tuple(value), tuple([flatten(item, tensors, check_leaf) for item in value.values()])
    if check_leaf is not None:
        check_leaf(value)
    return (kind, value, repr(value) if value == 0 else None) if kind is float else (kind, value)


def rebuild(structure: Any, tensors: Iterator[Tensor]) -> Any:
    """The reverse of `flatten`."""
    if structure is Tensor:
        return next(tensors)
    if len(structure) == 2 or structure[0] is float:
        return structure[1]
    kind, keys, items = structure
    values = [next(tensors) for _ in range(items)] if keys is _FLAT else [rebuild(item, tensors) for item in items]
    if kind is dict or kind is OrderedDict:
        return kind(zip(keys, values, strict=True))
    return kind(values) if kind is tuple or kind is list else kind._make(values)
