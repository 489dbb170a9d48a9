"""Turns Python's and NumPy's data into the extension's tensors."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _errors
from ._arguments import DeviceLike, options
from ._core import DType

_LITERAL_DEFAULTS = {"float64": DType.float32, "complex128": DType.complex64}


def _as_integers(data: Any, array: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """Reads the numbers again, since NumPy has rounded them to floats if they span both kinds of 64-bit integer."""
    limits = np.iinfo(dtype.name)
    try:
        if array.dtype.kind in "fO":
            return np.asarray(data, dtype.name)
        if not array.size or limits.min <= int(array.min()) <= int(array.max()) <= limits.max:
            return array
    except (OverflowError, ValueError):
        pass
    raise _errors.ValueError(f"asarray: a number does not fit {dtype.name}")


def _read_literal(data: Any, array: NDArray[Any], dtype: DType | None) -> tuple[NDArray[Any], DType | None]:
    if dtype is None:
        return array, _LITERAL_DEFAULTS.get(array.dtype.name)
    huge = array.dtype.kind == "O" and all(isinstance(item, numbers.Number) for item in array.flat)
    if _core.is_integer(dtype) and (huge or array.dtype.kind in "iuf"):
        return _as_integers(data, array, dtype), dtype
    return array.astype(np.complex128 if dtype.is_complex else np.float64) if huge else array, dtype


def from_host(data: Any, dtype: DType | None, device: DeviceLike | None, requires_grad: bool = False) -> _core.Tensor:
    """Copies numbers, nested lists, a buffer or a NumPy array."""
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise _errors.ShapeError(f"asarray: the data is not rectangular: {error}") from None
    if isinstance(data, list | tuple | range | int | float | complex) and not isinstance(data, np.generic):
        array, dtype = _read_literal(data, array, dtype)
    if array.dtype.name not in DType.__members__:
        if array.dtype.kind not in "fc":
            raise _errors.DTypeError(f"asarray: needs numbers within 64 bits, not {array.dtype}")
        if dtype is None:
            raise _errors.DTypeError(f"asarray: frit has no {array.dtype.name}; ask for a dtype such as frit.float64")
        array = array.astype(np.float64 if array.dtype.kind == "f" else np.complex128)
    array = np.asarray(array, dtype=array.dtype.newbyteorder("="), order="C")
    flat = array.reshape(-1).view(np.uint8)
    return _core.from_bytes(flat, array.shape, DType[array.dtype.name], options(dtype, device, requires_grad))
