"""frit under PyTorch. Importing this registers the device "frit" and the `torch.compile` back end "frit"."""

from typing import Any, Literal

from . import _errors, _torch
from ._arguments import DeviceLike
from ._core import Device
from ._pytorch import device as _device
from ._pytorch.layers import Float8Linear as _Float8Linear

__all__ = ["current_device", "use", "use_float8"]


def use(device: DeviceLike) -> None:
    """Chooses the frit device behind "frit", for tensors that are made from now on. By default it is the best one."""
    _torch.use_device(Device(device))


def current_device() -> Device:
    """The frit device behind "frit"."""
    return _torch.current_device()


def use_float8(module: Any, scales: Literal["tensor", "row"] = "tensor") -> None:
    """Has the `torch.nn.Linear` layers in `module` multiply in 8-bit floats, with a scale for each tensor or row."""
    if scales not in ("tensor", "row"):
        raise _errors.ValueError(f"use_float8: scales must be 'tensor' or 'row', not {scales!r}")
    for layer in module.modules():
        if type(layer) in (_Float8Linear, _Float8Linear.__base__):  # Any other subclass has its own `forward`.
            layer.__class__ = _Float8Linear
            layer.by_rows = scales == "row"


_device.register()
