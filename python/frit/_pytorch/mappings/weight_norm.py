"""The gradient of weight normalization."""

from typing import Any

from ..fallback import maps


@maps("_weight_norm_interface_backward")
def _weight_norm_backward(gradient: Any, v: Any, g: Any, norms: Any, dim: int) -> Any:
    direction = v / norms
    along = (gradient * direction).sum_to_size(norms.shape)
    return ((gradient - along * direction) * (g / norms)).to(v.dtype), along.to(g.dtype)
