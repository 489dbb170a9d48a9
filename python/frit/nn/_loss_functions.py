"""Losses. They follow PyTorch, but do not broadcast the input against the target."""

from .. import _core, _errors
from .._arguments import choice
from .._handle import raw, raw_or_none
from .._tensor import Tensor, wrap


def _reduction(name: str) -> _core.Reduction:
    if name not in _core.Reduction.__members__:
        raise _errors.ValueError(f"reduction '{name}' is not 'mean', 'sum' or 'none'")
    return _core.Reduction[name]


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


def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """The absolute difference."""
    return wrap(_core.l1_loss(raw(input), raw(target), _reduction(reduction)))


def smooth_l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """d^2 / (2 beta) for a difference below `beta`, otherwise |d| - beta / 2."""
    return wrap(_core.smooth_l1_loss(raw(input), raw(target), _reduction(reduction), beta))


def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """d^2 / 2 for a difference below `delta`, otherwise delta * (|d| - delta / 2)."""
    return wrap(_core.huber_loss(raw(input), raw(target), _reduction(reduction), delta))


def nll_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """Minus the log-probabilities at the integer classes."""
    return wrap(_core.nll_loss(raw(input), raw(target), raw_or_none(weight), ignore_index, _reduction(reduction)))


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """The cross-entropy of two probabilities. One outside [0, 1] raises `IndexError` at the next read."""
    return wrap(_core.binary_cross_entropy(raw(input), raw(target), raw_or_none(weight), _reduction(reduction)))


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, which stays accurate for large logits."""
    options = raw_or_none(weight), _reduction(reduction), raw_or_none(pos_weight)
    return wrap(_core.binary_cross_entropy_with_logits(raw(input), raw(target), *options))


def kl_div(input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """target * (log(target) - input), for log-probabilities `input`. "batchmean" divides the sum by the first size."""
    chosen = choice("kl_div: the reduction", reduction, ["none", "mean", "sum", "batchmean"])
    return wrap(_core.kl_div(raw(input), raw(target), chosen, bool(log_target)))
