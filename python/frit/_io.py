"""Files."""

import os
from collections.abc import Mapping

from . import _core, _errors
from ._arguments import DeviceLike
from ._core import Device
from ._handle import raw
from ._tensor import Tensor, wrap

type PathLike = str | os.PathLike[str]


def save(tensors: Mapping[str, Tensor], path: PathLike) -> None:
    """Writes a safetensors file. If that fails, a file that was there stays whole."""
    if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
        raise _errors.ValueError("save: needs a dict of tensors by name, such as module.state_dict()")
    _core.save({name: raw(tensor) for name, tensor in tensors.items()}, path)


def load(path: PathLike, device: DeviceLike | None = None) -> dict[str, Tensor]:
    """Reads a safetensors file."""
    loaded = _core.load(path, Device(device or _core.default_device()))
    return {name: wrap(value) for name, value in loaded.items()}


def read_idx(path: PathLike) -> Tensor:
    """Reads an IDX file, the format of MNIST, plain or gzip, to the CPU."""
    return wrap(_core.read_idx(path))
