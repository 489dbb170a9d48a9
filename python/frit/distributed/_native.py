"""How the extension sees a module."""

from typing import Any

from .. import _core, _errors
from .._components import native_distributed
from ..nn import Buffer, Module, Parameter


class NativeClass:
    """A class attribute that is one of the extension's classes, which loads only when it is used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        return getattr(native_distributed, self._name)


class Mirrors(dict[Module, _core.ModuleTree]):
    """The extension's twin of each module that is asked for."""

    def __init__(self, saved_only: bool = False) -> None:
        self._saved_only = saved_only

    def __missing__(self, module: Module) -> _core.ModuleTree:
        if not isinstance(module, Module):
            raise _errors.DTypeError(f"needs a frit.nn.Module, not {type(module).__name__}")
        self[module] = _core.ModuleTree(
            [(name, variable._variable) for name, variable in module._members(Parameter)],
            [
                (name, variable._variable)
                for name, variable in module._members(Buffer)
                if not self._saved_only or module._buffer_names.get(name, True)
            ],
            [(name, self[child]) for name, child in module._members(Module)],
        )
        return self[module]
