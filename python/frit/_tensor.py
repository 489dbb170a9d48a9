"""The tensor type: its operators, views, conversions and protocols."""

from __future__ import annotations

import builtins
import math
import operator
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, Literal, overload

import numpy as np

from . import _core, _errors, _signatures
from ._arguments import DeviceLike, Ints, Number, axes, axis_or_dim, either, options, spread
from ._core import Device, DType
from ._handle import DOUBLE_PRECISION, Handle, Operand, RawOperand, index_items, number, operand, raw
from ._methods import Methods, unary

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
DLPACK_DEVICES = {"cpu": 1, "cuda": 2, "vulkan": 7, "webgpu": 15}


def wrap(value: _core.Tensor) -> Tensor:
    """A new handle on the extension's tensor."""
    tensor = object.__new__(Tensor)
    tensor._plain = value
    return tensor


def wrap_alias(alias: _core.Alias) -> Tensor:
    """A new handle on the extension's alias."""
    tensor = object.__new__(Tensor)
    tensor._plain = None
    tensor._alias = alias
    return tensor


def read_only(value: _core.Tensor, reason: str, owner: _core.Variable | None = None) -> Tensor:
    """A handle that refuses writes, since they would not reach what it shows. With an owner, only while that lives."""
    return wrap_alias(_core.read_only(value, reason, owner))


@overload
def _binary(
    function: _signatures.Binary[RawOperand], reflected: bool = False
) -> Callable[[Tensor, Operand], Tensor]: ...
@overload
def _binary(
    function: _signatures.Binary[_core.Tensor], reflected: bool = False, *, takes_numbers: Literal[False]
) -> Callable[[Tensor, Operand], Tensor]: ...
def _binary(function: Any, reflected: bool = False, takes_numbers: bool = True) -> Callable[[Tensor, Operand], Tensor]:
    convert = operand if takes_numbers else raw

    def method(self: Tensor, other: Operand) -> Any:
        if not isinstance(other, Handle | int | float | complex | np.generic | np.ndarray):
            return NotImplemented
        value = self._plain or self._alias.read()
        return wrap(function(convert(other), value) if reflected else function(value, convert(other)))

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
            raise _errors.AxisError(f"size: axis {dim} is out of range for {len(self.shape)} dimensions")
        return self.shape if dim is None else self.shape[dim]


