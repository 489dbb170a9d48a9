"""Matrices of weights in 8 or 4 bits, layers on them, and LoRA adapters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from . import _core, _errors
from ._arguments import DeviceLike
from ._core import Device, DType
from ._handle import raw
from ._io import PathLike, _by_name, _place
from ._tensor import Tensor, wrap
from .nn import Buffer, Linear, Module, Parameter
from .nn._parameter import adopt

__all__ = [
    "LoraLinear", "QuantizedLinear", "QuantizedMatrix", "concat_rows", "dequantize", "embedding", "linear",
    "load_weights", "quantize", "save_weights",
]  # fmt: skip


class QuantizedMatrix:
    """A matrix whose elements are (code - zero point) * scale. `quantize` makes one."""

    def __init__(
        self,
        shape: tuple[int, ...],
        codes: Tensor,
        scales: Tensor,
        zero_points: Tensor | None = None,
        *,
        bits: int = 8,
        group_size: int = 32,
    ) -> None:
        points = None if zero_points is None else raw(zero_points)
        self._value = _core.quantized_matrix(shape, bits, group_size, raw(codes), raw(scales), points)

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
        return _from_parts, (self.shape, self.codes, self.scales, self.zero_points, self.bits, self.group_size)

    def __repr__(self) -> str:
        return f"QuantizedMatrix(shape={self.shape}, bits={self.bits}, group_size={self.group_size})"


def _from_parts(
    shape: tuple[int, ...], codes: Tensor, scales: Tensor, zero_points: Tensor | None, bits: int, group_size: int
) -> QuantizedMatrix:
    return QuantizedMatrix(shape, codes, scales, zero_points, bits=bits, group_size=group_size)


def _matrix(value: Any) -> QuantizedMatrix:
    matrix = object.__new__(QuantizedMatrix)
    matrix._value = value
    return matrix


def _raw(weight: QuantizedMatrix) -> Any:
    if not isinstance(weight, QuantizedMatrix):
        raise _errors.DTypeError(f"needs a QuantizedMatrix, not {type(weight).__name__}; make one with quantize")
    return weight._value


def quantize(weight: Tensor, bits: int = 8, group_size: int = 32) -> QuantizedMatrix:
    """Rounds a matrix of finite floats to the nearest levels. A group has 32, 64, 96 or 128 elements."""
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


class QuantizedLinear(Module):
    """A linear layer whose weight is quantized. Weight and bias are frozen."""

    def __init__(self, weight: QuantizedMatrix, bias: Tensor | None = None) -> None:
        super().__init__()
        self.out_features, self.in_features = _raw(weight).shape()
        self.bits, self.group_size = weight.bits, weight.group_size
        self.codes = Buffer(weight.codes)
        self.scales = Buffer(weight.scales)
        self.zero_points = None if weight.zero_points is None else Buffer(weight.zero_points)
        self.bias = None if bias is None else Parameter(bias.detach().clone(), requires_grad=False)

    @classmethod
    def from_linear(cls, layer: Linear, bits: int = 8, group_size: int = 32) -> QuantizedLinear:
        return cls(quantize(layer.weight, bits, group_size), layer.bias)

    @property
    def weight(self) -> QuantizedMatrix:
        scales = self.scales.to(DType.bfloat16)  # `to` may have converted them along with a model's other floats.
        shape = (self.out_features, self.in_features)
        return _from_parts(shape, self.codes, scales, self.zero_points, self.bits, self.group_size)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, bits={self.bits}, group_size={self.group_size}"


def _factor(cell: Any) -> Linear:
    layer = Linear.__new__(Linear)
    layer.weight, layer.bias = adopt(cell), None
    layer.out_features, layer.in_features = layer.weight.shape
    return layer


class LoraLinear(Module):
    """A quantized layer plus a trainable adapter of low rank, which starts as zero and is scaled by alpha / rank."""

    def __init__(self, base: QuantizedLinear, rank: int = 8, alpha: float | None = None) -> None:
        super().__init__()
        first, second, self.scaling = _core.lora_cells(_raw(base.weight), rank, alpha)
        self.base = base
        self.lora_A = _factor(first)
        self.lora_B = _factor(second)

    def forward(self, input: Tensor) -> Tensor:
        frozen: Tensor = self.base(input)
        adapted: Tensor = frozen + self.lora_B(self.lora_A(input)) * self.scaling
        return adapted.to(frozen.dtype)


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
