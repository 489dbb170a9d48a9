"""frit under PyTorch. Importing this registers the device "frit" and the `torch.compile` back end "frit"."""

from . import _torch
from ._arguments import DeviceLike
from ._core import Device
from ._pytorch import device as _device

__all__ = ["current_device", "use"]


def use(device: DeviceLike) -> None:
    """Chooses the frit device behind "frit", for tensors that are made from now on. By default it is the best one."""
    _torch.use_device(Device(device))


def current_device() -> Device:
    """The frit device behind "frit"."""
    return _torch.current_device()


_device.register()
