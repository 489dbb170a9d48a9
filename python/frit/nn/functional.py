"""The functions that layers and losses are made of. They follow PyTorch."""

from collections.abc import Sequence

from .. import _core, _errors, _manipulation
from .._arguments import Ints, choice, ints
from .._elementwise import relu, sigmoid, tanh
from .._handle import raw, raw_or_none
from .._indexing import one_hot
from .._tensor import Tensor, wrap
from ._activation_functions import (
    celu,
    dropout2d,
    elu,
    gelu,
    glu,
    hardshrink,
    hardsigmoid,
    hardswish,
    hardtanh,
    interpolate,
    leaky_relu,
    log_softmax,
    logsigmoid,
    mish,
    normalize,
    prelu,
    relu6,
    selu,
    silu,
    softmax,
    softplus,
    softshrink,
    softsign,
    swiglu,
    tanhshrink,
    threshold,
)
from ._convolution import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d
from ._image_functions import affine_grid, grid_sample, nms
from ._loss_functions import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    nll_loss,
    smooth_l1_loss,
)
from ._normalization import batch_norm, group_norm, instance_norm
from ._pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "affine_grid",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "celu",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "cross_entropy",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "gelu",
    "glu",
    "grid_sample",
    "group_norm",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "huber_loss",
    "instance_norm",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "max_pool1d",
    "max_pool2d",
    "mish",
    "mse_loss",
    "nll_loss",
    "nms",
    "normalize",
    "one_hot",
    "pad",
    "prelu",
    "relu",
    "relu6",
    "rms_norm",
    "rotary",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "softshrink",
    "softsign",
    "swiglu",
    "tanh",
    "tanhshrink",
    "threshold",
]


def dropout(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """While training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p)."""
    dropped = wrap(_core.dropout(raw(input), p, training))
    return dropped if training and p > 0 else input


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Extends, or with negative widths crops, the last axes. `pad` has (before, after) pairs, the last axis first."""
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    choice("pad: the mode", mode, list(modes))
    if len(pad) % 2 or len(pad) > 2 * len(raw(input).shape()):
        raise _errors.ShapeError(f"pad: {pad} is not a pair of widths for each of the last axes of {input.shape}")
    pairs = [(0, 0)] * (input.ndim - len(pad) // 2) + list(zip(pad[-2::-2], pad[::-2], strict=True))
    if any(size + min(before, 0) + min(after, 0) < 0 for size, (before, after) in zip(input.shape, pairs, strict=True)):
        raise _errors.ShapeError(f"pad: {pad} crops more than shape {input.shape} has")
    widths = [(max(before, 0), max(after, 0)) for before, after in pairs]
    padded = _manipulation.pad(input, widths or 0, modes[mode], constant_values=value or 0)
    return padded[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    return wrap(_core.linear(raw(input), raw(weight), raw_or_none(bias)))


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at the indices `input`. The row `padding_idx` gets no gradient."""
    return wrap(_core.embedding(raw(input), raw(weight), padding_idx))


def layer_norm(
    input: Tensor, normalized_shape: Ints, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Gives the last axes mean 0 and variance 1, and then scales and shifts them."""
    return wrap(_core.layer_norm(raw(input), ints(normalized_shape), raw_or_none(weight), raw_or_none(bias), eps))


def rms_norm(input: Tensor, normalized_shape: Ints, weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    """Divides the last axes by their root mean square, and then scales them."""
    return wrap(_core.rms_norm(raw(input), ints(normalized_shape), raw_or_none(weight), eps))


def rotary(
    input: Tensor,
    positions: Tensor | None = None,
    *,
    base: float = 10000,
    interleaved: bool = False,
    frequencies: Tensor | None = None,
    width: int | None = None,
) -> Tensor:
    """Rotary position embedding of [..., length, size]. It pairs the two halves, or if `interleaved` neighbours.

    Only the first `width` elements turn. `frequencies`, one for each pair, take the place of those from `base`.
    """
    return wrap(_core.rotary(raw(input), raw_or_none(positions), base, interleaved, raw_or_none(frequencies), width))


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    window: int | None = None,
    softcap: float | None = None,
    sequence_ids: Tensor | None = None,
) -> Tensor:
    """Flash attention, as in PyTorch. A mask and `is_causal` may be combined; a query that sees no key gives zeros.

    With `window`, query i sees only the keys j with |i - j| < window. With `softcap`, a scaled score s becomes
    softcap * tanh(s / softcap). Each run of equal `sequence_ids` [..., length] is a packed sequence that sees only
    itself.
    """
    options = (
        raw_or_none(attn_mask),
        dropout_p,
        is_causal,
        scale,
        enable_gqa,
        window,
        softcap,
        raw_or_none(sequence_ids),
    )
    return wrap(_core.attention(raw(query), raw(key), raw(value), *options))
