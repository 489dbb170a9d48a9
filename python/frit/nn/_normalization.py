"""The norms over channels, as functions and as layers."""

from collections.abc import Sequence
from typing import ClassVar

from .. import _core, _signatures
from .._arguments import DeviceLike, options
from .._core import DType
from .._handle import raw, raw_or_none
from .._tensor import Tensor, wrap
from ._native import NativeLayer
from ._parameter import Buffer, Cell, Parameter


def _normalize(
    native: _signatures.RunningNorm,
    input: Tensor,
    running: Sequence[Tensor | None],
    affine: tuple[Tensor | None, Tensor | None],
    training: bool,
    momentum: float | None,
    eps: float,
) -> Tensor:
    variables = [kept if kept is None or isinstance(kept, Cell) else Buffer(kept) for kept in running]
    native_variables = [None if variable is None else variable._variable for variable in variables]
    weight, bias = map(raw_or_none, affine)
    result = native(raw(input), native_variables, weight, bias, training, momentum, eps)
    return wrap(result)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes each channel of [N, C, ...] over the batch. Training updates the running statistics."""
    running = running_mean, running_var, None
    return _normalize(_core.batch_norm, input, running, (weight, bias), training, momentum, eps)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes each channel of each example of [N, C, ...]."""
    running = running_mean, running_var, None
    return _normalize(_core.instance_norm, input, running, (weight, bias), use_input_stats, momentum, eps)


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Normalizes each of `num_groups` sets of channels in each example of [N, C, ...]."""
    return wrap(_core.group_norm(raw(input), num_groups, raw_or_none(weight), raw_or_none(bias), eps))


class GroupNorm(NativeLayer):
    _native = _core.GroupNorm
    num_groups: int
    eps: float
    affine: bool
    weight: Parameter | None
    bias: Parameter | None

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        self._take(_core.GroupNorm.new(num_groups, num_channels, eps, bool(affine), options(dtype, device)))
        self.num_channels = num_channels

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}"


class _RunningNorm(NativeLayer):
    _native: ClassVar[
        type[
            _core.BatchNorm1d
            | _core.BatchNorm2d
            | _core.BatchNorm3d
            | _core.InstanceNorm1d
            | _core.InstanceNorm2d
            | _core.InstanceNorm3d
        ]
    ]
    eps: float
    momentum: float | None
    affine: bool
    track_running_stats: bool
    weight: Parameter | None
    bias: Parameter | None
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        self._take(
            self._native.new(
                num_features, eps, momentum, bool(affine), bool(track_running_stats), options(dtype, device)
            )
        )
        self.num_features = num_features

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


class _InstanceNorm(_RunningNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype)


class BatchNorm1d(_RunningNorm):
    _native = _core.BatchNorm1d


class BatchNorm2d(_RunningNorm):
    _native = _core.BatchNorm2d


class BatchNorm3d(_RunningNorm):
    _native = _core.BatchNorm3d


class InstanceNorm1d(_InstanceNorm):
    _native = _core.InstanceNorm1d


class InstanceNorm2d(_InstanceNorm):
    _native = _core.InstanceNorm2d


class InstanceNorm3d(_InstanceNorm):
    _native = _core.InstanceNorm3d
