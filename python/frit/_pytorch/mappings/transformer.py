"""The fused calls that `nn.MultiheadAttention` and `nn.TransformerEncoder` make for inference."""

from typing import Any

import torch
from torch.nn import functional

from ..fallback import maps
from ..schemas import aten

_BY_KEY = 1  # The type of a mask [batch, keys].


@maps("_nested_tensor_from_mask_left_aligned")
def _may_nest(x: Any, mask: Any) -> bool:
    """The device has no nested tensors. With this answer the encoder keeps the padded batch."""
    return False


@maps("_native_multi_head_attention")
def _self_attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    weight: Any,
    bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    parts = zip((query, key, value), weight.chunk(3), bias.chunk(3), strict=True)
    q, k, v = (functional.linear(*part).unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
    if mask is not None:
        mask = mask[:, None, None] == 0 if mask_type == _BY_KEY and mask.dim() == 2 else mask == 0
    weights = None
    if need_weights:
        scores = q @ k.mT * q.shape[-1] ** -0.5
        weights = (scores if mask is None else scores.where(mask, -torch.inf)).softmax(-1)
        mixed, weights = weights @ v, weights.mean(1) if average_weights else weights
    else:
        mixed = torch.ops.frit.attention.default([q, k, v, mask], 0.0, False, None, False, False)[0]
    return functional.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


@maps("_transformer_encoder_layer_fwd")
def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    projections, (uses_gelu, is_norm_first, eps) = rest[:4], rest[4:7]
    norms, up, down = (rest[7:9], rest[9:11]), rest[11:13], rest[13:15]
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(x: Any) -> Any:
        return aten._native_multi_head_attention(x, x, x, width, heads, *projections, mask, False, True, mask_type)[0]

    def feed_forward(x: Any) -> Any:
        return functional.linear((functional.gelu if uses_gelu else functional.relu)(functional.linear(x, *up)), *down)

    for block, (weight, bias) in zip((attend, feed_forward), norms, strict=True):
        if is_norm_first:
            x = x + block(functional.layer_norm(x, [width], weight, bias, eps))
        else:
            x = functional.layer_norm(x + block(x), [width], weight, bias, eps)
    return x
