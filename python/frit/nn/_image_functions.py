"""Warping images, and choosing among detected boxes."""

from collections.abc import Sequence

from .. import _core
from .._arguments import choice, ints
from .._handle import raw
from .._tensor import Tensor, wrap

_SAMPLE_MODES = ["bilinear", "nearest", "bicubic"]
_SAMPLE_PADDINGS = ["zeros", "border", "reflection"]


def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Reads [N, C, H, W] at the points of `grid` [N, H', W', 2], whose x and y go from -1 to 1. Volumes work too."""
    kind = choice("grid_sample: the mode", mode, _SAMPLE_MODES)
    padding = choice("grid_sample: the padding mode", padding_mode, _SAMPLE_PADDINGS)
    return wrap(_core.grid_sample(raw(input), raw(grid), kind, padding, bool(align_corners)))


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that maps a result of shape `size` through the matrices [N, 2, 3] or [N, 3, 4]."""
    return wrap(_core.affine_grid(raw(theta), ints(size), bool(align_corners)))


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Non-maximum suppression of boxes [N, 4] as (x1, y1, x2, y2): the indices of those kept, best score first."""
    return wrap(_core.nms(raw(boxes), raw(scores), iou_threshold))
