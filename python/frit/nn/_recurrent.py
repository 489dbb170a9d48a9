"""Recurrent layers, with PyTorch's arguments, initialisation and state-dict keys."""

from typing import Any, ClassVar

from .. import _core, _errors
from .._arguments import DeviceLike, options
from .._core import DType
from .._tensor import Tensor
from ._native import NativeModule

type _Pair = tuple[Tensor, Tensor]


class _Recurrent(NativeModule):
    _native: ClassVar[type[_core.LSTM | _core.GRU | _core.LSTMCell | _core.GRUCell]]
    _has_pair: ClassVar[bool] = False  # The state is (h, c).
    input_size: int
    hidden_size: int
    bias: bool
    num_layers = 1
    batch_first = False
    dropout = 0.0
    bidirectional = False
    proj_size = 0

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        over_steps = self.batch_first, self.dropout, self.bidirectional, self.proj_size
        self._take(
            self._native.new(input_size, hidden_size, self.num_layers, bool(bias), *over_steps, options(dtype, device))
        )

    def forward(self, input: Tensor, hx: Tensor | _Pair | None = None) -> Any:
        parts = hx if self._has_pair and hx is not None else (hx, None)
        if not isinstance(parts, tuple | list) or len(parts) != 2:
            raise _errors.ValueError(f"{self._native.__name__}: the state must be a pair (h, c)")
        output, h, c = self._native.forward(self, input, *parts)
        state = (h, c) if self._has_pair else h
        return state if output is None else (output, state)

    def extra_repr(self) -> str:
        usual = {
            "proj_size": 0,
            "num_layers": 1,
            "bias": True,
            "batch_first": False,
            "dropout": 0,
            "bidirectional": False,
        }
        given = "".join(f", {name}={getattr(self, name)}" for name in usual if getattr(self, name) != usual[name])
        return f"{self.input_size}, {self.hidden_size}{given}"


class _OverSequences(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        self.num_layers = num_layers
        self.batch_first = bool(batch_first)
        self.dropout = float(dropout)
        self.bidirectional = bool(bidirectional)
        self.proj_size = proj_size
        super().__init__(input_size, hidden_size, bias, device, dtype)


class LSTM(_OverSequences):
    """Long short-term memory over a sequence. It returns the last layer's h at each step, and the last (h, c)."""

    _native = _core.LSTM
    _has_pair = True


class GRU(_OverSequences):
    """Gated recurrent units over a sequence. It returns the last layer's h at each step, and the last h."""

    _native = _core.GRU


class LSTMCell(_Recurrent):
    """One step of an LSTM. It returns the next (h, c)."""

    _native = _core.LSTMCell
    _has_pair = True


class GRUCell(_Recurrent):
    """One step of a GRU. It returns the next h."""

    _native = _core.GRUCell
