"""The layers of transformers, with PyTorch's arguments, initialisation and state-dict keys."""

from collections.abc import Callable

from .. import _core, _errors
from .._arguments import DeviceLike, options
from .._core import DType
from .._tensor import Tensor
from . import functional as F
from ._layers import Dropout, LayerNorm, Linear
from ._native import NativeLayer, NativeModule
from ._parameter import Parameter

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": F.relu, "gelu": F.gelu}


class SwiGLU(NativeLayer):
    """Llama's feed-forward block: `down_proj(silu(gate_proj(x)) * up_proj(x))`."""

    _native = _core.SwiGLU
    gate_proj: Linear
    up_proj: Linear
    down_proj: Linear

    def __init__(
        self,
        features: int,
        hidden_features: int,
        bias: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        self._take(_core.SwiGLU.new(features, hidden_features, bool(bias), options(dtype, device)))


class MultiheadAttention(NativeModule):
    """Attention with several heads. A bool mask is true where a key is hidden; `is_causal` needs no mask."""

    _native = _core.MultiheadAttention
    embed_dim: int
    kdim: int
    vdim: int
    num_heads: int
    head_dim: int
    dropout: float
    add_zero_attn: bool
    batch_first: bool
    in_proj_weight: Parameter | None
    in_proj_bias: Parameter | None
    out_proj: Linear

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
        flags = bool(bias), bool(add_bias_kv), bool(add_zero_attn)
        self._take(
            _core.MultiheadAttention.new(
                embed_dim, num_heads, dropout, *flags, kdim, vdim, bool(batch_first), options(dtype, device)
            )
        )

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
        flags = bool(is_causal), bool(need_weights), bool(average_attn_weights)
        result: tuple[Tensor, Tensor | None] = self._native.forward(
            self, query, key, value, key_padding_mask, attn_mask, *flags
        )
        return result


class TransformerEncoderLayer(NativeModule):
    """Self-attention and a feed-forward network, each with a residual connection and a norm."""

    _native = _core.TransformerEncoderLayer
    norm_first: bool
    self_attn: MultiheadAttention
    linear1: Linear
    linear2: Linear
    norm1: LayerNorm
    norm2: LayerNorm
    dropout: Dropout
    dropout1: Dropout
    dropout2: Dropout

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
        if isinstance(activation, str) and activation not in _ACTIVATIONS:
            raise _errors.ValueError(f"activation '{activation}' is neither 'relu' nor 'gelu'; pass the function")
        flags = bool(batch_first), bool(norm_first), bool(bias)
        self._take(
            _core.TransformerEncoderLayer.new(
                d_model, nhead, dim_feedforward, dropout, layer_norm_eps, *flags, options(dtype, device)
            )
        )
        self.activation = _ACTIVATIONS[activation] if isinstance(activation, str) else activation

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        return _core.TransformerEncoderLayer.forward(self, src, src_key_padding_mask, src_mask, bool(is_causal))
