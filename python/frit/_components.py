"""The extension modules of the optional components. They load on first use, and with them MPI, libcurl or protobuf."""

import atexit
import functools
import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from . import _errors
from ._runtime import eval as flush

__all__ = ["native_distributed", "native_hub", "native_llm", "native_onnx", "native_serve"]


@functools.cache
def _load(name: str) -> ModuleType:
    try:
        module = importlib.import_module(f"frit._{name}")
    except ImportError as error:
        raise _errors.Error(
            f"frit was built without FRIT_BUILD_{name.upper()}, or a library that it needs is missing: {error}"
        ) from None
    if name == "distributed":
        atexit.register(flush)  # Other ranks may wait for collectives that this one has never read.
    return module


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, member: str) -> object:
        if member.startswith("_"):  # Tools that inspect the package must not load it.
            raise AttributeError(member)
        return getattr(_load(self._name), member)


if TYPE_CHECKING:
    from . import _distributed as native_distributed
    from . import _hub as native_hub
    from . import _llm as native_llm
    from . import _onnx as native_onnx
    from . import _serve as native_serve
else:
    native_distributed, native_hub, native_llm, native_onnx, native_serve = map(
        _LazyModule, ["distributed", "hub", "llm", "onnx", "serve"]
    )
