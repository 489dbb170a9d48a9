"""The less common activations, and other small layers."""

from collections.abc import Sequence
from typing import Any

from .. import _core
from .._arguments import DeviceLike, Ints, ints, options
from .._core import DType
from .._handle import raw
from .._tensor import Tensor, wrap
from . import functional as F
from ._function_layer import FunctionLayer, calls
from ._native import Layer, NativeLayer
from ._parameter import Parameter


def _unflatten(input: Tensor, dim: int, unflattened_size: Sequence[int]) -> Tensor:
    return wrap(_core.unflatten(raw(input), dim, ints(unflattened_size)))


@calls(F.relu6)
class ReLU6(FunctionLayer): ...


@calls(F.elu)
class ELU(FunctionLayer):
    alpha: float = 1.0


@calls(F.celu)
class CELU(FunctionLayer):
    alpha: float = 1.0


@calls(F.selu)
class SELU(FunctionLayer): ...


@calls(F.mish)
class Mish(FunctionLayer): ...


@calls(F.logsigmoid)
class LogSigmoid(FunctionLayer): ...


@calls(F.softplus)
class Softplus(FunctionLayer):
    beta: float = 1.0
    threshold: float = 20.0


@calls(F.softsign)
class Softsign(FunctionLayer): ...


@calls(F.hardtanh)
class Hardtanh(FunctionLayer):
    min_val: float = -1.0
    max_val: float = 1.0


@calls(F.hardsigmoid)
class Hardsigmoid(FunctionLayer): ...


@calls(F.hardswish)
class Hardswish(FunctionLayer): ...


@calls(F.softshrink)
class Softshrink(FunctionLayer):
    lambd: float = 0.5


@calls(F.hardshrink)
class Hardshrink(FunctionLayer):
    lambd: float = 0.5


@calls(F.tanhshrink)
class Tanhshrink(FunctionLayer): ...


@calls(F.threshold)
class Threshold(FunctionLayer):
    threshold: float
    value: float


@calls(F.glu)
class GLU(FunctionLayer):
    dim: int = -1


@calls(_unflatten)
class Unflatten(FunctionLayer):
    """Splits one axis into several, of which one size may be -1."""

    dim: int
    unflattened_size: Sequence[int]


@calls(F.interpolate)
class Upsample(FunctionLayer):
    size: Ints | None = None
    scale_factor: float | Sequence[float] | None = None
    mode: str = "nearest"
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None


class Identity(Layer):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def _compute(self, input: Any) -> Any:
        return input


class PReLU(NativeLayer):
    _native = _core.PReLU
    num_parameters: int
    weight: Parameter

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: DeviceLike | None = None, dtype: DType | None = None
    ) -> None:
        self._take(_core.PReLU.new(num_parameters, init, options(dtype, device)))


class Dropout2d(NativeLayer):
    _native = _core.Dropout2d
    p: float

    def __init__(self, p: float = 0.5) -> None:
        self._take(_core.Dropout2d.new(p))
