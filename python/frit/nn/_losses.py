"""The less common losses, as layers."""

from dataclasses import KW_ONLY

from .._tensor import Tensor
from . import functional as F
from ._function_layer import Loss, calls


@calls(F.l1_loss)
class L1Loss(Loss):
    _: KW_ONLY
    reduction: str = "mean"


@calls(F.smooth_l1_loss)
class SmoothL1Loss(Loss):
    _: KW_ONLY
    reduction: str = "mean"
    beta: float = 1.0


@calls(F.huber_loss)
class HuberLoss(Loss):
    reduction: str = "mean"
    delta: float = 1.0


@calls(F.kl_div)
class KLDivLoss(Loss):
    _: KW_ONLY
    reduction: str = "mean"
    log_target: bool = False


@calls(F.nll_loss)
class NLLLoss(Loss):
    weight: Tensor | None = None
    _: KW_ONLY
    ignore_index: int = -100
    reduction: str = "mean"


@calls(F.binary_cross_entropy)
class BCELoss(Loss):
    weight: Tensor | None = None
    _: KW_ONLY
    reduction: str = "mean"


@calls(F.binary_cross_entropy_with_logits)
class BCEWithLogitsLoss(Loss):
    weight: Tensor | None = None
    _: KW_ONLY
    reduction: str = "mean"
    pos_weight: Tensor | None = None
