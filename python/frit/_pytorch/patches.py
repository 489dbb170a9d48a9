"""Every patch of PyTorch. Each stands in for a hook that a device can give only from C++, or not at all."""

import sys
from collections.abc import Callable
from typing import Any

import torch

from .. import _core, _torch
from . import device_module, kernels, memory, streams
from .fallback import is_frit


def _names_frit(device: Any) -> bool:
    return device is not None and is_frit(torch.device(device))


def _survive_interrupts() -> None:
    """With a guard in Python, Ctrl-C may abort the process. The remedy knows the layout of one C++ class."""
    if torch.__version__ < (2, 14):
        _torch.make_guard_native(kernels._address_of)


def _allocate_storages() -> None:
    """The device has no allocator, which `torch.load` and `deepcopy` reach through `UntypedStorage(size, device=)`."""
    original = torch._C.StorageBase.__new__

    def new(cls: Any, *args: Any, **kwargs: Any) -> Any:
        if not _names_frit(kwargs.get("device")):
            return original(cls, *args, **kwargs)
        if not args or isinstance(args[0], int):
            return memory.new_storage(args[0] if args else 0)
        return torch.tensor(args[0], dtype=torch.uint8, device="frit").untyped_storage()

    torch.UntypedStorage.__new__ = staticmethod(new)


def _serve_accelerator() -> None:
    """`torch.accelerator` asks that allocator for statistics, and a C++ guard to wait."""
    for name, function in {
        "emptyCache": device_module.empty_cache,
        "getDeviceStats": device_module.memory_stats_as_nested_dict,
        "getMemoryInfo": device_module.mem_get_info,
        "getStream": device_module.current_stream,
        "isAllocatorInitialized": device_module.is_initialized,
        "resetAccumulatedStats": device_module.reset_accumulated_memory_stats,
        "resetPeakStats": device_module.reset_peak_memory_stats,
        "synchronizeDevice": device_module.synchronize,
    }.items():
        setattr(torch._C, f"_accelerator_{name}", function)


def _construct_on_frit(name: str, default_device: str, make: Callable[..., Any]) -> None:
    """Only C++ can make a device's `torch.Generator` or `torch.Event`. The class that takes its name passes for it."""
    original = getattr(torch, name)

    class Forwarding(type(original)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            if cls is not stand_in:
                return super().__call__(*args, **kwargs)
            device = args[0] if args else kwargs.get("device")
            if not _names_frit(default_device if device is None else device):
                return original(*args, **kwargs)
            return make(*args[1:], **{key: value for key, value in kwargs.items() if key != "device"})

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, original) if cls is stand_in else bool(super().__instancecheck__(instance))

        def __subclasscheck__(cls, other: Any) -> bool:
            return issubclass(other, original) if cls is stand_in else bool(super().__subclasscheck__(other))

    stand_in = Forwarding(name, (original,), {"__module__": "torch", "__doc__": original.__doc__})
    setattr(torch, name, stand_in)


def _follow(read: Callable[[], Any], apply: Callable[[Any], None], initial: Any, setters: list[str]) -> None:
    """PyTorch tells nobody when a switch changes, and asking at each operation would cost too much."""
    applied = initial

    def update() -> None:
        nonlocal applied
        if (present := read()) != applied:  # Or PyTorch, restoring its own switch, would undo frit's.
            apply(applied := present)

    def followed(setter: Callable[..., None]) -> Callable[..., None]:
        def set_both(*args: Any, **kwargs: Any) -> None:
            setter(*args, **kwargs)
            update()

        return set_both

    for name in setters:
        setattr(torch._C, name, followed(getattr(torch._C, name)))
    update()


def _follow_switches() -> None:
    torch._C._set_cudnn_allow_tf32(False)  # frit rounds to TF32 only if the program asks.
    _follow(torch._C._get_deterministic_algorithms, _core.set_deterministic, False, ["_set_deterministic_algorithms"])
    _follow(
        lambda: [torch._C._get_fp32_precision_getter("cuda", op) == "tf32" for op in ("matmul", "conv")],
        lambda allowed: _core.set_tf32(*allowed),
        [False, False],
        [
            "_set_cublas_allow_tf32",
            "_set_cudnn_allow_tf32",
            "_set_float32_matmul_precision",
            "_set_fp32_precision_setter",
        ],
    )
    vars(type(torch.backends.cudnn))["allow_tf32"].setter = torch._C._set_cudnn_allow_tf32  # It has kept the old one.


def _scatter_nothing() -> None:
    """`nn.DataParallel` needs CUDA's copies even for one device. If it finds no device, it just calls its module."""
    vars(sys.modules["torch.nn.parallel.data_parallel"])["_get_available_device_type"] = lambda: None


def apply() -> None:
    _survive_interrupts()
    _allocate_storages()
    _serve_accelerator()
    # Each operation draws its seed from the CPU's kind. A subclass that named the device would crash `torch.compile`.
    _construct_on_frit("Generator", "cpu", torch.Generator)
    _construct_on_frit("Event", "frit", streams.Event)
    _follow_switches()
    _scatter_nothing()
