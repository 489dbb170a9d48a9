"""Element-wise functions. Their operands broadcast and promote. The plain unary and binary ones are generated."""

from . import _core, _elementwise_generated
from ._core import DType
from ._elementwise_generated import *
from ._handle import Operand, operand, raw
from ._tensor import Tensor, wrap

__all__ = [
    "allclose",
    "angle",
    "bitcast",
    "clip",
    "complex",
    "conj",
    "imag",
    "isclose",
    "nan_to_num",
    "positive",
    "real",
    "relu",
    "sigmoid",
    "where",
]
__all__ += _elementwise_generated.__all__


def where(condition: Tensor, x1: Operand, x2: Operand, /) -> Tensor:
    """`x1` where the bool `condition` holds, otherwise `x2`."""
    return wrap(_core.where(raw(condition), operand(x1), operand(x2)))


def clip(x: Tensor, /, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`x` limited to [min, max]."""
    raw(x)
    return x.clamp(min, max)


def positive(x: Tensor, /) -> Tensor:
    """A new handle on `x`."""
    return wrap(raw(x).index(()))


def real(x: Tensor, /) -> Tensor:
    """The real part."""
    raw(x)
    return x.real


def imag(x: Tensor, /) -> Tensor:
    """The imaginary part; zeros for a real tensor."""
    raw(x)
    return x.imag


def complex(real: Tensor, imag: Tensor) -> Tensor:
    """The complex tensor with these parts."""
    return wrap(_core.make_complex(raw(real), raw(imag)))


def nan_to_num(x: Tensor, /, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    """`x` with numbers in place of NaN and the infinities; by default 0 and the ends of the dtype's range."""
    return wrap(_core.nan_to_num(raw(x), nan, posinf, neginf))


def isclose(a: Operand, b: Operand, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether |a - b| <= atol + rtol * |b|."""
    return wrap(_core.isclose(operand(a), operand(b), rtol, atol, equal_nan))


def allclose(a: Operand, b: Operand, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def bitcast(x: Tensor, dtype: DType, /) -> Tensor:
    """The stored bits as another real dtype of the same size."""
    return wrap(_core.bitcast(raw(x), dtype))


def angle(x: Tensor, /) -> Tensor:
    """The angle in the complex plane."""
    return wrap(_core.angle(raw(x)))


def conj(x: Tensor, /) -> Tensor:
    """The complex conjugate."""
    return wrap(_core.conj(raw(x)))


def relu(x: Tensor, /) -> Tensor:
    """max(x, 0)."""
    return wrap(_core.relu(raw(x)))


def sigmoid(x: Tensor, /) -> Tensor:
    """1 / (1 + exp(-x))."""
    return wrap(_core.sigmoid(raw(x)))
