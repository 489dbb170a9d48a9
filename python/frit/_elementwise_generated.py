"""Written by tools/generate_elementwise.py from include/frit/ops/elementwise.hpp."""

from . import _core
from ._handle import Operand, operand, raw
from ._tensor import Tensor, wrap

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cbrt",
    "ceil",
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
    "negative",
    "nextafter",
    "not_equal",
    "pow",
    "reciprocal",
    "remainder",
    "round",
    "rsqrt",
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
]


def abs(x: Tensor, /) -> Tensor:
    """The magnitude."""
    return wrap(_core.abs(raw(x)))


def acos(x: Tensor, /) -> Tensor:
    """The inverse cosine."""
    return wrap(_core.acos(raw(x)))


def acosh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic cosine."""
    return wrap(_core.acosh(raw(x)))


def add(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 + x2."""
    return wrap(_core.add(operand(x1), operand(x2)))


def asin(x: Tensor, /) -> Tensor:
    """The inverse sine."""
    return wrap(_core.asin(raw(x)))


def asinh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic sine."""
    return wrap(_core.asinh(raw(x)))


def atan(x: Tensor, /) -> Tensor:
    """The inverse tangent."""
    return wrap(_core.atan(raw(x)))


def atan2(x1: Operand, x2: Operand, /) -> Tensor:
    """The angle of the point (x2, x1)."""
    return wrap(_core.atan2(operand(x1), operand(x2)))


def atanh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic tangent."""
    return wrap(_core.atanh(raw(x)))


