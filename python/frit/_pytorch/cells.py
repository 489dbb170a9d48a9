"""The gates of LSTM and GRU cells, which PyTorch expects every accelerator to fuse. frit's planner does that."""

from typing import Any

import torch

from .schemas import aten


def _biased(gates: Any, bias: Any) -> Any:
    return gates if bias is None else gates + bias


def _lstm_cell(from_x: Any, from_h: Any, c: Any, x_bias: Any = None, h_bias: Any = None) -> tuple[Any, ...]:
    admit, keep, candidate, show = (_biased(from_x, x_bias) + _biased(from_h, h_bias)).chunk(4, 1)
    c = keep.sigmoid() * c + admit.sigmoid() * candidate.tanh()
    return show.sigmoid() * c.tanh(), c, c.new_empty(0)


def _gru_cell(from_x: Any, from_h: Any, h: Any, x_bias: Any = None, h_bias: Any = None) -> tuple[Any, ...]:
    x_reset, x_keep, x_candidate = _biased(from_x, x_bias).chunk(3, 1)
    h_reset, h_keep, h_candidate = _biased(from_h, h_bias).chunk(3, 1)
    candidate = torch.tanh(x_candidate + torch.sigmoid(x_reset + h_reset) * h_candidate)
    return candidate + torch.sigmoid(x_keep + h_keep) * (h - candidate), h.new_empty(0)


# They run above autograd too, so the last result, a workspace for a fused backward pass, is never read.
kernels = {aten._thnn_fused_lstm_cell.default: _lstm_cell, aten._thnn_fused_gru_cell.default: _gru_cell}
