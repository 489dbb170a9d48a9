"""Devices, evaluation, modes and counters."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from . import _core, _errors
from ._arguments import DeviceLike
from ._core import Device, DType
from ._handle import raw
from ._tensor import Tensor

__all__ = [
    "DeviceInfo", "Stats", "autocast", "autocast_dtype", "best_device", "default_device", "devices", "enable_grad",
    "eval", "is_grad_enabled", "mixed_precision_dtype", "no_grad", "num_threads", "release_cached_memory",
    "reset_peak_bytes", "set_cuda_matmul",
    "set_cuda_precompile", "set_default_device", "set_detect_nan", "set_deterministic", "set_dump",
    "set_eager", "set_kernel_cache", "set_log_callback", "set_memory_limit", "set_num_threads", "set_strict",
    "set_tf32", "set_vulkan_disabled_features", "set_vulkan_tuning", "set_webgpu_default_limits", "set_webgpu_tuning",
    "stats", "synchronize",
]  # fmt: skip


class DeviceInfo(NamedTuple):
    device: Device
    description: str
    available: bool
    software: bool


class Stats(NamedTuple):
    """Counters over all threads and devices. They can be read as attributes or by name."""

    kernels_launched: int
    kernels_compiled: int
    plans_built: int
    plans_run: int
    graph_replays: int
    cpu_fallbacks: int
    allocations: int
    device_allocations: int
    bytes_in_use: int
    peak_bytes: int
    cached_bytes: int
    waits: int

    def __getitem__(self, key: str | int) -> int:  # type: ignore[override]
        return int(getattr(self, key if isinstance(key, str) else self._fields[key]))


def stats() -> Stats:
    """The counters as they are now."""
    return Stats(*_core.stats())


def devices() -> list[DeviceInfo]:
    """Every device of this machine, and one unavailable entry, with the reason, for each kind that has none."""
    return [DeviceInfo(*fields) for fields in _core.devices()]


def set_default_device(device: DeviceLike) -> None:
    """Sets where this thread creates tensors."""
    _core.set_default_device(Device(device))


def set_memory_limit(device: DeviceLike, limit: int) -> None:
    """Makes allocations raise `OutOfMemory` beyond `limit` bytes in use; 0 lifts the limit."""
    _core.set_memory_limit(Device(device), limit)


def eval(*tensors: Tensor) -> None:
    """Starts computing the tensors and this thread's other recorded work. Never needed for a right result."""
    _core.eval([raw(tensor) for tensor in tensors])


@contextlib.contextmanager
def _grad_mode(on: bool) -> Iterator[None]:
    before = _core.is_grad_enabled()
    _core.set_grad_enabled(on)
    try:
        yield
    finally:
        _core.set_grad_enabled(before)


def no_grad() -> contextlib._GeneratorContextManager[None]:
    """A context or decorator in which this thread records no gradients."""
    return _grad_mode(False)


def enable_grad() -> contextlib._GeneratorContextManager[None]:
    """A context or decorator in which this thread records gradients."""
    return _grad_mode(True)


@contextlib.contextmanager
def autocast(
    dtype: DType | None, *, enabled: bool = True, float8: Literal["tensor", "row"] | None = None
) -> Iterator[None]:
    """A context or decorator in which this thread's products run in a 16-bit dtype, as PyTorch has it on CUDA.

    With `float8`, linear layers multiply in 8-bit floats, with a scale for each tensor or for each row.
    """
    if not isinstance(dtype, DType | None):
        raise _errors.DTypeError(f"autocast: needs frit.bfloat16 or frit.float16, not {dtype!r}")
    if float8 not in (scales := (None, "tensor", "row")):
        raise _errors.ValueError(f"autocast: float8 must be 'tensor', 'row' or None, not {float8!r}")
    before, float8_before = _core.autocast_dtype(), _core.autocast_float8()
    _core.set_autocast_dtype(dtype if enabled else None)
    _core.set_autocast_float8(scales.index(float8))
    try:
        yield
    finally:
        _core.set_autocast_dtype(before)
        _core.set_autocast_float8(float8_before)


def mixed_precision_dtype(device: DeviceLike) -> DType | None:
    """The 16-bit float that the device multiplies on tensor cores, for `autocast`, or None if it has none."""
    return _core.mixed_precision_dtype(Device(device))


def set_tf32(*, matmul: bool = False, convolution: bool = False) -> None:
    """Lets CUDA's tensor cores round float32 factors to 10 bits of mantissa, in operations called from now on."""
    _core.set_tf32(matmul, convolution)


def set_kernel_cache(folder: str | os.PathLike[str]) -> None:
    """Sets where compiled kernels are kept between runs; an empty name keeps none."""
    _core.set_kernel_cache(os.fspath(folder))


autocast_dtype: Callable[[], DType | None] = _core.autocast_dtype
best_device: Callable[[], Device] = _core.best_device
default_device: Callable[[], Device] = _core.default_device
is_grad_enabled: Callable[[], bool] = _core.is_grad_enabled
num_threads: Callable[[], int] = _core.num_threads
release_cached_memory: Callable[[], None] = _core.release_cached_memory
reset_peak_bytes: Callable[[], None] = _core.reset_peak_bytes
set_cuda_matmul: Callable[[str], None] = _core.set_cuda_matmul
set_cuda_precompile: Callable[[int], None] = _core.set_cuda_precompile
set_detect_nan: Callable[[bool], None] = _core.set_detect_nan
set_deterministic: Callable[[bool], None] = _core.set_deterministic
set_dump: Callable[[bool], None] = _core.set_dump
set_eager: Callable[[bool], None] = _core.set_eager
set_log_callback: Callable[[Callable[[str], None] | None], None] = _core.set_log_callback
set_num_threads: Callable[[int], None] = _core.set_num_threads
set_strict: Callable[[bool], None] = _core.set_strict
set_vulkan_disabled_features: Callable[[str], None] = _core.set_vulkan_disabled_features
set_vulkan_tuning: Callable[[bool], None] = _core.set_vulkan_tuning
set_webgpu_default_limits: Callable[[bool], None] = _core.set_webgpu_default_limits
set_webgpu_tuning: Callable[[bool], None] = _core.set_webgpu_tuning
synchronize: Callable[[], None] = _core.synchronize
