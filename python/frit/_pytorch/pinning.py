"""Pinned memory. frit copies through staging buffers of its own, so pinning only marks a storage."""

import functools
from typing import Any

import torch

from . import kernels
from .schemas import aten


def _marked(x: Any) -> Any:
    x.untyped_storage()._is_pinned = True
    return x


def _is_pinned(x: Any, device: Any = None) -> bool:
    return hasattr(x.untyped_storage(), "_is_pinned")


def _pin(x: Any, device: Any = None) -> Any:
    return _marked(x.new_empty_strided(x.shape, x.stride()).copy_(x) if 0 not in x.stride() else x.clone())


def _empty_strided(keys: Any, *args: Any, pin_memory: bool | None = None, **options: Any) -> Any:
    made = aten.empty_strided.default.redispatch(keys & torch._C._after_ADInplaceOrView_keyset, *args, **options)
    return _marked(made) if pin_memory else made


def register() -> None:
    library = kernels.library("aten", "CPU")
    library.impl("is_pinned", _is_pinned)
    library.impl("_pin_memory", _pin)


@functools.cache
def allow_pinned_allocations() -> None:
    """For `DistributedDataParallel`, which makes them in C++. It slows `empty_strided` on every device a little."""
    kernels.library("aten", "ADInplaceOrView").impl("empty_strided", _empty_strided, with_keyset=True)
