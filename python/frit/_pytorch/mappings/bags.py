"""Bags of embeddings: a lookup, and then a scatter from each index to its bag."""

from typing import Any

import torch

from ..fallback import maps
from ..schemas import aten

_SUM, _MEAN, _MAX = range(3)


@maps("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(
    table: Any,
    indices: Any,
    offsets: Any,
    scale_grad_by_freq: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    weights: Any = None,
    include_last_offset: bool = False,
    padding: int = -1,
) -> Any:
    count = len(offsets) - include_last_offset
    if table.dim() != 2 or indices.dim() != 1 or offsets.dim() != 1 or count < 1:
        return NotImplemented
    if weights is not None and (mode != _SUM or weights.dtype != table.dtype or weights.shape != indices.shape):
        return NotImplemented
    is_ordered = (offsets[0] == 0) & (offsets.diff() >= 0).all() & (offsets[-1] <= len(indices))
    torch._assert_async(is_ordered, "embedding_bag: the offsets must ascend from 0, and stay within the input")
    # Padding, and what follows the last offset, goes to one more bag, which is dropped.
    places = torch.arange(len(indices), device=table.device)
    bags = torch.where(indices == padding, count, torch.searchsorted(offsets, places, right=True) - 1)
    sizes = bags.new_zeros(count + 1).index_add_(0, bags, torch.ones_like(bags))[:count]
    rows = torch.embedding(table, indices).to(torch.promote_types(table.dtype, torch.float32))
    blank = rows.new_zeros(count + 1, table.shape[1])
    if mode != _MAX:
        totals = blank.index_add_(0, bags, rows if weights is None else rows * weights[:, None])[:count]
        pooled = totals / sizes.clamp(min=1)[:, None] if mode == _MEAN else totals
        return pooled.to(table.dtype, copy=True), bags, sizes, sizes.new_empty(0)
    targets = bags[:, None].expand_as(rows)
    maxima = blank.scatter_reduce_(0, targets, rows, "amax", include_self=False)
    candidates = torch.where(rows == maxima[bags], places[:, None], len(indices))
    winners = candidates.new_full(maxima.shape, len(indices)).scatter_reduce_(0, targets, candidates, "amin")[:count]
    return maxima[:count].to(table.dtype, copy=True), bags, sizes, aten.constant_pad_nd(indices, [0, 1])[winners]


def _by_index(gradient: Any, bags: Any) -> Any:
    return aten.constant_pad_nd(gradient, [0, 0, 0, 1])[bags]


@maps("_embedding_bag_backward")
def _embedding_bag_backward(
    gradient: Any,
    indices: Any,
    offsets: Any,
    bags: Any,
    sizes: Any,
    winners: Any,
    rows: int,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Any,
    padding: int = -1,
) -> Any:
    if sparse:
        raise NotImplementedError("frit has no sparse tensors for PyTorch")
    if mode == _MAX:
        blank = gradient.new_zeros(rows, gradient.shape[1])
        return blank.scatter_add_(0, winners.long(), torch.where(sizes[:, None] > 0, gradient, 0))
    parts = _by_index(gradient / sizes.clamp(min=1)[:, None] if mode == _MEAN else gradient, bags)
    parts = parts if weights is None else parts * weights[:, None]
    return aten.embedding_dense_backward(parts, indices, rows, padding, scale_grad_by_freq)


@maps("_embedding_bag_per_sample_weights_backward")
def _weights_backward(gradient: Any, table: Any, indices: Any, offsets: Any, bags: Any, *_: int) -> Any:
    return (_by_index(gradient, bags) * torch.embedding(table, indices)).sum(1)
