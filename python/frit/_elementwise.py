"""Element-wise functions. Their operands broadcast and promote."""

from collections.abc import Callable

from . import _core
from ._core import DType
from ._handle import Operand, operand, raw
from ._tensor import Tensor, wrap

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "allclose",
    "angle",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitcast",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cbrt",
    "ceil",
    "clip",
    "complex",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "divide",
    "equal",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "floor_divide",
    "greater",
    "greater_equal",
    "hypot",
    "imag",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "multiply",
    "nan_to_num",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "real",
    "reciprocal",
    "relu",
    "remainder",
    "round",
    "rsqrt",
    "sigmoid",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "trunc",
    "where",
]  # fmt: skip


def _unary(name: str) -> Callable[[Tensor], Tensor]:
    native = getattr(_core, name)

    def function(x: Tensor, /) -> Tensor:
        return wrap(native(raw(x)))

    function.__name__ = function.__qualname__ = name
    return function


def _binary(name: str) -> Callable[[Operand, Operand], Tensor]:
    native = getattr(_core, name)

    def function(x1: Operand, x2: Operand, /) -> Tensor:
        return wrap(native(operand(x1), operand(x2)))

    function.__name__ = function.__qualname__ = name
    return function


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
    return wrap(_core.complex(raw(real), raw(imag)))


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


abs = _unary("abs")
acos = _unary("acos")
acosh = _unary("acosh")
angle = _unary("angle")
asin = _unary("asin")
asinh = _unary("asinh")
atan = _unary("atan")
atanh = _unary("atanh")
bitwise_invert = _unary("bitwise_invert")
cbrt = _unary("cbrt")
ceil = _unary("ceil")
conj = _unary("conj")
cos = _unary("cos")
cosh = _unary("cosh")
erf = _unary("erf")
exp = _unary("exp")
exp2 = _unary("exp2")
expm1 = _unary("expm1")
floor = _unary("floor")
isfinite = _unary("isfinite")
isinf = _unary("isinf")
isnan = _unary("isnan")
log = _unary("log")
log10 = _unary("log10")
log1p = _unary("log1p")
log2 = _unary("log2")
logical_not = _unary("logical_not")
negative = _unary("negative")
reciprocal = _unary("reciprocal")
relu = _unary("relu")
round = _unary("round")
rsqrt = _unary("rsqrt")
sigmoid = _unary("sigmoid")
sign = _unary("sign")
signbit = _unary("signbit")
sin = _unary("sin")
sinh = _unary("sinh")
sqrt = _unary("sqrt")
square = _unary("square")
tan = _unary("tan")
tanh = _unary("tanh")
trunc = _unary("trunc")

add = _binary("add")
atan2 = _binary("atan2")
bitwise_and = _binary("bitwise_and")
bitwise_left_shift = _binary("bitwise_left_shift")
bitwise_or = _binary("bitwise_or")
bitwise_right_shift = _binary("bitwise_right_shift")
bitwise_xor = _binary("bitwise_xor")
copysign = _binary("copysign")
divide = _binary("divide")
equal = _binary("equal")
floor_divide = _binary("floor_divide")
greater = _binary("greater")
greater_equal = _binary("greater_equal")
hypot = _binary("hypot")
less = _binary("less")
less_equal = _binary("less_equal")
logaddexp = _binary("logaddexp")
logical_and = _binary("logical_and")
logical_or = _binary("logical_or")
logical_xor = _binary("logical_xor")
maximum = _binary("maximum")
minimum = _binary("minimum")
multiply = _binary("multiply")
nextafter = _binary("nextafter")
not_equal = _binary("not_equal")
pow = _binary("pow")
remainder = _binary("remainder")
subtract = _binary("subtract")
