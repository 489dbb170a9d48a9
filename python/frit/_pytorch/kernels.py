"""Registers the device's kernels with PyTorch's dispatcher."""

import ctypes
import functools
from typing import Any

import torch

from .. import _errors, _torch
from . import fallback, layers, mappings, memory, schemas  # noqa: F401
from .schemas import Overload

_KEY = "PrivateUse1"
_libraries: list[Any] = []  # Kernels last as long as their library.


class OutOfMemoryError(torch.OutOfMemoryError, _errors.OutOfMemory):  # type: ignore[misc]
    """The device has too little memory."""


def library(namespace: str, key: str) -> Any:
    """A library of kernels that is never taken back."""
    _libraries.append(torch.library.Library(namespace, "IMPL", key))
    return _libraries[-1]


def seed_from(generator: Any) -> int:
    """A draw from a generator of PyTorch's CPU; for None, from its default one."""
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator))


def _address_of(name: str) -> int:
    function = getattr(ctypes.CDLL(torch._C.__file__), name, None)
    return 0 if function is None else ctypes.cast(function, ctypes.c_void_p).value or 0


def _default(parameter: Any) -> Any:
    value = parameter.default_value
    if value is None:
        return None
    kind = str(parameter.real_type)  # The schema has numbers for these.
    return torch.int64 if "ScalarType" in kind else torch.contiguous_format if "MemoryFormat" in kind else value


def _kernel(entry: str, functional: Overload, op: Overload) -> Any:
    is_foreach = schemas.base_name(op).startswith("_foreach_")
    parameters = list(op._schema.arguments)
    each = op
    if is_foreach:
        parameters += schemas.inputs_of(functional)[len(parameters) :]
        in_place = filter(schemas.is_in_place, schemas.writing_forms(functional))
        each = next(in_place, None) if schemas.is_in_place(op) else functional
        if each is None:
            return None

    def unmapped(values: list[Any]) -> Any:
        args, kwargs = schemas.split_arguments(each._schema.arguments, values)
        return each(*args, **kwargs) if is_foreach else fallback.run(op, *args, **kwargs)

    returns = each._schema.returns
    return _torch.kernel(
        entry,
        "out" if schemas.outs_of(op) else "in place" if schemas.is_in_place(op) else "functional",
        [parameter.name for parameter in parameters],
        [_default(parameter) for parameter in parameters],
        len(schemas.outs_of(op)),
        len(returns),
        len(returns) == 1 and str(returns[0].type).startswith("List"),
        is_foreach,
        unmapped,
    )


@functools.cache
def register() -> None:
    """Gives PyTorch's spare device frit's kernels. It does not yet get frit's name."""
    _torch.attach(torch, seed_from, OutOfMemoryError)
    _torch.register_views(_address_of)
    mapped = [form for op in fallback.mappings for form in (op, *schemas.writing_forms(op))]
    kernels = {op: functools.partial(fallback.run, op) for op in mapped}
    for entry in _torch.entries():
        functional = schemas.overload(entry)
        for op in [functional, *schemas.writing_forms(functional), *schemas.foreach_forms(functional)]:
            if kernel := _kernel(entry, functional, op):
                kernels[op] = kernel
    kernels |= memory.kernels
    for namespace in ("aten", "frit"):
        of_namespace = library(namespace, _KEY)
        for op, kernel in kernels.items():
            if op.namespace == namespace:
                of_namespace.impl(op, kernel)
    library("_", _KEY).fallback(fallback.run)
    above_autograd = library("aten", "Autograd" + _KEY)
    for op, kernel in layers.kernels.items():
        above_autograd.impl(op, kernel)
