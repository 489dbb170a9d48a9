"""Modules that are written in C++. Their state is in their attributes, as any module's is."""

from __future__ import annotations

from typing import Any, ClassVar

from .. import _core
from .._handle import raw
from .._tensor import Tensor, wrap
from ._containers import ModuleList, Sequential
from ._layer import Layer
from ._module import Module
from ._parameter import Buffer, Cell, Parameter, adopt, as_buffer

# The extension calls the last five.
__all__ = ["Layer", "NativeLayer", "NativeModule", "Tensor", "buffer_of", "parameter_of", "raw", "wrap"]

_CLASSES: dict[str, type[Module]] = {"ModuleList": ModuleList, "Sequential": Sequential}


def parameter_of(member: Tensor) -> _core.Variable:
    """Any other tensor in a parameter's place keeps its gradient."""
    return member._variable if isinstance(member, Parameter) else _core.Variable.stand_in(raw(member))


def buffer_of(member: Tensor) -> _core.Variable:
    """Any other tensor in a buffer's place gets the layer's writes."""
    return (member if isinstance(member, Cell) else as_buffer(member))._variable


def _fill(module: Module, outline: _core.ModuleOutline) -> Module:
    for name, value in outline.settings.items():
        setattr(module, name, value)
    for name, variable in outline.parameters:
        module.register_parameter(name, None if variable is None else adopt(variable))
    for name, variable in outline.buffers:
        module.register_buffer(name, None)
        setattr(module, name, None if variable is None else object.__new__(Buffer)._attach(variable))
    for child in outline.children:
        kind = _CLASSES[child.kind]
        module.add_module(child.name, _fill(kind.__new__(kind), child))
    return module


class NativeModule(Module):
    """`_native` is the extension's class, whose functions take the Python module as their first argument."""

    _native: ClassVar[Any]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("frit."):
            _CLASSES[cls.__name__] = cls

    def _take(self, outline: _core.ModuleOutline) -> None:
        """Gets its settings, parameters, buffers and children from a C++ module that has just been constructed."""
        _fill(self, outline)


class NativeLayer(NativeModule, Layer):
    def _compute(self, input: Tensor) -> Any:
        return self._native.forward(self, input)
