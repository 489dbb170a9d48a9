"""Functions that make tensors."""

from typing import Any

import numpy as np

from . import _core, _errors
from ._arguments import DeviceLike, Ints, Number, ints, options, spread
from ._core import Device, DType
from ._exchange import from_dlpack, is_on_cuda
from ._handle import number, raw
from ._host import from_host
from ._tensor import Tensor, wrap

__all__ = [
    "arange", "asarray", "empty", "empty_like", "eye", "full", "full_like", "linspace", "manual_seed", "multinomial",
    "normal", "ones", "ones_like", "rand", "randint", "randn", "uniform", "zeros", "zeros_like",
]  # fmt: skip


def _is_foreign_array(data: Any) -> bool:
    return hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray | np.generic)


def _borrowed(data: Any) -> Tensor:
    try:
        return from_dlpack(data if hasattr(data, "__dlpack__") else np.asarray(memoryview(data)), copy=False)
    except (TypeError, BufferError) as error:
        raise _errors.ValueError(f"asarray: {type(data).__name__} cannot be taken without a copy: {error}") from None


def asarray(
    data: Any,
    /,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    *,
    copy: bool | None = None,
) -> Tensor:
    """Copies numbers, nested lists or an array. Python floats become float32. `copy=False` borrows."""
    if not isinstance(data, Tensor):
        if copy is not False and not _is_foreign_array(data):
            return wrap(from_host(data, dtype, device, requires_grad))
        if copy is not False and device is None and not is_on_cuda(data):
            device = _core.default_device()
        data = _borrowed(data) if copy is False else from_dlpack(data)
    if copy is False and (dtype or data.dtype, Device(device or data.device)) != (data.dtype, data.device):
        raise _errors.ValueError(f"asarray: another dtype or device than {data.dtype} on {data.device} needs a copy")
    result: Tensor = data.to(dtype=dtype, device=device)
    if requires_grad and not result.requires_grad:
        return wrap(result._value.detach()).requires_grad_()
    return result.clone() if copy else result


def full(
    shape: Ints,
    fill_value: Number,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor filled with one number; by default bool, int64 or float32, as the number is."""
    return wrap(_core.full(ints(shape), number(fill_value), options(dtype, device, requires_grad)))


def zeros(
    shape: Ints = (),
    *more: int,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of zeros."""
    return full(spread((shape, *more)), 0.0, dtype=dtype, device=device, requires_grad=requires_grad)


def ones(
    shape: Ints = (),
    *more: int,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of ones."""
    return full(spread((shape, *more)), 1.0, dtype=dtype, device=device, requires_grad=requires_grad)


def empty(
    shape: Ints = (),
    *more: int,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Zeros, which cost nothing if they are overwritten whole."""
    return zeros(shape, *more, dtype=dtype, device=device, requires_grad=requires_grad)


def full_like(
    x: Tensor, /, fill_value: Number, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """`full` with the shape of `x` and, by default, its dtype and device."""
    return full(raw(x).shape(), fill_value, dtype=dtype or x.dtype, device=device or x.device)


def zeros_like(x: Tensor, /, *, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """Zeros like `x`."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Tensor, /, *, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """Ones like `x`."""
    return full_like(x, 1, dtype=dtype, device=device)


def empty_like(x: Tensor, /, *, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """Zeros like `x`."""
    return zeros_like(x, dtype=dtype, device=device)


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
    first, last = (0, start) if stop is None else (start, stop)
    return wrap(_core.arange(number(first), number(last), number(step), options(dtype, device)))


def linspace(
    start: Number,
    stop: Number,
    /,
    num: int,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced numbers from `start`, which end at `stop` or one step before it."""
    count = num if endpoint or num < 0 else num + 1
    return wrap(_core.linspace(number(start), number(stop), count, options(dtype, device)).index((slice(num),)))


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """A matrix with ones on the diagonal `k` places above the main one."""
    columns = n_rows if n_cols is None else n_cols
    return wrap(_core.eye(n_rows, columns, max(min(k, columns), -n_rows), options(dtype, device)))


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


def multinomial(input: Tensor, num_samples: int, replacement: bool = False) -> Tensor:
    """Classes drawn by the weights along the last axis, as in PyTorch. Unfit weights raise when it is read."""
    return wrap(_core.multinomial(raw(input), num_samples, replacement))
