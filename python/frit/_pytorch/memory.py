"""Kernels that allocate, resize and share storages, and that copy between devices."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _torch
from .._core import DType
from .fallback import is_frit, maps
from .schemas import Overload, aten

_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
DTYPES = {getattr(torch, dtype.name): dtype for dtype in DType}


def _as_on_cpu(op: Overload) -> Callable[..., Any]:
    """The CPU's kernel serves, where it changes only PyTorch's own records."""
    return functools.partial(op.redispatch, _CPU)


def _empty_strided(size: Sequence[int], stride: Sequence[int], *, dtype: Any = None, **_: Any) -> Any:
    dtype = dtype or torch.get_default_dtype()
    if dtype not in DTYPES:
        raise TypeError(f"frit has no dtype {dtype}")
    return _torch.empty_strided(size, stride, DTYPES[dtype])


@maps("empty.memory_format")
def _refuse_empty(size: Sequence[int], *, dtype: Any = None, layout: Any = None, **_: Any) -> Any:
    _empty_strided(size, [0] * len(size), dtype=dtype)  # It raises for the sizes or the dtype.
    raise NotImplementedError(f"frit has no tensors with the layout {layout}")


def new_storage(size: int) -> Any:
    """An untyped storage of so many bytes."""
    return _empty_strided([size], [1], dtype=torch.uint8).untyped_storage()


def _set(x: Any, storage: Any, offset: int, size: Sequence[int], stride: Sequence[int] = ()) -> Any:
    """A storage that is too small grows, and the tensors that are already on it go on sharing its memory."""
    stride = stride or torch.empty(size, device="meta").stride()
    last = offset + sum((length - 1) * step for length, step in zip(size, stride, strict=True))
    needed = (last + 1) * x.element_size() if all(size) else 0
    if needed > storage.nbytes():
        address = storage.data_ptr()
        storage = _torch.grown_bytes(address, needed).untyped_storage() if storage.nbytes() else new_storage(needed)
    return aten.set_.source_Storage_storage_offset.redispatch(_CPU, x, storage, offset, size, stride)


def _resize(x: Any, size: Sequence[int], *, memory_format: Any = None) -> Any:
    if memory_format is None and list(x.shape) == list(size):
        return x
    stride = torch.empty(size, device="meta", memory_format=memory_format).stride()
    return _set(x, x.untyped_storage(), x.storage_offset(), size, stride)


def _item(x: Any) -> Any:
    host = torch.empty(x.shape, dtype=x.dtype, device="cpu")
    _torch.download(host, x)
    return host.item()


def _is_plain(x: Any) -> bool:
    return bool(x.is_cpu and x.is_contiguous() and not x.is_conj() and not x.is_neg())


@maps("copy_")
def _copy(target: Any, source: Any, non_blocking: bool = False) -> Any:
    """Between devices. The source may be reused at once, and an upload does not wait for the GPU."""
    if type(source) is not torch.Tensor:  # A lazy module's parameter refuses to tell its shape.
        source = torch.Tensor._make_subclass(torch.Tensor, source)
    if is_frit(source.device):
        fits = _is_plain(target) and target.dtype == source.dtype and target.shape == source.shape
        host = target if fits else torch.empty(source.shape, dtype=source.dtype, device="cpu")
        _torch.download(host, source.resolve_neg())
        if fits or not is_frit(target.device):
            return target if fits else target.copy_(host)
        source = host
    if source.is_meta:
        raise NotImplementedError("Cannot copy out of meta tensor; no data!")
    if not _is_plain(source) or source.dtype != target.dtype or source.shape != target.shape or target.is_neg():
        source = torch.empty(target.shape, dtype=target.dtype, device="cpu").copy_(source)
    _torch.upload(target, -source if target.is_neg() else source)
    return target


@maps("_to_copy")
def _to_copy(x: Any, *, layout: Any = None, non_blocking: bool = False, pin_memory: Any = None, **options: Any) -> Any:
    if layout not in (None, torch.strided) or x.layout != torch.strided:
        raise NotImplementedError("frit has no sparse tensors for PyTorch")
    return torch.empty_like(x, **options).copy_(x)


@maps("equal")
def _equal(a: Any, b: Any) -> bool:
    return bool(a.shape == b.shape and (a == b).all())


def _may_replace_data(x: Any, data: Any) -> bool:
    """For `x.data = data`, which `Module.to` needs to keep parameters. PyTorch knows only its own devices."""
    return all(
        (y.is_cpu or y.is_cuda or is_frit(y.device)) and y.layout == torch.strided and not y.is_quantized
        for y in (x, data)
    )


# PyTorch answers these above autograd.
composite_kernels = {aten._has_compatible_shallow_copy_type.default: _may_replace_data}
kernels: dict[Overload, Callable[..., Any]] = {
    aten.empty_strided.default: _empty_strided,
    aten.resize_.default: _resize,
    aten.set_.default: lambda x: _set(x, new_storage(0), 0, [0]),
    aten.set_.source_Storage: lambda x, storage: _set(x, storage, 0, [storage.nbytes() // x.element_size()]),
    aten.set_.source_Storage_storage_offset: _set,
    aten.set_.source_Tensor: lambda x, y: _set(x, y.untyped_storage(), y.storage_offset(), y.shape, y.stride()),
    aten._local_scalar_dense.default: _item,
    aten._copy_from.default: lambda source, target, non_blocking=False: _copy(target, source),
    aten.record_stream.default: lambda x, stream: None,
}
kernels |= {
    op: _as_on_cpu(op)
    for op in (aten.unfold.default, aten.view_as_real.default, aten.view_as_complex.default, aten.is_set_to.default)
}
