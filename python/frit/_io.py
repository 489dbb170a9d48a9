"""Files."""

import os
from collections.abc import Mapping
from typing import Any

from . import _core, _errors
from ._arguments import DeviceLike
from ._core import Device
from ._handle import raw
from ._tensor import Tensor, wrap

__all__ = ["load", "load_npy", "load_npz", "read_idx", "save", "save_npy", "save_npz"]

type PathLike = str | os.PathLike[str]


def _by_name(op: str, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
        raise _errors.ValueError(f"{op}: needs a dict of tensors by name, such as module.state_dict()")
    return {name: raw(tensor) for name, tensor in tensors.items()}


def _place(device: DeviceLike | None) -> Device:
    return Device(device or _core.default_device())


def save(tensors: Mapping[str, Tensor], path: PathLike) -> None:
    """Writes a safetensors file. If that fails, a file that was there stays whole."""
    _core.save(_by_name("save", tensors), path)


def load(path: PathLike, device: DeviceLike | None = None) -> dict[str, Tensor]:
    """Reads a safetensors file."""
    return {name: wrap(value) for name, value in _core.load(path, _place(device)).items()}


def save_npy(tensor: Tensor, path: PathLike) -> None:
    """Writes NumPy's `.npy`. If that fails, a file that was there stays whole."""
    _core.save_npy(raw(tensor), path)


def load_npy(path: PathLike, device: DeviceLike | None = None) -> Tensor:
    """Reads a `.npy` file of any version, order and endianness."""
    return wrap(_core.load_npy(path, _place(device)))


def save_npz(tensors: Mapping[str, Tensor], path: PathLike, *, compressed: bool = False) -> None:
    """Writes NumPy's `.npz`. If that fails, a file that was there stays whole."""
    _core.save_npz(_by_name("save_npz", tensors), path, compressed)


def load_npz(path: PathLike, device: DeviceLike | None = None) -> dict[str, Tensor]:
    """Reads an `.npz` file, compressed or not."""
    return {name: wrap(value) for name, value in _core.load_npz(path, _place(device)).items()}


def read_idx(path: PathLike) -> Tensor:
    """Reads an IDX file, the format of MNIST, plain or gzip, to the CPU."""
    return wrap(_core.read_idx(path))
