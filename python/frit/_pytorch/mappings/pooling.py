"""Fractional max pooling, after Graham (2014). Each channel has windows of its own, so they are gathered."""

from collections.abc import Sequence
from typing import Any

import torch

from ..fallback import maps


def _covered(length: int, window: int, count: int, draws: Any) -> Any:
    """The positions [..., count, window] along one axis."""
    step = (length - window) / max(count - 1, 1)
    numbers = torch.arange(count, device=draws.device)
    starts = ((numbers + draws[..., None]) * step).long() - (draws[..., None] * step).long()
    return starts.where(numbers < count - 1, length - window)[..., None] + torch.arange(window, device=draws.device)


def _pooled(axes: int, x: Any, window: Sequence[int], size: Sequence[int], draws: Any) -> Any:
    if x.dim() - axes not in (1, 2) or not len(window) == len(size) == axes or min(*window, *size) < 1:
        return NotImplemented
    planes = x.flatten(-axes) if x.dim() == axes + 2 else x.flatten(-axes)[None]
    if draws.shape[1:] != (planes.shape[1], axes) or len(draws) < len(planes) or not all(planes.shape[1:]):
        return NotImplemented
    positions = torch.zeros((1, 1, 1, 1), dtype=torch.int64, device=x.device)
    for axis, length in enumerate(x.shape[-axes:]):
        if size[axis] + window[axis] - 1 > length:
            return NotImplemented
        along = _covered(length, window[axis], size[axis], draws[: len(planes), :, axis])
        positions = (positions[..., :, None, :, None] * length + along[..., None, :, None, :]).flatten(4).flatten(2, 3)
    values, chosen = planes.gather(2, positions.flatten(2)).view(positions.shape).max(3)
    shape = *x.shape[:-axes], *size
    return values.reshape(shape), positions.gather(3, chosen[..., None]).reshape(shape)


@maps("fractional_max_pool2d")
def _fractional_2d(x: Any, window: Sequence[int], size: Sequence[int], draws: Any) -> Any:
    return _pooled(2, x, window, size, draws.flip(-1))  # Here the draw for the width comes first.


@maps("fractional_max_pool3d")
def _fractional_3d(x: Any, window: Sequence[int], size: Sequence[int], draws: Any) -> Any:
    return _pooled(3, x, window, size, draws)
