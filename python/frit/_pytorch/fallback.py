"""Calls that the native table does not serve: by a mapping in Python, by PyTorch's decomposition, or on its CPU."""

import logging
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils import _pytree as pytree

from .. import _errors, _torch
from . import schemas
from .schemas import Overload

_log = logging.getLogger("frit.torch")
_logged: set[str] = set()
_thread = threading.local()
AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)

# A mapping returns NotImplemented for a call that it leaves to the others.
mappings: dict[Overload, Callable[..., Any]] = {}
# Decompositions that give other results than PyTorch's own kernels.
distrusted: set[Overload] = {
    schemas.overload(name)
    for name in ("index_add", "index_add_", "index_add.out")  # They broadcast a source that has the wrong shape.
}


def maps[F: Callable[..., Any]](*names: str) -> Callable[[F], F]:
    """Makes a function on the device's tensors the kernel of some overloads."""

    def add(function: F) -> F:
        mappings.update({schemas.overload(name): function for name in names})
        return function

    return add


def is_frit(device: Any) -> bool:
    return bool(device.type == torch._C._get_privateuse1_backend_name())


def this_device() -> Any:
    return torch.device(torch._C._get_privateuse1_backend_name(), 0)


def run(op: Overload, /, *args: Any, **kwargs: Any) -> Any:
    """Serves any call. A mapping or a decomposition may come back to its own operation, which then goes on."""
    active: set[tuple[Overload, Callable[..., Any]]] = _thread.__dict__.setdefault("active", set())
    functional = schemas.functional_form(op)
    # The functional form comes first, since some decompositions of `out=` forms write to a widened copy of `out`.
    for form, way in (_ways(functional) if functional and op not in mappings else []) + _ways(op):
        if (form, way) in active:
            continue
        active.add((form, way))
        try:
            with torch._C._ExcludeDispatchKeyGuard(AUTOCAST):  # It has had its say on the whole operation.
                result = way(*args, **kwargs) if form is op else _write_result(op, way, args, kwargs)
        except (_errors.DTypeError, _errors.ShapeError, _errors.ValueError):
            continue  # PyTorch's CPU either takes these arguments or has its own error for them.
        finally:
            active.remove((form, way))
        if result is not NotImplemented:
            return result
    return _on_cpu(op, args, kwargs)


def _ways(op: Overload) -> list[tuple[Overload, Callable[..., Any]]]:
    found = [mappings.get(op), None if op in distrusted else decomposition_table.get(op)]
    return [(op, way) for way in found if way is not None]


def _write_result(op: Overload, functional: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    outs = [argument.name for argument in schemas.outs_of(op)]
    result = functional(*args, **{name: value for name, value in kwargs.items() if name not in outs})
    if result is NotImplemented:
        return result
    targets = [kwargs[name] for name in outs] or [args[0]]
    values = list(result) if len(targets) > 1 else [result]
    for target, value in zip(pytree.tree_leaves(targets), pytree.tree_leaves(values), strict=True):
        if value is None:
            continue
        if not torch.can_cast(value.dtype, target.dtype):
            raise RuntimeError(f"result type {value.dtype} can't be cast to the desired output type {target.dtype}")
        if not outs and value.shape != target.shape:
            raise RuntimeError(f"output with shape {list(target.shape)} doesn't match the shape {list(value.shape)}")
        if target.shape != value.shape:
            target.resize_(value.shape)
        target.copy_(value)
    return None if not op._schema.returns else targets[0] if len(targets) == 1 else tuple(targets)


def _on_cpu(op: Overload, args: Any, kwargs: dict[str, Any]) -> Any:
    if any(result.alias_info is not None and not schemas.is_written(result) for result in op._schema.returns):
        raise NotImplementedError(f"{op.name()}: frit has no mapping for this view")
    copies: dict[int, Any] = {}

    def moved(value: Any) -> Any:
        if isinstance(value, torch.device):
            return torch.device("cpu")
        if not isinstance(value, torch.Tensor) or not is_frit(value.device):
            return value
        if id(value) not in copies:
            copies[id(value)] = value.cpu()
        return copies[id(value)]

    result = op(*pytree.tree_map(moved, args), **pytree.tree_map(moved, kwargs))
    _count(op.name())  # Only now, so that a bad argument raises PyTorch's own error in strict mode too.

    parameters = op._schema.arguments
    given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
    written = pytree.tree_leaves([given.get(p.name) for p in parameters if schemas.is_written(p)])
    originals = {id(copies[id(tensor)]): tensor for tensor in written if id(tensor) in copies}
    for tensor in originals.values():
        if tensor.shape != copies[id(tensor)].shape:
            tensor.resize_(copies[id(tensor)].shape)
        tensor.copy_(copies[id(tensor)])
    return pytree.tree_map_only(
        torch.Tensor, lambda x: originals[id(x)] if id(x) in originals else _uploaded(x), result
    )


def _uploaded(x: Any) -> Any:
    """Unlike `to` and `empty`, `empty_strided` never comes back here, so a dtype that the device lacks raises."""
    strides = torch.empty_like(x, device="meta").stride()
    return torch.empty_strided(x.shape, strides, dtype=x.dtype, device=this_device()).copy_(x)


def _count(name: str) -> None:
    _torch.count_fallback(name)
    if name not in _logged:
        _logged.add(name)
        _log.warning("frit has no mapping for this call of %s, so it runs on PyTorch's CPU", name)
