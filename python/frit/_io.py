"""Files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _core, _errors
from ._arguments import DeviceLike
from ._core import Device, DType
from ._handle import raw
from ._host import from_host
from ._tensor import Tensor, wrap
from .nn._module import Module, _distinct

__all__ = [
    "SafetensorsInfo", "StoredTensor", "UnreadObject", "load", "load_npy", "load_npz", "read_idx", "safetensors_info",
    "save", "save_model", "save_npy", "save_npz", "save_sharded",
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


@dataclass(frozen=True)
class UnreadObject:
    """Stands for an object in a PyTorch file that only its own code could have rebuilt. It held no tensor."""

    type: str


def _storable(value: Any, keys: tuple[str | int, ...] = ()) -> Any:
    """The value as built-in types and the extension's tensors."""
    plain = value.item() if isinstance(value, np.generic) else value
    if len(keys) > 50:
        raise _errors.ValueError("save: values are nested more than 50 deep, or hold themselves")
    if isinstance(plain, Tensor):
        return raw(plain)
    if isinstance(plain, np.ndarray):
        return from_host(plain, None, Device("cpu"))
    if isinstance(plain, Mapping) and all(isinstance(key, str | int) and not isinstance(key, bool) for key in plain):
        return {_storable(key, keys): _storable(item, (*keys, key)) for key, item in plain.items()}
    if isinstance(plain, list | tuple):
        items = [_storable(item, (*keys, index)) for index, item in enumerate(plain)]
        return tuple(items) if isinstance(plain, tuple) else items
    is_text = isinstance(plain, str) and plain == plain.encode(errors="replace").decode()
    if is_text or plain is None or isinstance(plain, float) or (isinstance(plain, int) and -(2**63) <= plain < 2**63):
        return plain
    place = f" at {list(keys)}" if keys else ""
    raise _errors.ValueError(
        f"save: cannot store the {type(plain).__name__}{place}. It takes tensors, numbers of 64 bits, strings "
        "and None, in lists and in dicts with keys that are strings or integers, such as module.state_dict()"
    )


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


def save(tensors: Any, path: PathLike, metadata: Mapping[str, str] | None = None) -> None:
    """Writes tensors, numbers and strings, in any nesting of dicts and lists, as a safetensors file.

    If that fails, or the process is killed, a file that was there stays whole.
    """
    if isinstance(tensors, Mapping) and all(isinstance(k, str) and isinstance(v, Tensor) for k, v in tensors.items()):
        _core.save(_by_name("save", tensors), path, _as_text("save", metadata))
    else:
        _core.save_nested(_storable(tensors), path, _as_text("save", metadata))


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


def load(path: PathLike, device: DeviceLike | None = None, *, mmap: bool = False) -> Any:
    """Reads what `save` or `torch.save` wrote, the index of a sharded set, or a folder with one of those.

    No code in a file is run. With `mmap`, CPU tensors use a safetensors file's own pages, so no program may write into
    the file while they live.
    """
    return _core.load(path, _place(device), mmap, wrap, UnreadObject)


def safetensors_info(path: PathLike) -> SafetensorsInfo:
    """Describes the safetensors that `load` would read, from the headers alone."""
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
