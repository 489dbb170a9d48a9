"""Takes in other libraries' arrays, through DLPack."""

from typing import Any

from . import _core, _errors
from ._arguments import DeviceLike
from ._core import Device
from ._tensor import DLPACK_DEVICES, Tensor, wrap

__all__ = ["from_dlpack"]


def is_on_cuda(x: Any) -> bool:
    return bool(x.__dlpack_device__()[0] == DLPACK_DEVICES["cuda"])


def _capsule(x: Any) -> Any:
    if type(x).__name__ == "PyCapsule":
        return x
    if not hasattr(x, "__dlpack__"):
        raise _errors.DTypeError(f"from_dlpack: {type(x).__name__} has no __dlpack__; convert it with frit.asarray")
    order = {"stream": 1} if is_on_cuda(x) else {}  # CUDA's legacy default stream.
    try:
        return x.__dlpack__(max_version=(1, 0), **order)
    except TypeError:  # The producer is older than DLPack 1.0.
        return x.__dlpack__(**order)


def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Tensor:
    """Copies a CPU or CUDA array. `copy=False` borrows its memory, which nobody may write while a tensor needs it."""
    if isinstance(x, Tensor):
        result = x.detach() if copy is False else x.detach().clone()
    else:
        result = wrap(_core.from_dlpack(_capsule(x), copy is not False))
    if copy is False and device is not None and Device(device) != result.device:
        raise _errors.ValueError(f"from_dlpack: moving from {result.device} to {device} needs a copy")
    return result.to(device=device)