def bitwise_and(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 & x2."""
    return wrap(_core.bitwise_and(operand(x1), operand(x2)))


def bitwise_invert(x: Tensor, /) -> Tensor:
    """~x; for bool, its negation."""
    return wrap(_core.bitwise_invert(raw(x)))


def bitwise_left_shift(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 << x2."""
    return wrap(_core.bitwise_left_shift(operand(x1), operand(x2)))


def bitwise_or(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 | x2."""
    return wrap(_core.bitwise_or(operand(x1), operand(x2)))


def bitwise_right_shift(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 >> x2, keeping the sign."""
    return wrap(_core.bitwise_right_shift(operand(x1), operand(x2)))


def bitwise_xor(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 ^ x2."""
    return wrap(_core.bitwise_xor(operand(x1), operand(x2)))


def cbrt(x: Tensor, /) -> Tensor:
    """The cube root."""
    return wrap(_core.cbrt(raw(x)))


def ceil(x: Tensor, /) -> Tensor:
    """Rounds up."""
    return wrap(_core.ceil(raw(x)))


def copysign(x1: Operand, x2: Operand, /) -> Tensor:
    """The magnitude of `x1` with the sign of `x2`."""
    return wrap(_core.copysign(operand(x1), operand(x2)))


def cos(x: Tensor, /) -> Tensor:
    """The cosine."""
    return wrap(_core.cos(raw(x)))


def cosh(x: Tensor, /) -> Tensor:
    """The hyperbolic cosine."""
    return wrap(_core.cosh(raw(x)))


def divide(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 / x2, in floating point."""
    return wrap(_core.divide(operand(x1), operand(x2)))


def equal(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 == x2."""
    return wrap(_core.equal(operand(x1), operand(x2)))


def erf(x: Tensor, /) -> Tensor:
    """The error function."""
    return wrap(_core.erf(raw(x)))


def exp(x: Tensor, /) -> Tensor:
    """e to the power `x`."""
    return wrap(_core.exp(raw(x)))


def exp2(x: Tensor, /) -> Tensor:
    """2 to the power `x`."""
    return wrap(_core.exp2(raw(x)))


def expm1(x: Tensor, /) -> Tensor:
    """exp(x) - 1, accurate near zero."""
    return wrap(_core.expm1(raw(x)))


def floor(x: Tensor, /) -> Tensor:
    """Rounds down."""
    return wrap(_core.floor(raw(x)))


def floor_divide(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 / x2, rounded towards minus infinity. An integer divided by zero gives zero."""
    return wrap(_core.floor_divide(operand(x1), operand(x2)))


def greater(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 > x2."""
    return wrap(_core.greater(operand(x1), operand(x2)))


def greater_equal(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 >= x2."""
    return wrap(_core.greater_equal(operand(x1), operand(x2)))


def hypot(x1: Operand, x2: Operand, /) -> Tensor:
    """sqrt(x1 * x1 + x2 * x2), without overflow on the way."""
    return wrap(_core.hypot(operand(x1), operand(x2)))


def isfinite(x: Tensor, /) -> Tensor:
    """Whether `x` is neither infinite nor NaN."""
    return wrap(_core.isfinite(raw(x)))


def isinf(x: Tensor, /) -> Tensor:
    """Whether `x` is infinite."""
    return wrap(_core.isinf(raw(x)))


def isnan(x: Tensor, /) -> Tensor:
    """Whether `x` is NaN."""
    return wrap(_core.isnan(raw(x)))


def less(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 < x2."""
    return wrap(_core.less(operand(x1), operand(x2)))


def less_equal(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 <= x2."""
    return wrap(_core.less_equal(operand(x1), operand(x2)))


def log(x: Tensor, /) -> Tensor:
    """The natural logarithm."""
    return wrap(_core.log(raw(x)))


def log1p(x: Tensor, /) -> Tensor:
    """log(1 + x), accurate near zero."""
    return wrap(_core.log1p(raw(x)))


def log2(x: Tensor, /) -> Tensor:
    """The logarithm to base 2."""
    return wrap(_core.log2(raw(x)))


def log10(x: Tensor, /) -> Tensor:
    """The logarithm to base 10."""
    return wrap(_core.log10(raw(x)))


def logaddexp(x1: Operand, x2: Operand, /) -> Tensor:
    """log(exp(x1) + exp(x2)), without overflow on the way."""
    return wrap(_core.logaddexp(operand(x1), operand(x2)))


def logical_and(x1: Operand, x2: Operand, /) -> Tensor:
    """Whether both are non-zero."""
    return wrap(_core.logical_and(operand(x1), operand(x2)))


def logical_not(x: Tensor, /) -> Tensor:
    """Whether `x` is zero."""
    return wrap(_core.logical_not(raw(x)))


def logical_or(x1: Operand, x2: Operand, /) -> Tensor:
    """Whether either is non-zero."""
    return wrap(_core.logical_or(operand(x1), operand(x2)))


def logical_xor(x1: Operand, x2: Operand, /) -> Tensor:
    """Whether exactly one is non-zero."""
    return wrap(_core.logical_xor(operand(x1), operand(x2)))


def maximum(x1: Operand, x2: Operand, /) -> Tensor:
    """The larger operand, or NaN if either is."""
    return wrap(_core.maximum(operand(x1), operand(x2)))


def minimum(x1: Operand, x2: Operand, /) -> Tensor:
    """The smaller operand, or NaN if either is."""
    return wrap(_core.minimum(operand(x1), operand(x2)))


def multiply(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 * x2."""
    return wrap(_core.multiply(operand(x1), operand(x2)))


def negative(x: Tensor, /) -> Tensor:
    """-x."""
    return wrap(_core.negative(raw(x)))


def nextafter(x1: Operand, x2: Operand, /) -> Tensor:
    """The neighbour of `x1` in the direction of `x2`."""
    return wrap(_core.nextafter(operand(x1), operand(x2)))


def not_equal(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 != x2."""
    return wrap(_core.not_equal(operand(x1), operand(x2)))


def pow(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1` to the power `x2`."""
    return wrap(_core.pow(operand(x1), operand(x2)))


def reciprocal(x: Tensor, /) -> Tensor:
    """1 / x."""
    return wrap(_core.reciprocal(raw(x)))


def remainder(x1: Operand, x2: Operand, /) -> Tensor:
    """What `floor_divide` leaves; it has the sign of `x2`."""
    return wrap(_core.remainder(operand(x1), operand(x2)))


def round(x: Tensor, /) -> Tensor:
    """Rounds to the nearest integer, ties to even."""
    return wrap(_core.round(raw(x)))


def rsqrt(x: Tensor, /) -> Tensor:
    """1 / sqrt(x)."""
    return wrap(_core.rsqrt(raw(x)))


def sign(x: Tensor, /) -> Tensor:
    """-1, 0 or 1; NaN stays."""
    return wrap(_core.sign(raw(x)))


def signbit(x: Tensor, /) -> Tensor:
    """Whether the sign bit is set."""
    return wrap(_core.signbit(raw(x)))


def sin(x: Tensor, /) -> Tensor:
    """The sine."""
    return wrap(_core.sin(raw(x)))


def sinh(x: Tensor, /) -> Tensor:
    """The hyperbolic sine."""
    return wrap(_core.sinh(raw(x)))


def sqrt(x: Tensor, /) -> Tensor:
    """The square root."""
    return wrap(_core.sqrt(raw(x)))


def square(x: Tensor, /) -> Tensor:
    """x * x."""
    return wrap(_core.square(raw(x)))


def subtract(x1: Operand, x2: Operand, /) -> Tensor:
    """x1 - x2."""
    return wrap(_core.subtract(operand(x1), operand(x2)))


def tan(x: Tensor, /) -> Tensor:
    """The tangent."""
    return wrap(_core.tan(raw(x)))


def tanh(x: Tensor, /) -> Tensor:
    """The hyperbolic tangent."""
    return wrap(_core.tanh(raw(x)))


def trunc(x: Tensor, /) -> Tensor:
    """Rounds towards zero."""
    return wrap(_core.trunc(raw(x)))
