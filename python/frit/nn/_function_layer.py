"""Layers that only call a function, with their attributes as its keyword arguments."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, dataclass_transform

from .._tensor import Tensor
from ._module import Module
from ._native import Layer


class _CallsFunction(Module):
    _function: ClassVar[Any]
    _settings: ClassVar[tuple[str, ...]]

    def _apply_function(self, *inputs: Tensor) -> Any:
        return self._function(*inputs, **{name: getattr(self, name) for name in self._settings})

    def extra_repr(self) -> str:
        shown = (name for name in self._settings[:3] if name not in self._buffer_names)
        return ", ".join(f"{name}={getattr(self, name)}" for name in shown)


class FunctionLayer(_CallsFunction, Layer):
    def _compute(self, input: Tensor) -> Any:
        return self._apply_function(input)


class Loss(_CallsFunction):
    """Its weights are buffers, which move with it."""

    def __post_init__(self) -> None:
        for name in self._settings:
            if name.endswith("weight"):
                self.register_buffer(name, getattr(self, name))

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        loss: Tensor = self._apply_function(input, target)
        return loss


@dataclass_transform(eq_default=False)
def calls[L: _CallsFunction](function: Callable[..., Any]) -> Callable[[type[L]], type[L]]:
    """Gives a layer its function, and a constructor from its annotated attributes."""

    def define(layer: type[L]) -> type[L]:
        # Without a docstring of its own, a dataclass would get its signature as one.
        doc, layer.__doc__ = layer.__doc__, layer.__name__
        has_settings = bool(inspect.get_annotations(layer)) or dataclasses.is_dataclass(layer)
        fields: Any = dataclasses.dataclass(layer, init=has_settings, eq=False, repr=False, match_args=False)
        layer._settings = tuple(field.name for field in dataclasses.fields(fields))
        layer._function, layer.__doc__ = staticmethod(function), doc
        return layer

    return define
