"""Matrices of weights in 8 or 4 bits, layers on them, and LoRA adapters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from . import _core, _errors
from ._arguments import DeviceLike
from ._core import Device
from ._handle import raw
from ._io import PathLike, _by_name, _place
from ._tensor import Tensor, wrap
from .nn import Buffer, Linear, Parameter
from .nn._native import NativeLayer

__all__ = [
    "LoraLinear", "QuantizedLinear", "QuantizedMatrix", "concat_rows", "dequantize", "embedding", "linear",
    "load_weights", "quantize", "save_weights",
]  # fmt: skip

_FORMATS = ("frit", "symmetric", "offset", "k_quant")


class QuantizedMatrix:
    """A matrix whose elements are (code - zero point) * scale. `quantize` makes one.

    The weights of GGUF files have another `format`: "symmetric", "offset" or "k_quant".
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        codes: Tensor,
        scales: Tensor,
        zero_points: Tensor | None = None,
        *,
        bits: int = 8,
        group_size: int = 32,
        format: str = "frit",
    ) -> None:
        if format not in _FORMATS:
            raise _errors.ValueError(f"QuantizedMatrix: the format must be one of {_FORMATS}, not {format!r}")
        points = None if zero_points is None else raw(zero_points)
        number = _FORMATS.index(format)
        self._value = _core.quantized_matrix(shape, bits, group_size, raw(codes), raw(scales), points, number)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._value.shape())

    @property
    def bits(self) -> int:
        return int(self._value.scheme()[0])

    @property
    def group_size(self) -> int:
        return int(self._value.scheme()[1])

    @property
    def format(self) -> str:
        return _FORMATS[self._value.format()]

    @property
    def codes(self) -> Tensor:
        return wrap(self._value.codes())

    @property
    def scales(self) -> Tensor:
        return wrap(self._value.scales())

    @property
    def zero_points(self) -> Tensor | None:
        points = self._value.zero_points()
        return None if points is None else wrap(points)

    @property
    def device(self) -> Device:
        return self.codes.device

    def to(self, device: DeviceLike) -> QuantizedMatrix:
        return _matrix(self._value.to(Device(device)))

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self.codes, self.scales, self.zero_points
        return _from_parts, (self.shape, *parts, self.bits, self.group_size, self.format)

    def __repr__(self) -> str:
        return f"QuantizedMatrix(shape={self.shape}, bits={self.bits}, group_size={self.group_size})"


def _from_parts(
    shape: tuple[int, ...],
    codes: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    bits: int,
    group_size: int,
    format: str = "frit",
) -> QuantizedMatrix:
    return QuantizedMatrix(shape, codes, scales, zero_points, bits=bits, group_size=group_size, format=format)


def _matrix(value: _core.QuantizedMatrix) -> QuantizedMatrix:
    matrix = object.__new__(QuantizedMatrix)
    matrix._value = value
    return matrix


def _raw(weight: QuantizedMatrix) -> _core.QuantizedMatrix:
    if not isinstance(weight, QuantizedMatrix):
        raise _errors.DTypeError(f"needs a QuantizedMatrix, not {type(weight).__name__}; make one with quantize")
    return weight._value


def quantize(weight: Tensor, bits: int = 8, group_size: int = 32) -> QuantizedMatrix:
    """Rounds a matrix of finite floats to the nearest levels. A group has 32, 64, 96 or 128 elements.

    With 4 bits, each group gets the scale and zero point that a search finds to have the least error.
    """
    return _matrix(_core.quantize(raw(weight), bits, group_size))


def dequantize(weight: QuantizedMatrix) -> Tensor:
    """The matrix in float32, which holds each element exactly."""
    return wrap(_core.dequantize(_raw(weight)))


def embedding(indices: Tensor, weight: QuantizedMatrix) -> Tensor:
    """The rows at `indices`, in float32."""
    return wrap(_core.quantized_embedding(raw(indices), _raw(weight)))


def linear(input: Tensor, weight: QuantizedMatrix, bias: Tensor | None = None) -> Tensor:
    """`input` times the transpose of `weight`, plus `bias`. Gradients reach the input and the bias."""
    return wrap(_core.quantized_linear(raw(input), _raw(weight), None if bias is None else raw(bias)))


def concat_rows(matrices: Sequence[QuantizedMatrix]) -> QuantizedMatrix:
    """The rows of all matrices, one after the other. All but the last have a multiple of 16."""
    return _matrix(_core.concat_quantized([_raw(matrix) for matrix in matrices]))


class QuantizedLinear(NativeLayer):
    """A linear layer whose weight is quantized. Weight and bias are frozen."""

    _native = _core.QuantizedLinear
    _format = 0
    in_features: int
    out_features: int
    bits: int
    group_size: int
    codes: Buffer
    scales: Buffer
    zero_points: Buffer | None
    bias: Parameter | None

    def __init__(self, weight: QuantizedMatrix, bias: Tensor | None = None) -> None:
        self._take(_core.QuantizedLinear.new(_raw(weight), None if bias is None else raw(bias)))

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, bits={self.bits}, group_size={self.group_size}"

    @classmethod
    def from_linear(cls, layer: Linear, bits: int = 8, group_size: int = 32) -> QuantizedLinear:
        return cls(quantize(layer.weight, bits, group_size), layer.bias)

    @property
    def weight(self) -> QuantizedMatrix:
        return _matrix(_core.QuantizedLinear.weight(self))


class LoraLinear(NativeLayer):
    """A quantized layer plus a trainable adapter of low rank, which starts as zero and is scaled by alpha / rank."""

    _native = _core.LoraLinear
    scaling: float
    lora_A: Linear
    lora_B: Linear

    def __init__(self, base: QuantizedLinear, rank: int = 8, alpha: float | None = None) -> None:
        self._take(_core.LoraLinear.new(_raw(base.weight), rank, alpha))
        self.base = base


def save_weights(weights: Mapping[str, Tensor | QuantizedMatrix], path: PathLike) -> None:
    """Writes a safetensors file with a format version. If that fails, a file that was there stays whole."""
    quantized = {name: value._value for name, value in weights.items() if isinstance(value, QuantizedMatrix)}
    plain = {name: value for name, value in weights.items() if not isinstance(value, QuantizedMatrix)}
    _core.save_quantized(quantized, _by_name("save_weights", plain), path)


def load_weights(
    path: PathLike, device: DeviceLike | None = None, *, mmap: bool = False
) -> dict[str, Tensor | QuantizedMatrix]:
    """Reads what `save_weights` has written, or anything else that `frit.load` does."""
    quantized, plain = _core.load_quantized(path, _place(device), mmap)
    weights: dict[str, Tensor | QuantizedMatrix] = {name: wrap(value) for name, value in plain.items()}
    return weights | {name: _matrix(value) for name, value in quantized.items()}
