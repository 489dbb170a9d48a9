"""The tensor type: operators, and PyTorch's common methods."""

from __future__ import annotations

import builtins
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from . import _core, _errors
from ._arguments import DeviceLike, Ints, axes, either, index_items, options, spread
from ._core import Device, DType
from ._handle import Handle, Operand, operand, raw


def wrap(value: Any) -> Tensor:
    """A new handle on the extension's tensor."""
    tensor = object.__new__(Tensor)
    tensor._value = value
    tensor._bases = ()
    tensor._sink = None
    return tensor


def clipped(x: Handle, low: Operand | None, high: Operand | None) -> Tensor:
    value = raw(x) if low is None else _core.clip_below(raw(x), operand(low))
    return wrap(value if high is None else _core.clip_above(value, operand(high)))


def _unary(function: Any) -> Callable[[Tensor], Tensor]:
    return lambda self: wrap(function(self._value))


def _binary(function: Any, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Any:
        if not isinstance(other, Handle | int | float | np.generic | np.ndarray):
            return NotImplemented
        return wrap(function(operand(other), self._value) if reflected else function(self._value, operand(other)))

    return method


def _reduction(function: Any, takes_list: bool = True) -> Callable[..., Tensor]:
    def method(
        self: Tensor, axis: Any = None, keepdim: bool = False, *, dim: Any = None, keepdims: bool = False
    ) -> Tensor:
        axis = either(axis, dim)
        return wrap(function(self._value, axes(axis) if takes_list else axis, keepdim or keepdims))

    return method


def _ambiguous(name: str, advice: str) -> Callable[..., NoReturn]:
    def method(self: Tensor, *args: object, **kwargs: object) -> NoReturn:
        raise _errors.ValueError(f"the method {name} means different things in NumPy and PyTorch; {advice}")

    return method


def _rebuild(data: bytes, shape: tuple[int, ...], dtype: str, device: Device, requires_grad: bool) -> Tensor:
    return wrap(
        _core.from_bytes(np.frombuffer(data, np.uint8), shape, DType[dtype], options(None, device, requires_grad))
    )


class _Size(int):
    """The number of elements, as in NumPy, which can also be called for the shape, as in PyTorch."""

    shape: tuple[int, ...]

    def __call__(self, dim: int | None = None) -> Any:
        if dim is not None and not -len(self.shape) <= dim < len(self.shape):
            raise _errors.ShapeError(f"size: axis {dim} is out of range for {len(self.shape)} dimensions")
        return self.shape if dim is None else self.shape[dim]


class Tensor(Handle):
    """An array with a dtype, a shape and a device. Make one with `frit.asarray` or another creation function."""

    __slots__ = ()
    __array_ufunc__ = None  # NumPy's operators defer to ours.
    __hash__ = object.__hash__

    def __init__(self) -> None:
        raise _errors.ValueError("make a tensor with frit.asarray")

    def _view(self, value: Any) -> Tensor:
        view = wrap(value)
        view._bases = (*(base for base in self._bases if base() is not None), weakref.ref(self))
        return view

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (
            self._value.host_bytes().tobytes(),
            self.shape,
            self.dtype.name,
            self.device,
            self.requires_grad,
        )

    def __getitem__(self, index: object) -> Tensor:
        return self._view(self._value.index(index_items(index)))

    def __len__(self) -> int:
        if not self.shape:
            raise _errors.DTypeError("a zero-rank tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> _Size:
        size = _Size(self.numel())
        size.shape = self.shape
        return size

    @property
    def T(self) -> Tensor:
        if self.ndim != 2:
            raise _errors.ShapeError(f"T: needs a matrix, not shape {list(self.shape)}; use mT or permute")
        return self.mT

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return math.prod(self.shape)

    def detach(self) -> Tensor:
        """A view outside the autograd graph."""
        return self._view(self._value.detach())

    def clone(self) -> Tensor:
        """A handle that may be written without changing this one. It costs no copy."""
        return wrap(self._value.index(()))

    def contiguous(self) -> Tensor:
        return self._view(_core.contiguous(self._value))

    def to(
        self, *targets: DType | DeviceLike | Tensor, dtype: DType | None = None, device: DeviceLike | None = None
    ) -> Tensor:
        """The tensor in another dtype, on another device, or both."""
        for target in targets:
            if isinstance(target, Tensor):
                dtype, device = target.dtype, target.device
            elif isinstance(target, DType):
                dtype = target
            else:
                device = target
        dtype, device = dtype or self.dtype, Device(device or self.device)
        if (dtype, device) == (self.dtype, self.device):
            return self
        if dtype == DType.float64:
            return wrap(self._value.move(device).cast(dtype))
        return wrap(self._value.cast(dtype).move(device))

    def cpu(self) -> Tensor:
        return self.to("cpu")

    def reshape(self, *shape: Ints) -> Tensor:
        return self._view(_core.reshape(self._value, spread(shape)))

    def view(self, *shape: Ints) -> Tensor:
        return self.reshape(*shape)

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        return self._view(_core.flatten(self._value, start_dim, end_dim))

    def permute(self, *dims: Ints) -> Tensor:
        return self._view(_core.permute_dims(self._value, spread(dims)))

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        return self._view(_core.transpose(self._value, dim0, dim1))

    def t(self) -> Tensor:
        return self.T

    def unsqueeze(self, dim: int) -> Tensor:
        return self._view(_core.expand_dims(self._value, dim))

    def squeeze(self, axis: Ints | None = None, *, dim: Ints | None = None) -> Tensor:
        return self._view(_core.squeeze(self._value, axes(either(axis, dim))))

    def expand(self, *sizes: Ints) -> Tensor:
        """Broadcasts; -1 keeps a size."""
        shape = spread(sizes)
        own = (-1,) * (len(shape) - self.ndim) + self.shape
        return self._view(
            _core.broadcast_to(self._value, [own[i] if size == -1 else size for i, size in enumerate(shape)])
        )

    def gather(self, dim: int, index: Tensor) -> Tensor:
        return wrap(_core.gather(self._value, dim, raw(index)))

    def softmax(self, dim: int) -> Tensor:
        return wrap(_core.softmax(self._value, dim))

    def log_softmax(self, dim: int) -> Tensor:
        return wrap(_core.log_softmax(self._value, dim))

    def clamp(self, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        return clipped(self, min, max)

    def matmul(self, other: Tensor) -> Tensor:
        return wrap(_core.matmul(self._value, raw(other)))

    __matmul__ = matmul
    __add__ = add = _binary(_core.add)
    __sub__ = sub = _binary(_core.subtract)
    __mul__ = mul = _binary(_core.multiply)
    __truediv__ = div = _binary(_core.divide)
    __pow__ = pow = _binary(_core.pow)
    __floordiv__ = _binary(_core.floor_divide)
    __mod__ = _binary(_core.remainder)
    __and__ = __rand__ = _binary(_core.bitwise_and)
    __or__ = __ror__ = _binary(_core.bitwise_or)
    __xor__ = __rxor__ = _binary(_core.bitwise_xor)
    __lshift__ = _binary(_core.bitwise_left_shift)
    __rshift__ = _binary(_core.bitwise_right_shift)
    __radd__ = _binary(_core.add, reflected=True)
    __rsub__ = _binary(_core.subtract, reflected=True)
    __rmul__ = _binary(_core.multiply, reflected=True)
    __rtruediv__ = _binary(_core.divide, reflected=True)
    __rpow__ = _binary(_core.pow, reflected=True)
    __rfloordiv__ = _binary(_core.floor_divide, reflected=True)
    __rmod__ = _binary(_core.remainder, reflected=True)
    __rlshift__ = _binary(_core.bitwise_left_shift, reflected=True)
    __rrshift__ = _binary(_core.bitwise_right_shift, reflected=True)
    __eq__ = eq = _binary(_core.equal)  # type: ignore[assignment]
    __ne__ = ne = _binary(_core.not_equal)  # type: ignore[assignment]
    __lt__ = _binary(_core.less)
    __le__ = _binary(_core.less_equal)
    __gt__ = _binary(_core.greater)
    __ge__ = _binary(_core.greater_equal)
    __neg__ = neg = _unary(_core.negative)
    __abs__ = abs = _unary(_core.abs)
    __invert__ = _unary(_core.bitwise_invert)
    __pos__ = clone
    exp = _unary(_core.exp)
    log = _unary(_core.log)
    sqrt = _unary(_core.sqrt)
    rsqrt = _unary(_core.rsqrt)
    square = _unary(_core.square)
    sign = _unary(_core.sign)
    sin = _unary(_core.sin)
    cos = _unary(_core.cos)
    tanh = _unary(_core.tanh)
    sigmoid = _unary(_core.sigmoid)
    relu = _unary(_core.relu)
    isnan = _unary(_core.isnan)
    sum = _reduction(_core.sum)
    prod = _reduction(_core.prod)
    mean = _reduction(_core.mean)
    amax = _reduction(_core.max)
    amin = _reduction(_core.min)
    any = _reduction(_core.any)
    all = _reduction(_core.all)
    argmax = _reduction(_core.argmax, takes_list=False)
    argmin = _reduction(_core.argmin, takes_list=False)
    std = _ambiguous("std", "write frit.std(x, correction=1) for PyTorch's, or frit.std(x) for NumPy's")
    var = _ambiguous("var", "write frit.var(x, correction=1) for PyTorch's, or frit.var(x) for NumPy's")

    def max(self, *args: object, **kwargs: object) -> Tensor:
        """The largest element. For an axis, write `frit.max` and `frit.argmax`."""
        return _ambiguous("max", "write frit.max(x, axis=...) and frit.argmax")(self) if args or kwargs else self.amax()

    def min(self, *args: object, **kwargs: object) -> Tensor:
        """The smallest element. For an axis, write `frit.min` and `frit.argmin`."""
        return _ambiguous("min", "write frit.min(x, axis=...) and frit.argmin")(self) if args or kwargs else self.amin()

    def half(self) -> Tensor:
        return self.to(DType.float16)

    def bfloat16(self) -> Tensor:
        return self.to(DType.bfloat16)

    def double(self) -> Tensor:
        return self.to(DType.float64)

    def long(self) -> Tensor:
        return self.to(DType.int64)

    def float(self) -> Tensor:
        return self.to(DType.float32)

    def is_floating_point(self) -> builtins.bool:
        return self.dtype.is_floating_point

    def bool(self) -> Tensor:
        return self.to(DType.bool)
