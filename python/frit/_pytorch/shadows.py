"""Tensors that PyTorch takes for its own CPU's or CUDA's while frit records a graph.

Autograd and autocast then follow that device's rules, and each call below them goes to frit's kernels.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

from .. import _errors
from . import layers
from .fallback import this_device
from .schemas import Overload


class Shadow(torch.Tensor):  # type: ignore[misc]
    __torch_function__ = torch._C._disabled_torch_function_impl
    on_frit: Any

    def __new__(cls, tensor: Any, device: Any) -> Any:
        if tensor.is_conj() or tensor.is_neg():
            raise _errors.CompileError("the graph has a conjugated view")
        layout = {"strides": tensor.stride(), "storage_offset": tensor.storage_offset()}
        made = torch.Tensor._make_wrapper_subclass(cls, tensor.shape, dtype=tensor.dtype, device=device, **layout)
        made.on_frit = tensor
        return made

    @classmethod
    def __torch_dispatch__(cls, op: Overload, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _redirect(next(x.device for x in pytree.tree_leaves(args) if isinstance(x, cls)), op, args, kwargs or {})


def inner(x: Any) -> Any:
    """The tensor on the frit device."""
    return x.on_frit if isinstance(x, Shadow) else x


def _redirect(device: Any, op: Overload, args: Any, kwargs: dict[str, Any]) -> Any:
    def moved(value: Any) -> Any:
        if isinstance(value, torch.device):
            return this_device() if value.type == device.type else value
        if isinstance(value, torch.Tensor) and not isinstance(value, Shadow) and value.device == device:
            return value.to(this_device())  # A constant of the graph.
        return inner(value)

    def shadowed(x: Any) -> Any:
        return Shadow(x, device) if x.device == this_device() else x

    result = op(*pytree.tree_map(moved, args), **pytree.tree_map(moved, kwargs))
    result = pytree.tree_map_only(torch.Tensor, shadowed, result)
    if all(each.alias_info is None for each in op._schema.returns) or op is torch.ops.aten.lift_fresh.default:
        return result
    tensors = [x for x in pytree.tree_leaves((args[:1], kwargs.get("out"))) if isinstance(x, torch.Tensor)]
    if not any(isinstance(x, Shadow) for x in tensors):
        if op._schema.is_mutable and any(x.device == device for x in tensors):
            raise _errors.CompileError("the graph writes to a constant")
        return result
    return return_and_correct_aliasing(op, args, kwargs, result)


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    """It also sees the calls without tensors, which make new ones."""

    def __init__(self, device: Any) -> None:
        super().__init__()
        self._device = device

    def __torch_dispatch__(self, op: Overload, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _redirect(self._device, op, args, kwargs or {})


def _for_shadows(op: Overload, kernel: Callable[..., Any]) -> Callable[..., Any]:
    def choose(*args: Any, **kwargs: Any) -> Any:
        return (kernel if isinstance(args[0], Shadow) else layers.decomposition(op))(*args, **kwargs)

    return choose


@contextlib.contextmanager
def standing_in_for(device: Any) -> Iterator[None]:
    """Calls on that device are frit's meanwhile, and PyTorch chooses none of its vendors' kernels for them."""
    key = "Autograd" + device.type.upper()
    uses_cudnn = torch._C._get_cudnn_enabled()
    with torch.library._scoped_library("aten", "IMPL", key) as library, _Mode(device):
        for op, kernel in layers.kernels.items():
            library.impl(op, _for_shadows(op, kernel))
        torch._C._set_cudnn_enabled(False)
        try:
            yield
        finally:
            torch._C._set_cudnn_enabled(uses_cudnn)
