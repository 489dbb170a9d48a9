"""Distinct elements and counts. A result whose size depends on the elements waits for them, as on every device."""

from typing import Any

import torch

from ..fallback import maps


def _runs(rows: Any) -> tuple[Any, Any, Any]:
    """Where each run of equal rows starts, the run of each row, and their lengths."""
    is_start = (rows != rows.roll(1, 0)).any(1) | (torch.arange(len(rows), device=rows.device) == 0)
    starts = is_start.nonzero().squeeze(1)
    return starts, is_start.cumsum(0) - 1, starts.diff(append=starts.new_full((1,), len(rows)))


def _distinct(x: Any, dim: int | None, sorts: bool, wants_inverse: bool, wants_counts: bool) -> Any:
    if x.is_complex() or (dim is not None and not x.dim()):
        return NotImplemented
    slices = x.flatten() if dim is None else x.movedim(dim, 0)
    if not slices.shape[1:].numel():
        return NotImplemented
    rows = slices.reshape(len(slices), slices.shape[1:].numel())
    order = torch.arange(len(rows), device=x.device)
    for column in reversed(rows.unbind(1) if sorts else ()):
        order = order[column[order].argsort(stable=True)]
    starts, runs, counts = _runs(rows[order])
    values, inverse = slices[order[starts]], torch.empty_like(runs).scatter_(0, order, runs)
    if dim is not None:  # PyTorch's CPU then gives all three.
        return values.movedim(0, dim), inverse, counts
    return (
        values,
        inverse.view(x.shape) if wants_inverse else runs.new_empty(0),
        counts if wants_counts else runs.new_empty(0),
    )


@maps("_unique2")
def _unique(x: Any, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False) -> Any:
    return _distinct(x, None, True, return_inverse, return_counts)


@maps("_unique")
def _unique_without_counts(x: Any, sorted: bool = True, return_inverse: bool = False) -> Any:
    found = _unique(x, sorted, return_inverse)
    return found if found is NotImplemented else found[:2]


@maps("unique_dim")
def _unique_slices(x: Any, dim: int, *_: bool) -> Any:
    return _distinct(x, dim, True, True, True)


@maps("unique_consecutive")
def _consecutive(x: Any, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None) -> Any:
    return _distinct(x, None if x.dim() == 1 and dim == 0 else dim, False, return_inverse, return_counts)


@maps("unique_dim_consecutive")
def _consecutive_slices(x: Any, dim: int, *_: bool) -> Any:
    return _distinct(x, dim, False, True, True)


@maps("bincount")
def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    is_whole = not (x.is_floating_point() or x.is_complex() or x.dtype == torch.bool)
    if x.dim() != 1 or not is_whole or minlength < 0 or (weights is not None and weights.shape != x.shape):
        return NotImplemented
    if not len(x):
        return x.new_zeros(minlength, dtype=torch.int64)
    least, most = torch.stack([x.min(), x.max()]).tolist()
    if least < 0:
        return NotImplemented
    if weights is None:
        weights = torch.ones_like(x, dtype=torch.int64)
    elif weights.dtype != torch.float32:
        weights = weights.double()
    return weights.new_zeros(max(most + 1, minlength)).scatter_add_(0, x.long(), weights)


@maps("nonzero_static")
def _nonzero_static(x: Any, *, size: int, fill_value: int = -1) -> Any:
    if size < 0:
        return NotImplemented
    if not x.numel() or not x.dim():
        return x.new_full((size, x.dim()), fill_value, dtype=torch.int64)
    places = torch.searchsorted((x != 0).flatten().cumsum(0), torch.arange(1, size + 1, device=x.device))
    coordinates = [places // x.shape[axis + 1 :].numel() % x.shape[axis] for axis in range(x.dim())]
    return torch.where(places[:, None] < x.numel(), torch.stack(coordinates, 1), fill_value)
