"""Recurrent layers, with PyTorch's arguments, initialisation and state-dict keys."""

from typing import Any, ClassVar

from .. import _core, _errors
from .._arguments import DeviceLike, options
from .._core import DType
from .._handle import raw, raw_or_none
from .._tensor import Tensor, wrap
from ._module import Module
from ._parameter import adopt

type _Pair = tuple[Tensor, Tensor]

_KINDS = ["LSTM", "GRU", "LSTMCell", "GRUCell"]  # In the order of the C++ enumeration.


class _Recurrent(Module):
    _kind: ClassVar[str]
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
        super().__init__()
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bool(bias)
        cells = dict(self._native().new_parameters(options(dtype, device)))
        self._weight_names = list(cells)
        for name, cell in cells.items():
            self.register_parameter(name, adopt(cell))

    def _native(self) -> Any:
        sizes = _KINDS.index(self._kind), self.input_size, self.hidden_size, self.num_layers
        return _core.Recurrent(*sizes, self.bias, self.batch_first, self.dropout, self.bidirectional, self.proj_size)

    def _run(self, input: Tensor, h: Tensor | None, c: Tensor | None = None) -> Any:
        weights = [raw(getattr(self, name)) for name in self._weight_names]
        return self._native().run(weights, raw(input), raw_or_none(h), raw_or_none(c), bool(self.training))

    def _parts(self, state: _Pair | None) -> tuple[Tensor | None, Tensor | None]:
        if state is None:
            return None, None
        if not isinstance(state, tuple | list) or len(state) != 2:
            raise _errors.ValueError(f"{self._kind}: the state must be a pair (h, c)")
        return state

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

    _kind = "LSTM"

    def forward(self, input: Tensor, hx: _Pair | None = None) -> tuple[Tensor, _Pair]:
        output, h, c = map(wrap, self._run(input, *self._parts(hx)))
        return output, (h, c)


class GRU(_OverSequences):
    """Gated recurrent units over a sequence. It returns the last layer's h at each step, and the last h."""

    _kind = "GRU"

    def forward(self, input: Tensor, hx: Tensor | None = None) -> _Pair:
        output, h, _ = self._run(input, hx)
        return wrap(output), wrap(h)


class LSTMCell(_Recurrent):
    """One step of an LSTM. It returns the next (h, c)."""

    _kind = "LSTMCell"

    def forward(self, input: Tensor, hx: _Pair | None = None) -> _Pair:
        _, h, c = self._run(input, *self._parts(hx))
        return wrap(h), wrap(c)


class GRUCell(_Recurrent):
    """One step of a GRU. It returns the next h."""

    _kind = "GRUCell"

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return wrap(self._run(input, hx)[1])
