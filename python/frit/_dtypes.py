"""Dtypes and what can be asked about them."""

import builtins
from collections.abc import Callable
from typing import NamedTuple

from . import _core, _errors
from ._arguments import DeviceLike, Number
from ._core import DType
from ._handle import Handle, raw
from ._tensor import Tensor

__all__ = [
    "FloatInfo",
    "IntegerInfo",
    "astype",
    "bfloat16",
    "bool",
    "can_cast",
    "complex64",
    "complex128",
    "finfo",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "float32",
    "float64",
    "iinfo",
    "int8",
    "int16",
    "int32",
    "int64",
    "isdtype",
    "result_type",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]  # fmt: skip

bool = DType.bool
int8 = DType.int8
int16 = DType.int16
int32 = DType.int32
int64 = DType.int64
uint8 = DType.uint8
uint16 = DType.uint16
uint32 = DType.uint32
uint64 = DType.uint64
float8_e4m3fn = DType.float8_e4m3fn
float8_e5m2 = DType.float8_e5m2
float16 = DType.float16
bfloat16 = DType.bfloat16
float32 = DType.float32
float64 = DType.float64
complex64 = DType.complex64
complex128 = DType.complex128

type Kind = DType | str | tuple[DType | str, ...]

_KINDS: dict[str, Callable[[DType], builtins.bool]] = {
    "bool": lambda dtype: dtype == bool,
    "signed integer": lambda dtype: _core.is_integer(dtype) and not _core.is_unsigned(dtype),
    "unsigned integer": _core.is_unsigned,
    "integral": _core.is_integer,
    "real floating": lambda dtype: dtype.is_floating_point,
    "complex floating": lambda dtype: dtype.is_complex,
    "numeric": lambda dtype: dtype != bool,
}


class FloatInfo(NamedTuple):
    dtype: DType
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float


class IntegerInfo(NamedTuple):
    dtype: DType
    bits: int
    max: int
    min: int


def _dtype_of(item: object) -> DType:
    if not isinstance(item, DType | Handle):
        raise _errors.DTypeError(f"needs a frit dtype or tensor, not {item!r:.60}")
    return item if isinstance(item, DType) else item.dtype


def finfo(type: DType | Tensor, /) -> FloatInfo:
    """The limits of a floating-point dtype, or of the parts of a complex one."""
    return FloatInfo(*_core.finfo(_dtype_of(type)))


def iinfo(type: DType | Tensor, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    return IntegerInfo(*_core.iinfo(_dtype_of(type)))


def can_cast(from_: DType | Tensor, to: DType, /) -> builtins.bool:
    """Whether `from_` promotes to `to` within its own kind."""
    return builtins.bool(_core.can_cast(_dtype_of(from_), _dtype_of(to)))


def isdtype(dtype: DType, kind: Kind) -> builtins.bool:
    """Whether `dtype` is the dtype `kind`, is of a kind such as "integral", or fits any of a tuple of those."""
    if isinstance(kind, tuple):
        return any([isdtype(dtype, one) for one in kind])
    if not isinstance(kind, str):
        return _dtype_of(dtype) == _dtype_of(kind)
    if kind not in _KINDS:
        raise _errors.ValueError(f"isdtype: the kind {kind!r} is not one of {', '.join(_KINDS)}")
    return builtins.bool(_KINDS[kind](_dtype_of(dtype)))


def result_type(*arrays_and_dtypes: Tensor | DType | Number) -> DType:
    """The dtype of an operation between these. A number counts only if it is of a higher kind."""
    dtypes = [_dtype_of(item) for item in arrays_and_dtypes if not isinstance(item, int | float | complex)]
    if not dtypes:
        raise _errors.ValueError("result_type: needs at least one tensor or dtype")
    result = bool
    for dtype in sorted(dtypes, key=lambda dtype: -dtype.value):  # Floats first, so that integers need no common dtype.
        result = _core.result_type(result, dtype)
    for kind, usual in [(int, int64), (float, float32), (complex, complex64)]:
        given = any(isinstance(item, kind) and not isinstance(item, builtins.bool) for item in arrays_and_dtypes)
        if given and _core.is_of_higher_kind(usual, result):
            result = _core.result_type(result, usual)
    return result


def astype(x: Tensor, dtype: DType, /, *, copy: builtins.bool = True, device: DeviceLike | None = None) -> Tensor:
    """`x` in another dtype. With `copy=False`, the same handle if nothing changes."""
    raw(x)
    result = x.to(dtype=_dtype_of(dtype), device=device)
    return result.clone() if copy else result
