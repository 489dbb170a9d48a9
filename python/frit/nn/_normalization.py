"""The norms over channels, as functions and as layers."""

from collections.abc import Sequence
from typing import Any, ClassVar

from .. import _core, _errors
from .._arguments import DeviceLike
from .._core import DType
from .._creation import ones, zeros
from .._handle import raw, raw_or_none
from .._tensor import Tensor, wrap
from ._module import Module
from ._parameter import Buffer, Cell, Parameter


def _normalize(
    native: Any,
    input: Tensor,
    running: Sequence[Tensor | None],
    affine: Sequence[Tensor | None],
    training: bool,
    momentum: float | None,
    eps: float,
) -> Tensor:
    cells = [kept if kept is None or isinstance(kept, Cell) else Buffer(kept) for kept in running]
    native_cells = [None if cell is None else cell._cell for cell in cells]
    result = native(raw(input), native_cells, *map(raw_or_none, affine), training, momentum, eps)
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


class _ChannelNorm(Module):
    def __init__(self, channels: int, eps: float, affine: bool, device: DeviceLike | None, dtype: DType | None) -> None:
        super().__init__()
        self.eps = eps
        self.affine = affine
        self.weight = Parameter(ones(channels, dtype=dtype, device=device)) if affine else None
        self.bias = Parameter(zeros(channels, dtype=dtype, device=device)) if affine else None


class GroupNorm(_ChannelNorm):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise _errors.ValueError(f"GroupNorm: {num_groups} groups do not divide {num_channels} channels")
        super().__init__(num_channels, eps, affine, device, dtype)
        self.num_groups = num_groups
        self.num_channels = num_channels

    def forward(self, input: Tensor) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}"


class _RunningNorm(_ChannelNorm):
    _ranks: ClassVar[tuple[int, ...]]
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
        super().__init__(num_features, eps, affine, device, dtype)
        self.num_features = num_features
        self.momentum = momentum
        self.track_running_stats = track_running_stats
        for name, start in (
            ("running_mean", zeros(num_features, dtype=dtype, device=device)),
            ("running_var", ones(num_features, dtype=dtype, device=device)),
            ("num_batches_tracked", zeros((), dtype=DType.int64, device=device)),
        ):
            self.register_buffer(name, start if track_running_stats else None)

    def _normalize(self, native: Any, input: Tensor, batches: Tensor | None, momentum: float | None) -> Tensor:
        in_use = self.track_running_stats or not self.training
        running = (self.running_mean, self.running_var, batches) if in_use else (None, None, None)
        from_input = self.training or self.running_mean is None
        return _normalize(native, input, running, (self.weight, self.bias), from_input, momentum, self.eps)

    def _check(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            wanted = " or ".join(map(str, self._ranks))
            raise _errors.ShapeError(f"{type(self).__name__}: needs {wanted} axes, not shape {list(input.shape)}")

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


class _BatchNorm(_RunningNorm):
    def forward(self, input: Tensor) -> Tensor:
        self._check(input)
        return self._normalize(_core.batch_norm, input, self.num_batches_tracked, self.momentum)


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

    def forward(self, input: Tensor) -> Tensor:
        self._check(input)
        batch = input.unsqueeze(0) if input.ndim == self._ranks[0] else input
        result = self._normalize(_core.instance_norm, batch, None, self.momentum or 0)
        return result if batch is input else result.squeeze(0)


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    _ranks = (5,)


class InstanceNorm1d(_InstanceNorm):
    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    _ranks = (4, 5)
