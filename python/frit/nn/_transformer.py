"""The layers of transformers, with PyTorch's arguments, initialisation and state-dict keys."""

from collections.abc import Callable

from .. import _core, _errors
from .._arguments import DeviceLike, options
from .._core import DType
from .._handle import raw, raw_or_none
from .._tensor import Tensor, wrap
from . import functional as F
from ._layers import Dropout, LayerNorm, Linear
from ._module import Module
from ._parameter import adopt

_PROJECTIONS = ["in_proj_weight", "q_proj_weight", "k_proj_weight", "v_proj_weight", "in_proj_bias", "bias_k", "bias_v"]
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": F.relu, "gelu": F.gelu}


class SwiGLU(Module):
    """Llama's feed-forward block: `down_proj(silu(gate_proj(x)) * up_proj(x))`."""

    def __init__(
        self,
        features: int,
        hidden_features: int,
        bias: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.gate_proj = Linear(features, hidden_features, bias, device, dtype)
        self.up_proj = Linear(features, hidden_features, bias, device, dtype)
        self.down_proj = Linear(hidden_features, features, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = self.down_proj(F.swiglu(self.gate_proj(input), self.up_proj(input)))
        return output


class MultiheadAttention(Module):
    """Attention with several heads. A bool mask is true where a key is hidden; `is_causal` needs no mask."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        sizes = embed_dim, num_heads, dropout, bias, add_bias_kv, self.kdim, self.vdim
        cells = {name: adopt(cell) for name, cell in _core.attention_cells(*sizes, options(dtype, device))}
        for name in _PROJECTIONS:
            self.register_parameter(name, cells.get(name))
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self.out_proj.weight, self.out_proj.bias = cells["out_proj.weight"], cells.get("out_proj.bias")
        self.embed_dim = embed_dim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = dropout
        self.add_zero_attn = add_zero_attn
        self.batch_first = batch_first

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        tensors = [*(getattr(self, name) for name in _PROJECTIONS), key_padding_mask, attn_mask]
        flags = self.add_zero_attn, self.batch_first, is_causal, need_weights, average_attn_weights
        mixed, weights = _core.attend_with_heads(
            (raw(query), raw(key), raw(value)),
            self.num_heads,
            self.dropout if self.training else 0,
            [raw_or_none(tensor) for tensor in tensors],
            [bool(flag) for flag in flags],
        )
        return self.out_proj(wrap(mixed)), None if weights is None else wrap(weights)


class TransformerEncoderLayer(Module):
    """Self-attention and a feed-forward network, each with a residual connection and a norm."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in _ACTIVATIONS:
            raise _errors.ValueError(f"activation '{activation}' is neither 'relu' nor 'gelu'; pass the function")
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, bias, batch_first=batch_first, device=device, dtype=dtype
        )
        self.linear1 = Linear(d_model, dim_feedforward, bias, device, dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, device, dtype)
        self.norm1 = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
        self.dropout1 = Dropout(dropout)
        self.dropout2 = Dropout(dropout)
        self.activation = _ACTIVATIONS[activation] if isinstance(activation, str) else activation
        self.norm_first = norm_first

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        def attend(x: Tensor) -> Tensor:
            output: Tensor = self.self_attn(x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal)[0]
            return output

        def feed(x: Tensor) -> Tensor:
            output: Tensor = self.linear2(self.dropout(self.activation(self.linear1(x))))
            return output

        x = src
        for norm, branch, dropout in (self.norm1, attend, self.dropout1), (self.norm2, feed, self.dropout2):
            x = x + dropout(branch(norm(x))) if self.norm_first else norm(x + dropout(branch(x)))
        return x
