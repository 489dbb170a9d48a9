"""The grouped matmul of mixtures of experts, whose group sizes stay on the device."""

from collections.abc import Iterator
from typing import Any

import torch

from .fallback import maps

_ROW_MULTIPLE = 16


class _Blocks:
    """Cuts each group of rows into blocks of one size. There are always as many, so one plan serves all sizes."""

    def __init__(self, ends: Any, rows: int) -> None:
        groups = len(ends)
        self.size = -(-rows // (2 * groups * _ROW_MULTIPLE)) * _ROW_MULTIPLE
        self.ends = ends.long()
        self.starts = torch.nn.functional.pad(self.ends, (1, -1))
        counts = (self.ends - self.starts + self.size - 1) // self.size
        block_ends = counts.cumsum(0)
        self.first_blocks = block_ends - counts
        blocks = torch.arange(rows // self.size + groups, device=ends.device)
        self.groups = self._interval_of(blocks, block_ends)
        first_rows = self.starts[self.groups] + (blocks - self.first_blocks[self.groups]) * self.size
        self.rows = first_rows[:, None] + torch.arange(self.size, device=ends.device)
        self.is_used = self.rows < self.ends[self.groups, None]

    @staticmethod
    def _interval_of(positions: Any, ends: Any) -> Any:
        return (positions[:, None] >= ends[:-1]).sum(1)

    def cut(self, matrix: Any) -> Any:
        return torch.where(self.is_used[..., None], matrix[self.rows * self.is_used], 0)

    def in_turns(self, *by_block: Any) -> Iterator[tuple[Any, ...]]:
        """The blocks' groups and these tensors, in parts. Each block needs a whole matrix, so few go at a time."""
        return zip(*(x.split(len(self.ends)) for x in (self.groups, *by_block)), strict=True)

    def joined(self, blocks: Any, rows: int) -> Any:
        positions = torch.arange(rows, device=blocks.device)
        groups = self._interval_of(positions, self.ends)
        is_used = positions < self.ends[-1]
        places = (self.first_blocks[groups] * self.size + positions - self.starts[groups]) * is_used
        return torch.where(is_used[:, None], blocks.flatten(0, 1)[places], 0)


def _taken(matrices: Any, groups: Any) -> Any:
    """Transposed matrices are copied as they lie."""
    return matrices.mT[groups].mT if matrices.stride(1) == 1 else matrices[groups]


@maps("_grouped_mm")
def _grouped_mm(a: Any, b: Any, offs: Any = None, bias: Any = None, out_dtype: Any = None) -> Any:
    if bias is not None or out_dtype not in (None, a.dtype) or (offs is None) != (a.dim() == b.dim() == 3):
        return NotImplemented
    if offs is None or not a.numel() or not b.numel():
        return a @ b if offs is None else NotImplemented
    if a.dim() == 3:
        return _grouped_mm(b.mT, a.mT, offs).mT
    if b.dim() == 3:
        blocks = _Blocks(offs, len(a))
        return blocks.joined(
            torch.cat([rows @ _taken(b, groups) for groups, rows in blocks.in_turns(blocks.cut(a))]), len(a)
        )
    blocks = _Blocks(offs, len(b))
    total = a.new_zeros(len(offs), len(a), b.shape[1])
    for groups, left, right in blocks.in_turns(blocks.cut(a.mT), blocks.cut(b)):
        total.index_add_(0, groups, left.mT @ right)
    return total


def keep_sizes_on_device(graph: Any) -> None:
    """In a captured graph transformers has its own grouped matmul, which reads the sizes. This one serves any dtype."""
    for node in graph.graph.nodes:
        if str(node.target).startswith("transformers.grouped_mm_fallback"):
            node.target = torch._grouped_mm
            graph.recompile()
