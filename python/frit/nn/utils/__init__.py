"""What is done to a model's gradients."""

from collections.abc import Iterable

from ... import _core, _errors
from ..._elementwise import isfinite
from ..._handle import raw
from ..._tensor import Tensor, wrap
from .._parameter import Parameter
from . import rnn

__all__ = ["clip_grad_norm_", "rnn"]


def _write_gradients(tensors: Iterable[Tensor], values: Iterable[_core.Tensor | None]) -> None:
    """In place, so that the gradients' views follow."""
    for tensor, value in zip(tensors, values, strict=True):
        if value is not None:
            raw(tensor).set_grad(value)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`, and returns the norm that they had.

    Only `error_if_nonfinite` waits for the device.
    """
    given = [parameters] if isinstance(parameters, Tensor) else parameters
    tensors = list({id(x): x for x in given if isinstance(x, Parameter) or x.grad is not None}.values())
    others = [tensor for tensor in tensors if not isinstance(tensor, Parameter)]
    # A parameter's own variable knows whether other ranks hold parts of it.
    stand_ins = [Parameter(tensor.clone()) for tensor in others]
    _write_gradients(stand_ins, (raw(tensor).grad() for tensor in others))
    variables = [tensor for tensor in tensors if isinstance(tensor, Parameter)] + stand_ins
    before = [raw(variable).grad() for variable in variables] if error_if_nonfinite else []
    norm = wrap(_core.clip_grad_norm([variable._variable for variable in variables], max_norm, float(norm_type)))
    if error_if_nonfinite and not isfinite(norm):
        _write_gradients(variables, before)
        raise _errors.ValueError(f"clip_grad_norm_: the gradients' norm is {norm.item()}")
    _write_gradients(others, (raw(variable).grad() for variable in stand_ins))
    return norm
