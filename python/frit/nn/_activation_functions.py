"""Activations, and functions that resize or rescale. They follow PyTorch."""

from collections.abc import Sequence

from .. import _core, _errors
from .._arguments import Ints, choice, ints
from .._handle import raw
from .._tensor import Tensor, wrap

_RESIZE_MODES = ["nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic"]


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


def elu(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`input` where it is positive, otherwise alpha * (exp(input) - 1)."""
    return wrap(_core.elu(raw(input), alpha))


def celu(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`input` where it is positive, otherwise alpha * (exp(input / alpha) - 1)."""
    return wrap(_core.celu(raw(input), alpha))


def selu(input: Tensor) -> Tensor:
    """`elu` with the constants that keep a mean of 0 and a variance of 1."""
    return wrap(_core.selu(raw(input)))


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta * input)) / beta, or `input` where `beta * input` is above `threshold`."""
    return wrap(_core.softplus(raw(input), beta, threshold))


def softsign(input: Tensor) -> Tensor:
    """input / (1 + |input|)."""
    return wrap(_core.softsign(raw(input)))


def mish(input: Tensor) -> Tensor:
    """input * tanh(softplus(input))."""
    return wrap(_core.mish(raw(input)))


def logsigmoid(input: Tensor) -> Tensor:
    """The logarithm of `sigmoid`, without its underflow."""
    return wrap(_core.logsigmoid(raw(input)))


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """`input` limited to [min_val, max_val]. An element on a bound gets no gradient."""
    return wrap(_core.hardtanh(raw(input), min_val, max_val))


def relu6(input: Tensor) -> Tensor:
    """`input` limited to [0, 6]."""
    return wrap(_core.relu6(raw(input)))


def hardsigmoid(input: Tensor) -> Tensor:
    """relu6(input + 3) / 6."""
    return wrap(_core.hardsigmoid(raw(input)))


def hardswish(input: Tensor) -> Tensor:
    """input * hardsigmoid(input)."""
    return wrap(_core.hardswish(raw(input)))


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`input` moved towards 0 by `lambd`, but not past it."""
    return wrap(_core.softshrink(raw(input), lambd))


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 where |input| is at most `lambd`, otherwise `input`."""
    return wrap(_core.hardshrink(raw(input), lambd))


def tanhshrink(input: Tensor) -> Tensor:
    """input - tanh(input)."""
    return wrap(_core.tanhshrink(raw(input)))


def threshold(input: Tensor, threshold: float, value: float) -> Tensor:
    """`value` where `input` is at most `threshold`, otherwise `input`."""
    return wrap(_core.threshold(raw(input), threshold, value))


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim` times the sigmoid of the second."""
    return wrap(_core.glu(raw(input), dim))


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` whose slope is `weight`: one number, or one for each channel along axis 1."""
    return wrap(_core.prelu(raw(input), raw(weight)))


def normalize(input: Tensor, p: float = 2.0, dim: Ints = 1, eps: float = 1e-12) -> Tensor:
    """`input` over its p-norm along `dim`, or over `eps` if that is larger."""
    return wrap(_core.normalize(raw(input), p, ints(dim), eps))


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """`dropout` of whole channels of [N, C, ...]."""
    dropped = wrap(_core.dropout2d(raw(input), p, bool(training)))
    return dropped if training and p > 0 else input


def interpolate(
    input: Tensor,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the one to three axes that follow [N, C], to `size` or by `scale_factor`."""
    sizes = () if size is None else ints(size)
    factors = () if scale_factor is None else scale_factor if isinstance(scale_factor, Sequence) else (scale_factor,)
    flags = bool(align_corners), bool(recompute_scale_factor), bool(antialias)
    return wrap(
        _core.interpolate(raw(input), sizes, factors, choice("interpolate: the mode", mode, _RESIZE_MODES), *flags)
    )
