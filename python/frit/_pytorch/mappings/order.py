"""Order statistics, from one stable sort, in which NaN comes last."""

from collections.abc import Callable
from typing import Any

import torch

from ..fallback import maps


def _picked(x: Any, dim: int, keepdim: bool, place_in: Callable[[Any], Any]) -> Any:
    """`place_in` gets the sorted rows, and gives a column of places."""
    rows = torch.atleast_1d(x).movedim(dim, -1)
    if not rows.shape[-1] or x.is_complex():
        return NotImplemented
    ordered, positions = rows.sort(stable=True)
    place = place_in(ordered)
    found = ordered.gather(-1, place), positions.gather(-1, place)
    return tuple(part.movedim(-1, dim).contiguous() if keepdim and x.dim() else part.squeeze(-1) for part in found)


def _numbers_in(rows: Any) -> Any:
    return (rows == rows).sum(-1, keepdim=True)


@maps("kthvalue")
def _kthvalue(x: Any, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    if not 1 <= k <= torch.atleast_1d(x).size(dim):
        return NotImplemented
    return _picked(x, dim, keepdim, lambda rows: rows.new_full((*rows.shape[:-1], 1), k - 1, dtype=torch.int64))


@maps("median.dim")
def _median(x: Any, dim: int, keepdim: bool = False) -> Any:
    def middle_or_nan(rows: Any) -> Any:
        count = _numbers_in(rows)
        return torch.where(count < rows.shape[-1], count, (count - 1) // 2)

    return _picked(x, dim, keepdim, middle_or_nan)


@maps("nanmedian.dim")
def _nanmedian(x: Any, dim: int, keepdim: bool = False) -> Any:
    return _picked(x, dim, keepdim, lambda rows: (_numbers_in(rows) - 1).clamp(min=0) // 2)


def _of_all(along: Callable[[Any, int], Any]) -> Callable[[Any], Any]:
    def reduce(x: Any) -> Any:
        if not x.numel() and x.is_floating_point():
            return x.new_full((), torch.nan)
        found = along(x.flatten(), 0)
        return found if found is NotImplemented else found[0]

    return reduce


maps("median")(_of_all(_median))
maps("nanmedian")(_of_all(_nanmedian))


@maps("mode")
def _mode(x: Any, dim: int = -1, keepdim: bool = False) -> Any:
    def end_of_longest_run(rows: Any) -> Any:
        places = torch.arange(rows.shape[-1], device=x.device)
        starts = torch.where(rows != rows.roll(1, -1), places, 0).cummax(-1).values
        return (places - starts).argmax(-1, keepdim=True)

    return _picked(x, dim, keepdim, end_of_longest_run)
