"""Distances between rows, and their gradients."""

import math
from typing import Any

import torch

from ..fallback import maps


def _lengths(differences: Any, p: float) -> Any:
    return torch.linalg.vector_norm(differences, p, -1) if differences.shape[-1] else differences.sum(-1)


def _gradient_by_differences(gradient: Any, differences: Any, p: float, lengths: Any) -> Any:
    gradient, lengths = gradient[..., None], lengths[..., None]
    if p == 0:
        return torch.zeros_like(differences)
    if p == 1:
        slopes = differences.sign()
    elif p == math.inf:
        slopes = differences.sign() * (differences.abs() == lengths)
    else:
        slopes = torch.where(differences == 0, 0, differences.sign() * (differences.abs() / lengths) ** (p - 1))
    return gradient * slopes


def _between(a: Any, b: Any) -> Any:
    return a[..., :, None, :] - b[..., None, :, :]


@maps("_cdist_forward")
def _cdist(a: Any, b: Any, p: float, compute_mode: int | None = None) -> Any:
    if a.dtype != b.dtype or a.shape[-1] != b.shape[-1] or not a.is_floating_point() or p < 0:
        return NotImplemented
    return _lengths(_between(a, b), p).contiguous()


@maps("_cdist_backward")
def _cdist_backward(gradient: Any, a: Any, b: Any, p: float, lengths: Any) -> Any:
    return _gradient_by_differences(gradient, _between(a, b), p, lengths).sum(-2)


def _pairs(x: Any) -> Any:
    """The rows of each pair. Pairs that start with row i come after those of i earlier rows."""
    rows = torch.arange(len(x), device=x.device)
    starts = rows * (2 * len(x) - rows - 1) // 2
    pairs = torch.arange(len(x) * (len(x) - 1) // 2, device=x.device)
    first = torch.searchsorted(starts, pairs, right=True) - 1
    return first, pairs - starts[first] + first + 1


@maps("_pdist_forward")
def _pdist(x: Any, p: float = 2) -> Any:
    first, second = _pairs(x)
    return _lengths(x[first] - x[second], p)


@maps("_pdist_backward")
def _pdist_backward(gradient: Any, x: Any, p: float, lengths: Any) -> Any:
    first, second = _pairs(x)
    parts = _gradient_by_differences(gradient, x[first] - x[second], p, lengths)
    return torch.zeros_like(x).index_add_(0, first, parts).index_add_(0, second, parts, alpha=-1)
