"""Ways to give a tensor or parameter new values, as in PyTorch. No gradient is recorded."""

from typing import Any

from .. import _core, _creation, _errors
from .._handle import raw
from .._tensor import Tensor

__all__ = ["constant_", "kaiming_uniform_", "normal_", "ones_", "uniform_", "xavier_uniform_", "zeros_"]


def _assigned[T: Tensor](tensor: T, values: Tensor) -> T:
    tensor._overwrite(raw(values))
    return tensor


def _initialised[T: Tensor](tensor: T, native: Any, setting: float) -> T:
    cell = _core.Cell(raw(tensor), False)
    native(cell, setting)
    tensor._overwrite(cell.value())
    return tensor


def constant_[T: Tensor](tensor: T, val: float) -> T:
    return _assigned(tensor, _creation.full_like(tensor, val))


def zeros_[T: Tensor](tensor: T) -> T:
    return constant_(tensor, 0)


def ones_[T: Tensor](tensor: T) -> T:
    return constant_(tensor, 1)


def uniform_[T: Tensor](tensor: T, a: float = 0.0, b: float = 1.0) -> T:
    return _assigned(tensor, _creation.uniform(tensor.shape, a, b, dtype=tensor.dtype, device=tensor.device))


def normal_[T: Tensor](tensor: T, mean: float = 0.0, std: float = 1.0) -> T:
    return _assigned(tensor, _creation.normal(tensor.shape, mean, std, dtype=tensor.dtype, device=tensor.device))


def kaiming_uniform_[T: Tensor](tensor: T, a: float = 0, *, nonlinearity: str = "leaky_relu") -> T:
    """He's uniform initialisation by fan-in, for a ReLU or a leaky one with the slope `a`."""
    if nonlinearity not in ("relu", "leaky_relu"):
        raise _errors.ValueError(f"kaiming_uniform_: nonlinearity '{nonlinearity}' is neither 'relu' nor 'leaky_relu'")
    return _initialised(tensor, _core.init_kaiming_uniform, 0 if nonlinearity == "relu" else a)


def xavier_uniform_[T: Tensor](tensor: T, gain: float = 1.0) -> T:
    """Glorot's uniform initialisation."""
    return _initialised(tensor, _core.init_xavier_uniform, gain)
