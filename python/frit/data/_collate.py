"""Joins examples of any structure into a batch."""

import copy
import dataclasses
import numbers
from collections.abc import Buffer, Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import Any, Literal

import numpy as np

from .. import _core, _errors
from .._arguments import choice
from .._core import Device
from .._handle import number, raw
from .._tensor import Tensor, wrap
from ._transforms import raw_part

type Collate = Callable[[list[Any]], Any]
# How examples and batches cross over to the extension: two of its tensors, or one object of any kind.
type Packed = tuple[Any, ...]

_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__dlpack__")


def is_numeric(value: Any) -> bool:
    """Whether a part of an example becomes one tensor."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufc"
    if isinstance(value, Tensor | numbers.Number | range):
        return True
    if isinstance(value, list):
        return not value or is_numeric(value[0])
    if type(value) is tuple:
        return all(isinstance(item, numbers.Number | tuple) and is_numeric(item) for item in value)
    return not isinstance(value, bytes) and (
        isinstance(value, Buffer) or any(hasattr(value, name) for name in _ARRAY_PROTOCOLS)
    )


def _parts(value: Any) -> dict[Any, Any] | None:
    """What a container holds, by key, position or field."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _with_parts(container: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(container, tuple):
        return getattr(container, "_make", tuple)(parts.values())
    if isinstance(container, list):
        return list(parts.values())
    if isinstance(container, Mapping) and not isinstance(container, MutableMapping):
        return parts
    result = copy.copy(container)
    if isinstance(result, MutableMapping):
        result.update(parts)
    else:
        for name, part in parts.items():
            object.__setattr__(result, name, part)  # It may be frozen.
    return result


def _stacked(values: Sequence[Any], where: str) -> Tensor:
    if all(type(value) in (bool, int, float) for value in values):
        return wrap(raw_part(list(values)))
    tensors = [wrap(raw_part(value)) for value in values]
    first = tensors[0]
    for other in tensors:
        if other.shape != first.shape:
            raise _errors.ShapeError(
                f"default_collate: {where} has the shapes {list(first.shape)} and {list(other.shape)}; "
                "give the loader a collate_fn that pads them, as pad_sequence does"
            )
        if other.dtype != first.dtype:
            raise _errors.DTypeError(
                f"default_collate: {where} is both {first.dtype.name} and {other.dtype.name}; convert them to one dtype"
            )
    if first.ndim == 0:
        return pad_sequence([tensor[None] for tensor in tensors], batch_first=True).reshape(-1)
    return pad_sequence(tensors, batch_first=True)


def _joined(values: Sequence[Any], where: str, is_whole: bool = False) -> Any:
    numeric = [is_numeric(value) and not (is_whole and isinstance(value, tuple | list)) for value in values]
    if all(numeric):
        return _stacked(values, where)
    parts = [_parts(value) for value in values]
    keys = [None if part is None else part.keys() for part in parts]
    for value, is_number, own in zip(values, numeric, keys, strict=True):
        if is_number != numeric[0] or (not is_number and own != keys[0]):
            raise _errors.ValueError(
                f"default_collate: {where} differs in its structure: {values[0]!r:.60} and {value!r:.60}; "
                "give the loader a collate_fn"
            )
    if keys[0] is None:
        return list(values)
    columns = {key: [part[key] for part in parts if part] for key in keys[0]}
    return _with_parts(values[0], {key: _joined(column, f"{where}[{key!r}]") for key, column in columns.items()})


def default_collate(batch: Sequence[Any]) -> Any:
    """Joins examples part by part, and keeps their tuples, dicts and dataclasses.

    Tensors, arrays, numbers and lists of those are stacked. Strings and other objects are gathered in a list.
    """
    if len(batch) == 0:
        raise _errors.ValueError("default_collate: needs at least one example")
    return _joined(batch, "example", is_whole=True)


def pad_sequence(
    sequences: Iterable[Any],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: Literal["right", "left"] = "right",
) -> Tensor:
    """Stacks tensors, arrays or lists `[length, ...]` as `[longest, count, ...]`, or as `[count, longest, ...]`."""
    is_left = choice("pad_sequence: padding_side", padding_side, ["right", "left"]) == 1
    parts = [None if isinstance(sequence, list) and not sequence else raw_part(sequence) for sequence in sequences]
    if any(part is None for part in parts):  # An empty list has no dtype of its own.
        empty = raw(wrap(next((part for part in parts if part is not None), raw_part([])))[:0])
        parts = [empty if part is None else part for part in parts]
    return wrap(
        _core.data.pad_sequence(
            [part for part in parts if part is not None], batch_first, number(padding_value), is_left
        )
    )


def _moved(value: Any, device: Device) -> Any:
    if isinstance(value, Tensor):
        return value.to(device)
    parts = _parts(value) or {}
    moved = {key: _moved(part, device) for key, part in parts.items()}
    return value if all(moved[key] is part for key, part in parts.items()) else _with_parts(value, moved)


def unpacked(packed: Packed) -> Any:
    return packed[0] if len(packed) == 1 else (wrap(packed[0]), wrap(packed[1]))


def collate_packed(collate: Collate, device: Device | None, examples: list[Packed]) -> Packed:
    batch = collate([unpacked(example) for example in examples])
    if type(batch) is tuple and len(batch) == 2 and all(isinstance(part, Tensor) for part in batch):
        return raw(batch[0]), raw(batch[1])  # The loader copies these itself, beside the device's kernels.
    return (batch if device is None else _moved(batch, device),)
