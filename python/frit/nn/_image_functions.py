"""Resizing and warping images, and choosing among detected boxes."""

from collections.abc import Sequence

from .. import _core
from .._arguments import Ints, choice, ints
from .._handle import raw
from .._tensor import Tensor, wrap

_RESIZE_MODES = ["nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic"]
_SAMPLE_MODES = ["bilinear", "nearest", "bicubic"]
_SAMPLE_PADDINGS = ["zeros", "border", "reflection"]


def interpolate(
    input: Tensor,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the one to three axes that follow [N, C], to `size` or by `scale_factor`."""
    sizes = () if size is None else ints(size)
    factors = () if scale_factor is None else scale_factor if isinstance(scale_factor, Sequence) else (scale_factor,)
    flags = bool(align_corners), bool(recompute_scale_factor), bool(antialias)
    return wrap(
        _core.interpolate(raw(input), sizes, factors, choice("interpolate: the mode", mode, _RESIZE_MODES), *flags)
    )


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
