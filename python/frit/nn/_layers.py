"""Layers, with PyTorch's arguments, initialisation and state-dict keys."""

from __future__ import annotations

from .. import _core
from .._arguments import DeviceLike, Ints, ints, options
from .._core import DType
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


class PReLU(NativeLayer):
    _native = _core.PReLU
    num_parameters: int
    weight: Parameter

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: DeviceLike | None = None, dtype: DType | None = None
    ) -> None:
        self._take(_core.PReLU.new(num_parameters, init, options(dtype, device)))


class Dropout2d(NativeLayer):
    _native = _core.Dropout2d
    p: float

    def __init__(self, p: float = 0.5) -> None:
        self._take(_core.Dropout2d.new(p))
