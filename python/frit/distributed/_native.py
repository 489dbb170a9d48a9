"""The extension module, and how it sees a module."""

import atexit
import functools
from typing import Any

from .. import _errors
from .._components import component
from .._runtime import eval as flush
from ..nn import Buffer, Module, Parameter


@functools.cache
def native() -> Any:
    extension = component("distributed")
    atexit.register(flush)  # Other ranks may wait for collectives that this one has never read.
    return extension


class Mirrors(dict[Module, Any]):
    """The extension's twin of each module that is asked for."""

    def __init__(self, saved_only: bool = False) -> None:
        self._saved_only = saved_only

    def __missing__(self, module: Module) -> Any:
        if not isinstance(module, Module):
            raise _errors.DTypeError(f"needs a frit.nn.Module, not {type(module).__name__}")
        self[module] = native().Mirror(
            [(name, cell._cell) for name, cell in module._members(Parameter)],
            [
                (name, cell._cell)
                for name, cell in module._members(Buffer)
                if not self._saved_only or module._buffer_names.get(name, True)
            ],
            [(name, self[child]) for name, child in module._members(Module)],
        )
        return self[module]
