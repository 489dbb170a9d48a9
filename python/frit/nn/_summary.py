"""A table of a model's layers."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .. import _core
from .._tensor import Tensor
from ._module import Module
from ._parameter import Buffer, Parameter


class LayerSummary(NamedTuple):
    """One module. Its counts are of elements, include the modules below it, and take tied parameters once."""

    name: str
    type: str
    depth: int
    output_shape: tuple[int, ...] | None  # Of its first call, if it was called and returned a tensor.
    parameters: int
    trainable: int
    tied_to: str  # An earlier parameter that is also one of its own.


@dataclass(frozen=True, repr=False)
class ModelSummary:
    """It prints as a table."""

    layers: list[LayerSummary]
    parameters: int
    trainable: int
    frozen: int
    buffers: int
    _table: str = field(compare=False)

    def __repr__(self) -> str:
        return self._table


def _tensors(result: object) -> Iterator[Tensor]:
    if isinstance(result, Tensor):
        yield result
    elif isinstance(result, tuple | list | Mapping):
        for item in result.values() if isinstance(result, Mapping) else result:
            yield from _tensors(item)


def _put_back(module: Module, attributes: dict[str, Any], values: list[tuple[Buffer, Any]]) -> None:
    vars(module).clear()
    vars(module).update(attributes)
    for buffer, value in values:
        buffer._variable.assign(value)


def _output_shapes(model: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[int, tuple[int, ...]]:
    shapes: dict[int, tuple[int, ...]] = {}

    def note(module: Module, _: object, result: object) -> None:
        for tensor in _tensors(result):
            shapes.setdefault(id(module), tensor.shape)

    def call() -> None:
        model(*args, **kwargs)

    with ExitStack() as undo:
        for module in model.modules():
            values = [(buffer, buffer._value) for buffer in module.buffers(recurse=False)]
            undo.callback(_put_back, module, dict(vars(module)), values)
            undo.callback(Module.register_forward_hook(module, note).remove)  # A holder of layers would warn.
            module.training = False  # Not through `eval`, which a user's class may extend with lasting effects.
        _core.rehearse(call)
    return shapes


def summary(model: Module, /, *args: Any, **kwargs: Any) -> ModelSummary:
    """The modules of `model`, with their types and parameter counts.

    With arguments, it also has the shapes that `model(*args, **kwargs)` gives in evaluation mode. Buffers, modes and
    the random sequence are afterwards as they were.
    """
    shapes = _output_shapes(model, args, kwargs) if args or kwargs else {}
    outlines = [
        (
            prefix.removesuffix("."),
            type(module).__name__,
            prefix.count("."),
            shapes.get(id(module)),
            [(name, parameter._variable) for name, parameter in module._members(Parameter)],
            [buffer._variable for _, buffer in module._members(Buffer)],
        )
        for prefix, module in model._walk()
    ]
    layers, *totals = _core.count_layers(outlines)
    return ModelSummary([LayerSummary(*layer) for layer in layers], *totals)
