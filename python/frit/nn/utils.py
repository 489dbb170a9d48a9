"""What is done to a model's gradients."""

from collections.abc import Iterable

from .. import _core, _errors
from .._elementwise import isfinite
from .._tensor import Tensor, wrap
from ._parameter import Parameter

__all__ = ["clip_grad_norm_"]


def _set_gradients(tensors: Iterable[Tensor], gradients: Iterable[Tensor | None]) -> None:
    for tensor, gradient in zip(tensors, gradients, strict=True):
        tensor.grad = gradient


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`, and returns the norm that they had.

    Only `error_if_nonfinite` waits for the device.
    """
    given = [parameters] if isinstance(parameters, Tensor) else parameters
    tensors = list({id(x): x for x in given if isinstance(x, Parameter) or x.grad is not None}.values())
    gradients = [tensor.grad for tensor in tensors]
    # A parameter's own cell knows whether other ranks hold parts of it.
    cells = [tensor if isinstance(tensor, Parameter) else Parameter(tensor) for tensor in tensors]
    _set_gradients(cells, gradients)
    norm = wrap(_core.clip_grad_norm([cell._cell for cell in cells], max_norm, float(norm_type)))
    if error_if_nonfinite and not isfinite(norm):
        _set_gradients(tensors, gradients)
        raise _errors.ValueError(f"clip_grad_norm_: the gradients' norm is {norm.item()}")
    _set_gradients(tensors, [cell.grad for cell in cells])
    return norm
