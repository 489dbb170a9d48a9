"""`torch.frit`, which is to the frit device what `torch.cuda` is to CUDA."""

import contextlib
import secrets
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from .. import _core, _runtime, _torch
from .streams import Event, Stream  # noqa: F401

OutOfMemoryError = torch.OutOfMemoryError

_initialized = True  # Checkpointing repeats random numbers only if it finds this.
_generator = _core.random.Generator()
_GENERATOR_STATE = struct.Struct("<QQ")  # The seed, and the number of draws.
_most_reserved = 0


class DeviceProperties(NamedTuple):
    name: str
    frit_device: _core.Device


def _check(device: Any) -> None:
    if device is not None and not isinstance(device, int):
        device = torch.device(device)
        if device.type != "frit":
            raise ValueError(f"Expected a frit device, but got: {device}")
        device = device.index
    if device is not None and device > 0:
        raise ValueError(f"there is no frit:{device}. A process has one frit device, which frit.torch.use chooses")


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def init() -> None:
    pass


def _is_in_bad_fork() -> bool:
    return False  # A forked worker may set seeds. frit raises if it computes.


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Any) -> None:
    _check(device)


class device(contextlib.nullcontext[None]):
    """A context that selects a device, of which there is one."""

    def __init__(self, device: Any) -> None:
        _check(device)
        super().__init__()


def device_of(tensor: Any) -> device:
    return device(None)


def get_device_name(device: Any = None) -> str:
    _check(device)
    return next(info.description for info in _runtime.devices() if info.device == _torch.current_device())


def get_device_properties(device: Any = None) -> DeviceProperties:
    return DeviceProperties(get_device_name(device), _torch.current_device())


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Without emulation, whether the device multiplies bfloat16 on tensor cores."""
    if including_emulation:
        return _core.supports(_torch.current_device(), _core.DType.bfloat16)
    return _core.mixed_precision_dtype(_torch.current_device()) == _core.DType.bfloat16


def get_amp_supported_dtype() -> list[Any]:
    return [torch.float16, torch.bfloat16]


def synchronize(device: Any = None) -> None:
    _check(device)
    _torch.synchronize()


def current_stream(device: Any = None) -> Stream:
    _check(device)
    return Stream()


def set_stream(stream: Any) -> None:
    pass


def stream(stream: Any) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def manual_seed(seed: int) -> None:
    _core.manual_seed(int(seed) % 2**64)


def seed() -> None:
    manual_seed(secrets.randbits(64))


def initial_seed() -> int:
    return _generator.state()[0]


def get_rng_state(device: Any = None) -> Any:
    _check(device)
    return torch.frombuffer(bytearray(_GENERATOR_STATE.pack(*_generator.state())), dtype=torch.uint8).clone()


def set_rng_state(new_state: Any, device: Any = None) -> None:
    _check(device)
    if new_state.dtype != torch.uint8 or new_state.shape != (_GENERATOR_STATE.size,):
        raise RuntimeError("set_rng_state: needs a state from torch.frit.get_rng_state")
    _generator.set_state(*_GENERATOR_STATE.unpack(bytes(new_state.tolist())))


def get_rng_state_all() -> list[Any]:
    return [get_rng_state()]


def set_rng_state_all(new_states: Iterable[Any]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def memory_stats_as_nested_dict(device: Any = None) -> dict[str, dict[str, dict[str, int]]]:
    """Starts the recorded work first, since a value has no memory before."""
    global _most_reserved
    _check(device)
    _torch.flush()
    stats = _runtime.stats()
    reserved = stats.bytes_in_use + stats.cached_bytes
    _most_reserved = max(_most_reserved, reserved, stats.peak_bytes)
    in_use = {"all": {"current": stats.bytes_in_use, "peak": stats.peak_bytes}}
    return {
        "active_bytes": in_use,
        "allocated_bytes": in_use,
        "allocation": {"all": {"allocated": stats.allocations}},
        "reserved_bytes": {"all": {"current": reserved, "peak": _most_reserved}},
        "segment": {"all": {"allocated": stats.device_allocations}},
    }


def memory_stats(device: Any = None) -> dict[str, int]:
    nested = memory_stats_as_nested_dict(device)
    return {f"{name}.all.{kind}": count for name, pools in nested.items() for kind, count in pools["all"].items()}


def memory_allocated(device: Any = None) -> int:
    return memory_stats(device)["allocated_bytes.all.current"]


def max_memory_allocated(device: Any = None) -> int:
    return memory_stats(device)["allocated_bytes.all.peak"]


def memory_reserved(device: Any = None) -> int:
    return memory_stats(device)["reserved_bytes.all.current"]


def max_memory_reserved(device: Any = None) -> int:
    return memory_stats(device)["reserved_bytes.all.peak"]


def memory_summary(device: Any = None, abbreviated: bool = False) -> str:
    return "\n".join(f"{name:<32}{count:>18,}" for name, count in memory_stats(device).items())


def reset_peak_memory_stats(device: Any = None) -> None:
    global _most_reserved
    _check(device)
    _torch.flush()  # Earlier work must not count towards the next peak.
    _core.reset_peak_bytes()
    _most_reserved = 0


def reset_accumulated_memory_stats(device: Any = None) -> None:
    _check(device)


def empty_cache() -> None:
    memory_stats()  # Recorded work holds its inputs, and the peak must include the cache.
    _core.release_cached_memory()


def mem_get_info(device: Any = None) -> tuple[int, int]:
    raise NotImplementedError("frit does not tell the size of a device's memory")


default_stream = current_stream
manual_seed_all = manual_seed
seed_all = seed
reset_max_memory_allocated = reset_peak_memory_stats
