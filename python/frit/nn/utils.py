"""What is done to a model's gradients."""

from collections.abc import Iterable

from .. import _core, _errors
from .._elementwise import isfinite
from .._tensor import Tensor, wrap
from ._parameter import Parameter

__all__ = ["clip_grad_norm_"]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`, and returns the norm that they had.

    Only `error_if_nonfinite` waits for the device.
    """
    tensors = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    gradients = [(tensor, gradient) for tensor in tensors if (gradient := tensor.grad) is not None]
    cells = [Parameter(tensor) for tensor, _ in gradients]
    for cell, (_, gradient) in zip(cells, gradients, strict=True):
        cell.grad = gradient
    norm = wrap(_core.clip_grad_norm([cell._cell for cell in cells], max_norm, float(norm_type)))
    if error_if_nonfinite and not isfinite(norm):
        raise _errors.ValueError(f"clip_grad_norm_: the gradients' norm is {norm.item()}")
    for cell, (tensor, _) in zip(cells, gradients, strict=True):
        tensor.grad = cell.grad
    return norm
