"""Imported models."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Self

from numpy.typing import ArrayLike

from .. import _core
from .._arguments import DeviceLike
from .._components import native_onnx
from .._core import Device, DType
from .._handle import raw
from .._host import from_host
from .._io import PathLike
from .._tensor import Tensor, wrap
from ..nn import Module
from ..nn._parameter import Buffer, Cell, adopt


class ValueInfo(NamedTuple):
    """An input or output, as the model declares it."""

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None
    """An axis that takes any size has a name, or None. The whole is None if even the rank is open."""


def _given(value: Tensor | ArrayLike) -> _core.Tensor:
    return raw(value) if isinstance(value, Tensor) else from_host(value, None, "cpu")


class Model(Module):
    """What `load` returns. Each call records ordinary operations, so it fuses and has gradients."""

    def __init__(self, model: native_onnx.Model) -> None:
        self._model = model
        # They are not attributes, since a file may give them any name.
        self._variables: list[tuple[str, Cell]] = [(name, adopt(variable)) for name, variable in model.parameters()]
        self._variables += [(name, object.__new__(Buffer)._attach(variable)) for name, variable in model.buffers()]
        self.eval()

    @property
    def inputs(self) -> list[ValueInfo]:
        return [ValueInfo(*row) for row in self._model.inputs()]

    @property
    def outputs(self) -> list[ValueInfo]:
        return [ValueInfo(*row) for row in self._model.outputs()]

    @property
    def device(self) -> Device:
        """Where it runs."""
        device: Device = self._model.device()
        return device

    def run(self, inputs: Mapping[str, Tensor | ArrayLike]) -> dict[str, Tensor]:
        """The outputs by name, for all inputs by name. Arrays and CPU tensors are copied to the model's device."""
        results = self._model.run({name: _given(value) for name, value in inputs.items()})
        return {info.name: wrap(results[info.name]) for info in self.outputs}

    def forward(self, *inputs: Tensor | ArrayLike) -> Tensor | tuple[Tensor, ...]:
        """The same in the order of `inputs` and `outputs`. A single output is not in a tuple."""
        results = tuple(map(wrap, self._model.forward([_given(value) for value in inputs])))
        return results[0] if len(results) == 1 else results

    def to(self, *targets: DType | DeviceLike, dtype: DType | None = None, device: DeviceLike | None = None) -> Self:
        super().to(*targets, dtype=dtype, device=device)
        devices = [target for target in (device, *targets) if target is not None and not isinstance(target, DType)]
        if devices:
            self._model.move(Device(devices[-1]))
        return self

    def train(self, mode: bool = True) -> Self:
        self._model.train(mode)
        return super().train(mode)

    def _members[T](self, kind: type[T]) -> list[tuple[str, T]]:
        return [
            (name, variable) for name, variable in self._variables if isinstance(variable, kind)
        ] + super()._members(kind)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        copy = type(self)(self._model.clone()).train(self.training)
        memo.update({id(old): new for (_, old), (_, new) in zip(self._variables, copy._variables, strict=True)})
        copy._pre_hooks.update(self._pre_hooks)
        copy._hooks.update(self._hooks)
        return copy

    def extra_repr(self) -> str:
        return f"inputs={[info.name for info in self.inputs]}, outputs={[info.name for info in self.outputs]}"


def load(
    path: PathLike | bytes | bytearray | memoryview,
    device: DeviceLike | None = None,
    *,
    trainable: bool = False,
    data_folder: PathLike | None = None,
) -> Model:
    """Reads an ONNX model from a file or from its bytes. It starts in `eval` mode.

    With `trainable`, the weights require gradients and stay as the file has them: nothing is folded into them.
    `data_folder` is where external data lies, by default the file's folder. A model that is damaged, or needs what
    frit lacks, raises a `FileError` that lists all of that.
    """
    options = _core.default_device() if device is None else Device(device), trainable, data_folder or ""
    if isinstance(path, bytes | bytearray | memoryview):
        return Model(native_onnx.load_bytes(bytes(path), *options))
    return Model(native_onnx.load_file(path, *options))


def inspect_file(path: PathLike) -> str:
    """Describes an ONNX file as text for people, even one that `load` refuses. It reads no external data."""
    text: str = native_onnx.inspect_file(path)
    return text
