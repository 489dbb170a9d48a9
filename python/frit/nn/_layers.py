"""The basic layers, with PyTorch's arguments, initialisation and state-dict keys."""

from __future__ import annotations

from dataclasses import KW_ONLY

from .. import _core
from .._arguments import DeviceLike, Ints, ints, options
from .._core import DType
from .._tensor import Tensor
from . import functional as F
from ._function_layer import FunctionLayer, Loss, calls
from ._native import NativeLayer
from ._parameter import Parameter


class Linear(NativeLayer):
    _native = _core.Linear
    in_features: int
    out_features: int
    weight: Parameter
    bias: Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        self._take(_core.Linear.new(in_features, out_features, bool(bias), options(dtype, device)))

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


class Embedding(NativeLayer):
    _native = _core.Embedding
    num_embeddings: int
    embedding_dim: int
    padding_idx: int | None
    weight: Parameter

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        self._take(_core.Embedding.new(num_embeddings, embedding_dim, padding_idx, options(dtype, device)))

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}"


class LayerNorm(NativeLayer):
    _native = _core.LayerNorm
    normalized_shape: tuple[int, ...]
    elementwise_affine: bool
    weight: Parameter | None
    bias: Parameter | None
    eps: float

    def __init__(
        self,
        normalized_shape: Ints,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        self._take(
            _core.LayerNorm.new(
                ints(normalized_shape), eps, bool(elementwise_affine), bool(bias), options(dtype, device)
            )
        )

    def extra_repr(self) -> str:
        return str(self.normalized_shape)


class RMSNorm(NativeLayer):
    _native = _core.RMSNorm
    normalized_shape: tuple[int, ...]
    elementwise_affine: bool
    weight: Parameter | None
    eps: float | None

    def __init__(
        self,
        normalized_shape: Ints,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        self._take(_core.RMSNorm.new(ints(normalized_shape), eps, bool(elementwise_affine), options(dtype, device)))

    def extra_repr(self) -> str:
        return str(self.normalized_shape)


class Dropout(NativeLayer):
    _native = _core.Dropout
    p: float

    def __init__(self, p: float = 0.5) -> None:
        self._take(_core.Dropout.new(p))


@calls(F.relu)
class ReLU(FunctionLayer): ...


@calls(F.leaky_relu)
class LeakyReLU(FunctionLayer):
    negative_slope: float = 0.01


@calls(F.gelu)
class GELU(FunctionLayer):
    approximate: str = "none"


@calls(F.silu)
class SiLU(FunctionLayer): ...


@calls(F.sigmoid)
class Sigmoid(FunctionLayer): ...


@calls(F.tanh)
class Tanh(FunctionLayer): ...


@calls(F.softmax)
class Softmax(FunctionLayer):
    dim: int


@calls(F.log_softmax)
class LogSoftmax(FunctionLayer):
    dim: int


@calls(Tensor.flatten)
class Flatten(FunctionLayer):
    start_dim: int = 1
    end_dim: int = -1


@calls(F.cross_entropy)
class CrossEntropyLoss(Loss):
    weight: Tensor | None = None
    _: KW_ONLY
    ignore_index: int = -100
    reduction: str = "mean"
    label_smoothing: float = 0.0


@calls(F.mse_loss)
class MSELoss(Loss):
    _: KW_ONLY
    reduction: str = "mean"
