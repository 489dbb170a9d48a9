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
    glu,
    hardshrink,
    hardsigmoid,
    hardswish,
    hardtanh,
    interpolate,
    logsigmoid,
    mish,
    normalize,
    prelu,
    relu6,
    selu,
    softplus,
    softshrink,
    softsign,
    tanhshrink,
    threshold,
)
from ._convolution import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d
from ._loss_functions import (
    _reduction,
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    huber_loss,
    kl_div,
    l1_loss,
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


def leaky_relu(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`input` where it is positive, otherwise `input * negative_slope`."""
    return wrap(_core.leaky_relu(raw(input), negative_slope))


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`input` times its normal distribution function, exact or in the "tanh" form."""
    if approximate not in ("none", "tanh"):
        raise _errors.ValueError(f"gelu: approximate '{approximate}' is neither 'none' nor 'tanh'")
    return wrap(_core.gelu(raw(input), approximate == "tanh"))


def silu(input: Tensor) -> Tensor:
    """`input * sigmoid(input)`."""
    return wrap(_core.silu(raw(input)))


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """`silu(gate) * up`."""
    return wrap(_core.swiglu(raw(gate), raw(up)))


def softmax(input: Tensor, dim: int) -> Tensor:
    """exp(input), scaled to sum to 1 along an axis."""
    return wrap(_core.softmax(raw(input), dim))


def log_softmax(input: Tensor, dim: int) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    return wrap(_core.log_softmax(raw(input), dim))


def dropout(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """While training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p)."""
    return wrap(_core.dropout(raw(input), p, training))


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of logits against integer classes, or against probabilities of their shape."""
    options = raw_or_none(weight), ignore_index, _reduction(reduction), label_smoothing
    return wrap(_core.cross_entropy(raw(input), raw(target), *options))


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """The squared difference of two tensors of one shape."""
    return wrap(_core.mse_loss(raw(input), raw(target), _reduction(reduction)))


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


def rotary(input: Tensor, positions: Tensor | None = None, *, base: float = 10000, interleaved: bool = False) -> Tensor:
    """Rotary position embedding of [..., length, size]. It pairs the two halves, or if `interleaved` neighbours."""
    return wrap(_core.rotary(raw(input), raw_or_none(positions), base, interleaved))


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Flash attention, as in PyTorch. A mask and `is_causal` may be combined; a query that sees no key gives zeros."""
    options = raw_or_none(attn_mask), dropout_p, is_causal, scale, enable_gqa
    return wrap(_core.attention(raw(query), raw(key), raw(value), *options))
