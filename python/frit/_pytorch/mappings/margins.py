"""Hinge losses over several classes."""

from typing import Any

import torch

from ..fallback import maps
from ..schemas import aten

_MEAN = 1


def _scaled(slopes: Any, gradient: Any, x: Any, reduction: int) -> Any:
    count = x.numel() if reduction == _MEAN else slopes.shape[1]
    return (slopes * gradient.reshape(-1, 1) / count).reshape(x.shape)


@maps("multi_margin_loss")
def _multi_margin(x: Any, target: Any, *rest: Any) -> Any:
    """PyTorch's decomposition serves, but gives the loss of a single example an axis."""
    return aten.multi_margin_loss(x, target, *rest).reshape(()) if x.dim() < 2 and not target.dim() else NotImplemented


@maps("multilabel_margin_loss_forward")
def _multilabel_margin(x: Any, target: Any, reduction: int) -> Any:
    """Likewise."""
    if x.dim() > 1:
        return NotImplemented
    loss, is_target = aten.multilabel_margin_loss_forward(x, target, reduction)
    return loss.reshape(()), is_target


@maps("multi_margin_loss_backward")
def _multi_margin_backward(
    gradient: Any, x: Any, target: Any, p: float, margin: float, weight: Any = None, reduction: int = _MEAN
) -> Any:
    rows, target = torch.atleast_2d(x), target.reshape(-1, 1)
    excess = (margin - rows.gather(1, target) + rows).clamp(min=0).scatter_(1, target, 0)
    slopes = excess.sign() if p == 1 else 2 * excess
    slopes = slopes.scatter(1, target, -slopes.sum(1, keepdim=True))
    return _scaled(slopes if weight is None else slopes * weight.flatten()[target], gradient, x, reduction)


@maps("multilabel_margin_loss_backward")
def _multilabel_margin_backward(gradient: Any, x: Any, target: Any, reduction: int, is_target: Any) -> Any:
    rows, labels = torch.atleast_2d(x, target)
    is_listed = (labels < 0).cumsum(1) == 0
    labels = labels.where(is_listed, 0)
    violates = 1 - rows.gather(1, labels)[:, :, None] + rows[:, None, :] > 0
    pairs = (violates & is_listed[:, :, None] & (is_target.reshape(rows.shape) == 0)[:, None, :]).to(x.dtype)
    return _scaled(pairs.sum(1).scatter_add_(1, labels, -pairs.sum(2)), gradient, x, reduction)
