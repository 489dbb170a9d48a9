"""Functions that make tensors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _errors
from ._arguments import DeviceLike, Ints, Number, ints, options, spread
from ._core import DType
from ._handle import operand
from ._tensor import Tensor, wrap


def _host_array(data: Any, dtype: DType | None) -> tuple[NDArray[Any], DType]:
    """The data in a dtype that frit has, and the dtype that the tensor gets."""
    is_literal = isinstance(data, list | tuple | range | int | float) and not isinstance(data, np.generic)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise _errors.ShapeError(f"asarray: the data is not rectangular: {error}") from None
    if array.dtype.kind not in "biuf":
        raise _errors.DTypeError(f"asarray: needs real numbers within 64 bits, not {array.dtype}")
    if is_literal and dtype is None and array.dtype == np.float64:
        dtype = DType.float32
    if array.dtype.name not in DType.__members__:
        if dtype is None:
            raise _errors.DTypeError(f"asarray: frit has no {array.dtype.name}; ask for a dtype such as frit.int64")
        array = array.astype(np.float64 if dtype.is_floating_point or array.dtype.kind == "f" else np.int64)
    dtype = dtype or DType[array.dtype.name]
    if is_literal and array.size and not dtype.is_floating_point and dtype != DType.bool:
        limits = np.iinfo(dtype.name)
        if not limits.min <= array.min().item() <= array.max().item() <= limits.max:
            raise _errors.ValueError(f"asarray: a number does not fit {dtype.name}")
    return np.asarray(array, dtype=array.dtype.newbyteorder("="), order="C"), dtype


def asarray(
    data: Any, /, dtype: DType | None = None, device: DeviceLike | None = None, requires_grad: bool = False
) -> Tensor:
    """Copies numbers, nested lists or an array. Python floats become float32."""
    if isinstance(data, Tensor):
        result = data.to(dtype=dtype, device=device)
        return wrap(result._value.detach()).requires_grad_() if requires_grad and not result.requires_grad else result
    array, dtype = _host_array(data, dtype)
    flat = array.reshape(-1).view(np.uint8)
    return wrap(_core.from_bytes(flat, array.shape, DType[array.dtype.name], options(dtype, device, requires_grad)))


def full(
    shape: Ints,
    fill_value: Number,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor filled with one number; by default bool, int64 or float32, as the number is."""
    return wrap(_core.full(ints(shape), operand(fill_value), options(dtype, device, requires_grad)))


def zeros(
    *sizes: Ints,
    shape: Ints = (),
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of zeros."""
    return full(spread(sizes) or shape, 0.0, dtype=dtype, device=device, requires_grad=requires_grad)


def ones(
    *sizes: Ints,
    shape: Ints = (),
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of ones."""
    return full(spread(sizes) or shape, 1.0, dtype=dtype, device=device, requires_grad=requires_grad)


def full_like(
    x: Tensor, /, fill_value: Number, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """`full` with the shape of `x` and, by default, its dtype and device."""
    return full(x.shape, fill_value, dtype=dtype or x.dtype, device=device or x.device)


def zeros_like(x: Tensor, /, *, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """Zeros like `x`."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Tensor, /, *, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """Ones like `x`."""
    return full_like(x, 1, dtype=dtype, device=device)


def arange(
    start: Number,
    /,
    stop: Number | None = None,
    step: Number = 1,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Numbers from `start` up to but not including `stop`; with one argument, from 0."""
    bounds = (0, start) if stop is None else (start, stop)
    return wrap(_core.arange(*map(operand, (*bounds, step)), options(dtype, device)))


def linspace(
    start: float, stop: float, /, num: int, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """`num` evenly spaced numbers, both ends included."""
    return wrap(_core.linspace(start, stop, num, options(dtype, device)))


def eye(
    n_rows: int, n_cols: int | None = None, /, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """A matrix with ones on its diagonal."""
    return wrap(_core.eye(n_rows, n_rows if n_cols is None else n_cols, options(dtype, device)))


def manual_seed(seed: int) -> None:
    """Restarts the random sequence of all threads and devices."""
    _core.manual_seed(seed % 2**64)


def uniform(
    shape: Ints,
    low: float = 0.0,
    high: float = 1.0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform in [low, high). The draws are the same on every device."""
    return wrap(_core.uniform(ints(shape), low, high, options(dtype, device, requires_grad)))


def normal(
    shape: Ints,
    mean: float = 0.0,
    std: float = 1.0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal with the given mean and standard deviation."""
    return wrap(_core.normal(ints(shape), mean, std, options(dtype, device, requires_grad)))


def rand(
    *sizes: Ints, dtype: DType | None = None, device: DeviceLike | None = None, requires_grad: bool = False
) -> Tensor:
    """Uniform in [0, 1)."""
    return uniform(spread(sizes), dtype=dtype, device=device, requires_grad=requires_grad)


def randn(
    *sizes: Ints, dtype: DType | None = None, device: DeviceLike | None = None, requires_grad: bool = False
) -> Tensor:
    """Standard normal."""
    return normal(spread(sizes), dtype=dtype, device=device, requires_grad=requires_grad)


def randint(low: int, high: int, size: Ints, *, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """Integers in [low, high). The draws are the same on every device."""
    return wrap(_core.randint(low, high, ints(size), options(dtype, device)))
