"""Ways to give a tensor or parameter new values, as in PyTorch. No gradient is recorded."""

from collections.abc import Callable

from .. import _core, _creation
from .._arguments import choice
from .._handle import raw
from .._tensor import Tensor

__all__ = [
    "calculate_gain", "constant_", "dirac_", "eye_", "kaiming_normal_", "kaiming_uniform_", "normal_", "ones_",
    "orthogonal_", "sparse_", "trunc_normal_", "uniform_", "xavier_normal_", "xavier_uniform_", "zeros_",
]  # fmt: skip

_NONLINEARITIES = ["linear", "sigmoid", "tanh", "relu", "leaky_relu", "selu"]
_CONVOLUTIONS = {f"{kind}{axes}d": "linear" for kind in ("conv", "conv_transpose") for axes in (1, 2, 3)}


def _assigned[T: Tensor](tensor: T, values: Tensor) -> T:
    tensor._overwrite(raw(values))
    return tensor


def _initialised[T: Tensor, *Settings](
    tensor: T, native: Callable[[_core.Variable, *Settings], None], *settings: *Settings
) -> T:
    variable = _core.Variable(raw(tensor), False)
    native(variable, *settings)
    tensor._overwrite(variable.value())
    return tensor


def _nonlinearity(name: str) -> int:
    return choice("the nonlinearity", name, _NONLINEARITIES, _CONVOLUTIONS)


def _kaiming[T: Tensor](tensor: T, is_uniform: bool, slope: float, mode: str, nonlinearity: str) -> T:
    fan = choice("the mode", mode.lower(), ["fan_in", "fan_out"])
    return _initialised(tensor, _core.init_kaiming, is_uniform, slope, fan, _nonlinearity(nonlinearity))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a layer's deviation that makes up for the nonlinearity. `param` is a leaky ReLU's slope."""
    gain: float = _core.init_calculate_gain(_nonlinearity(nonlinearity), 0.01 if param is None else param)
    return gain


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


def trunc_normal_[T: Tensor](tensor: T, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0) -> T:
    """Draws from the part of a normal distribution that lies in [a, b]."""
    return _initialised(tensor, _core.init_trunc_normal, mean, std, a, b)


def eye_[T: Tensor](tensor: T) -> T:
    """Makes a matrix the identity, as far as its shape allows."""
    return _initialised(tensor, _core.init_eye)


def dirac_[T: Tensor](tensor: T, groups: int = 1) -> T:
    """Makes a convolution's filters pass on as many channels of each group as they can."""
    return _initialised(tensor, _core.init_dirac, groups)


def sparse_[T: Tensor](tensor: T, sparsity: float, std: float = 0.01) -> T:
    """Draws a matrix from a normal distribution, and sets the share `sparsity` of each column, rounded up, to 0."""
    return _initialised(tensor, _core.init_sparse, sparsity, std)


def orthogonal_[T: Tensor](tensor: T, gain: float = 1) -> T:
    """Draws `gain` times orthonormal rows, or columns if those are fewer. The axes after the first count as one."""
    return _initialised(tensor, _core.init_orthogonal, gain)


def kaiming_uniform_[T: Tensor](tensor: T, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> T:
    """He's uniform initialisation. `a` is a leaky ReLU's slope."""
    return _kaiming(tensor, True, a, mode, nonlinearity)


def kaiming_normal_[T: Tensor](tensor: T, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> T:
    """He's normal initialisation. `a` is a leaky ReLU's slope."""
    return _kaiming(tensor, False, a, mode, nonlinearity)


def xavier_uniform_[T: Tensor](tensor: T, gain: float = 1.0) -> T:
    """Glorot's uniform initialisation."""
    return _initialised(tensor, _core.init_xavier_uniform, gain)


def xavier_normal_[T: Tensor](tensor: T, gain: float = 1.0) -> T:
    """Glorot's normal initialisation."""
    return _initialised(tensor, _core.init_xavier_normal, gain)
