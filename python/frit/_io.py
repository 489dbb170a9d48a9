"""Files."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from . import _core, _errors
from ._arguments import DeviceLike
from ._core import Device, DType
from ._handle import raw
from ._tensor import Tensor, wrap
from .nn._module import Module, _distinct

__all__ = [
    "SafetensorsInfo", "StoredTensor", "load", "load_npy", "load_npz", "read_idx", "safetensors_info", "save",
    "save_model", "save_npy", "save_npz", "save_sharded",
]  # fmt: skip

type PathLike = str | os.PathLike[str]


class StoredTensor(NamedTuple):
    name: str
    dtype: DType
    shape: tuple[int, ...]


class SafetensorsInfo(NamedTuple):
    tensors: list[StoredTensor]
    metadata: dict[str, str]
    files: list[Path]


def _by_name(op: str, tensors: Mapping[str, Tensor]) -> dict[str, _core.Tensor]:
    if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
        raise _errors.ValueError(f"{op}: needs a dict of tensors by name, such as module.state_dict()")
    return {name: raw(tensor) for name, tensor in tensors.items()}


def _place(device: DeviceLike | None) -> Device:
    return Device(device or _core.default_device())


def _as_text(op: str, metadata: Mapping[str, str] | None) -> dict[str, str]:
    for item in (metadata or {}).items():
        if not all(isinstance(part, str) for part in item):
            raise _errors.ValueError(f"{op}: metadata maps strings to strings, but it has {item!r:.80}")
    return dict(metadata or {})


def save(tensors: Mapping[str, Tensor], path: PathLike, metadata: Mapping[str, str] | None = None) -> None:
    """Writes a safetensors file. If that fails, or the process is killed, a file that was there stays whole."""
    _core.save(_by_name("save", tensors), path, _as_text("save", metadata))


def save_model(module: Module, path: PathLike, metadata: Mapping[str, str] | None = None) -> None:
    """Saves the module's state dict with each tied parameter once, under its first name."""
    state = module.state_dict()
    save({name: state[name] for name, _ in _distinct(module._saved_variables().items())}, path, metadata)


def save_sharded(
    tensors: Mapping[str, Tensor],
    folder: PathLike,
    *,
    max_shard_bytes: int = 5_000_000_000,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Writes `model.safetensors` or, if that is too large, shards and their index, in place of the folder's own."""
    _core.save_sharded(_by_name("save_sharded", tensors), folder, max_shard_bytes, _as_text("save_sharded", metadata))


def load(path: PathLike, device: DeviceLike | None = None, *, mmap: bool = False) -> dict[str, Tensor]:
    """Reads a safetensors file, the index of a sharded set, or a folder with either.

    With `mmap`, CPU tensors use the file's own pages, so no program may write into the file while they live.
    """
    return {name: wrap(value) for name, value in _core.load(path, _place(device), mmap).items()}


def safetensors_info(path: PathLike) -> SafetensorsInfo:
    """Describes what `load` would read, from the headers alone."""
    tensors, metadata, files = _core.safetensors_info(path)
    return SafetensorsInfo([StoredTensor(*fields) for fields in tensors], metadata, files)


def save_npy(tensor: Tensor, path: PathLike) -> None:
    """Writes NumPy's `.npy`. If that fails, a file that was there stays whole."""
    _core.save_npy(raw(tensor), path)


def load_npy(path: PathLike, device: DeviceLike | None = None) -> Tensor:
    """Reads a `.npy` file of any version, order and endianness."""
    return wrap(_core.load_npy(path, _place(device)))


def save_npz(tensors: Mapping[str, Tensor], path: PathLike, *, compressed: bool = False) -> None:
    """Writes NumPy's `.npz`. If that fails, a file that was there stays whole."""
    _core.save_npz(_by_name("save_npz", tensors), path, compressed)


class _Arrays(dict[str, Tensor]):
    """The tensors of an `.npz` file. Asking for one of its other arrays tells why it is missing."""

    left_out: dict[str, str]

    def __missing__(self, name: str) -> Tensor:
        raise _errors.FileError(self.left_out[name])


def load_npz(path: PathLike, device: DeviceLike | None = None) -> dict[str, Tensor]:
    """Reads the arrays of numbers in an `.npz` file, compressed or not."""
    tensors, left_out = _core.load_npz(path, _place(device))
    arrays = _Arrays((name, wrap(value)) for name, value in tensors.items())
    arrays.left_out = left_out
    return arrays if left_out else dict(arrays)


def read_idx(path: PathLike) -> Tensor:
    """Reads an IDX file, the format of MNIST, plain or gzip, to the CPU."""
    return wrap(_core.read_idx(path))
