"""Writing a module as an ONNX file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .. import _errors
from .._components import native_onnx
from .._handle import raw
from .._io import PathLike
from .._tensor import Tensor, wrap
from ..nn._module import Module
from ..nn._parameter import Cell


def _tensors_in(value: object, name: str = "") -> Iterator[tuple[str, Tensor]]:
    """The tensors in nested tuples, lists and dicts, with the dotted keys and positions that lead to them."""
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, Mapping | tuple | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors_in(item, f"{name}.{key}" if name else str(key))
    elif not isinstance(value, bool | int | float | str | None):
        raise _errors.DTypeError(
            f"export: needs frit tensors, alone or in tuples, lists and dicts, not {type(value).__name__}"
        )


def _with_tensors(value: Any, tensors: Iterator[Tensor]) -> Any:
    if isinstance(value, Tensor):
        return next(tensors)
    if isinstance(value, Mapping):
        return {key: _with_tensors(item, tensors) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [_with_tensors(item, tensors) for item in value]
        return getattr(value, "_make", type(value))(items)
    return value


def _names(given: Sequence[str] | str | None, values: object) -> list[str]:
    if given is not None:
        return [given] if isinstance(given, str) else list(given)
    return [name for name, _ in _tensors_in(values)] if isinstance(values, Mapping) else []


def export(
    module: Callable[..., Any],
    example_inputs: Tensor | Sequence[Any] | Mapping[str, Any],
    path: PathLike,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int = 17,
    dynamic_batch: bool = True,
    batch_axes: Sequence[int | None] | None = None,
    verified_batch: int = 1009,
    external_data_threshold: int = 2**31 - 1,
) -> None:
    """Traces a module in evaluation mode, or a function, and writes it as an ONNX file.

    `example_inputs` is a tensor, a tuple of arguments or a dict of keyword arguments; those that are not tensors are
    fixed in the file. The keys of a dict name the inputs or outputs. `batch_axes` has each input tensor's batch axis or
    None, and `verified_batch` is the large size that the traces are checked at. Above `external_data_threshold` bytes
    the weights go to `path` + ".data". If it fails, or the process is killed, a model that was there stays whole.
    """
    arguments: Any = example_inputs if isinstance(example_inputs, Mapping | tuple | list) else (example_inputs,)
    examples = [tensor for _, tensor in _tensors_in(arguments)]

    def call_module(inputs: list[Any]) -> tuple[list[str], list[Any]]:
        given = _with_tensors(arguments, map(wrap, inputs))
        try:
            result = module(**given) if isinstance(given, Mapping) else module(*given)
        except Exception as error:
            shapes = [tuple(tensor.shape) for _, tensor in _tensors_in(given)]
            if shapes != [tuple(tensor.shape) for tensor in examples]:
                error.add_note(
                    f"export was tracing another batch size, with inputs of shapes {shapes}. "
                    "Check batch_axes and verified_batch, or turn dynamic_batch off."
                )
            raise
        return _names(output_names, result), [raw(tensor) for _, tensor in _tensors_in(result)]

    root = module if isinstance(module, Module) else Module()
    modes = [(child, child.training) for child in root.modules()]
    try:
        root.eval()
        native_onnx.export_function(
            call_module,
            {name: raw(variable) for name, variable in root._named(Cell, recurse=True)},
            [raw(tensor) for tensor in examples],
            path,
            _names(input_names, arguments),
            opset_version,
            dynamic_batch,
            list(batch_axes or []),
            verified_batch,
            external_data_threshold,
        )
    finally:
        for child, training in modes:
            child.training = training