class Tensor(Methods):
    """An array with a dtype, a shape and a device. Make one with `frit.asarray` or another creation function."""

    __slots__ = ()
    __array_ufunc__ = None  # NumPy's operators defer to ours.
    __hash__ = object.__hash__

    def __init__(self) -> None:
        raise _errors.ValueError("make a tensor with frit.asarray")

    _new = staticmethod(wrap)
    _on = staticmethod(wrap_alias)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise _errors.ValueError(f"the array API's version {api_version!r} is not one of {', '.join(API_VERSIONS)}")
        return sys.modules["frit"]

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return DLPACK_DEVICES[self.device.type], self.device.index

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: builtins.bool | None = None,
    ) -> Any:
        """Exports a copy, ordered before `stream` on CUDA. With `copy=False` it shares memory, only to be read."""
        source = self
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if copy is False or tuple(dl_device) != (DLPACK_DEVICES["cpu"], 0):
                raise BufferError(f"a tensor on {self.device} cannot be exported to device {dl_device} with {copy=}")
            source = self.cpu()
        if source.device.type in ("vulkan", "webgpu"):
            raise BufferError(f"other libraries cannot read {self.device}; call cpu() first")
        # The protocol's 1 and 2 are CUDA's own handles of the default streams. With -1 the receiver's is unknown.
        handle = None if stream == -1 else 1 if stream is None else operator.index(stream)
        return _core.to_dlpack(source._value, max_version is not None and max_version[0] >= 1, copy, handle)

    def __copy__(self) -> Tensor:
        return self.detach().requires_grad_(self.requires_grad)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (
            self._value.host_bytes().tobytes(),
            self.shape,
            self.dtype.name,
            self.device,
            self.requires_grad,
        )

    def __getitem__(self, index: object) -> Tensor:
        items, has_tensor = index_items(self, index)
        if not items and not self.shape:
            return self
        return wrap(self._value.select(items)) if has_tensor else wrap_alias(self._shared().index(items))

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

    @property
    def real(self) -> Tensor:
        return wrap_alias(self._shared().real())

    @property
    def imag(self) -> Tensor:
        return wrap_alias(self._shared().imag())

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return math.prod(self.shape)

    def detach(self) -> Tensor:
        """A view outside the autograd graph."""
        return wrap_alias(self._shared().detach())

    def clone(self) -> Tensor:
        """A tensor that shares no writes with this one. It costs no copy, unless this is a small part of its base."""
        return wrap(_core.clone(self._value))

    def contiguous(self) -> Tensor:
        """The tensor itself if its elements follow each other in its base, and otherwise a copy."""
        return self if self.is_contiguous() else wrap(_core.contiguous(self._value))

    def is_contiguous(self) -> builtins.bool:
        return self._plain is not None or builtins.bool(self._alias.is_contiguous())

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
        if dtype in DOUBLE_PRECISION:
            return wrap(self._value.move(device).cast(dtype))
        return wrap(self._value.cast(dtype).move(device))

    def to_device(self, device: DeviceLike, /, stream: Any = None) -> Tensor:
        """The array API's name for `to(device)`."""
        if stream is not None:
            raise _errors.ValueError("to_device: frit orders its own work, and takes no stream")
        return self.to(device)

    def astype(self, dtype: DType, /) -> Tensor:
        """A new handle in another dtype."""
        return self.to(dtype=dtype).clone()

    def cpu(self) -> Tensor:
        return self.to("cpu")

    def cuda(self) -> Tensor:
        return self if self.device.type == "cuda" else self.to("cuda")

    def type_as(self, other: Tensor) -> Tensor:
        return self.to(other)

    def new_full(self, size: Ints, fill_value: Number) -> Tensor:
        """In this tensor's dtype and on its device, as are `new_zeros` and `new_ones`."""
        return wrap(_core.full(spread((size,)), number(fill_value), options(self.dtype, self.device, False)))

    def new_zeros(self, *size: Ints) -> Tensor:
        return self.new_full(spread(size), False)

    def new_ones(self, *size: Ints) -> Tensor:
        return self.new_full(spread(size), True)

    def reshape(self, *shape: Ints) -> Tensor:
        return wrap_alias(self._shared().reshape(spread(shape)))

    def view(self, *shape: Ints) -> Tensor:
        return wrap_alias(self._shared().view(spread(shape)))

    def view_as(self, other: Tensor) -> Tensor:
        return self.view(other.shape)

    def expand_as(self, other: Tensor) -> Tensor:
        return self.expand(other.shape)

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        return wrap_alias(self._shared().flatten(start_dim, end_dim))

    def permute(self, *dims: Ints) -> Tensor:
        return wrap_alias(self._shared().permute_dims(spread(dims)))

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        return wrap_alias(self._shared().transpose(dim0, dim1))

    def t(self) -> Tensor:
        return self.T

    def unsqueeze(self, dim: int) -> Tensor:
        return wrap_alias(self._shared().expand_dims(dim))

    def squeeze(self, axis: Ints | None = None, *, dim: Ints | None = None) -> Tensor:
        return wrap_alias(self._shared().squeeze(axes(either(axis, dim))))

    def expand(self, *sizes: Ints) -> Tensor:
        """Broadcasts; -1 keeps a size."""
        shape = spread(sizes)
        own = (-1,) * (len(shape) - self.ndim) + self.shape
        return wrap_alias(self._shared().broadcast_to([own[i] if size == -1 else size for i, size in enumerate(shape)]))

    def flip(self, *dims: Ints) -> Tensor:
        """A copy, as in PyTorch. `frit.flip` gives a view, as in NumPy."""
        return wrap(_core.flip(self._value, spread(dims)))

    def unfold(self, dimension: int, size: int, step: int = 1) -> Tensor:
        return wrap_alias(self._shared().unfold(dimension, size, step))

    def diagonal(self, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
        return wrap_alias(self._shared().diagonal(offset, dim1, dim2))

    def chunk(self, chunks: int, axis: int = 0, *, dim: int | None = None) -> tuple[Tensor, ...]:
        return tuple(map(wrap_alias, self._shared().chunk(chunks, axis_or_dim(axis, dim, 0))))

    def unbind(self, dim: int = 0) -> tuple[Tensor, ...]:
        return tuple(map(wrap_alias, self._shared().unstack(dim)))

    def matmul(self, other: Tensor) -> Tensor:
        return wrap(_core.matmul(self._value, raw(other)))

    __matmul__ = _binary(_core.matmul, takes_numbers=False)
    __rmatmul__ = _binary(_core.matmul, reflected=True, takes_numbers=False)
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
    __neg__ = neg = unary(_core.negative)
    __abs__ = abs = unary(_core.abs)
    __invert__ = unary(_core.bitwise_invert)
    __pos__ = clone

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

    def is_complex(self) -> builtins.bool:
        return self.dtype.is_complex

    def bool(self) -> Tensor:
        return self.to(DType.bool)
