"""A Python object as a handle on a tensor: its properties, gradient, reads and writes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _changes, _core, _errors
from ._arguments import Number
from ._core import Device, DType
from ._hooks import HookHandle, Hooks
from ._host import from_host

if TYPE_CHECKING:
    from ._tensor import Tensor

type Operand = Handle | Number | np.generic
type RawOperand = _core.Tensor | bool | int | float | complex

DOUBLE_PRECISION = (DType.float64, DType.complex128)  # Not every GPU has them.
_NOT_IN_NUMPY = (DType.bfloat16, DType.float8_e4m3fn, DType.float8_e5m2)


def _no_tensor(value: object) -> Exception:
    return _errors.DTypeError(f"needs a frit tensor, not {type(value).__name__}; convert it with frit.asarray")


def raw(tensor: object) -> _core.Tensor:
    """The value that a handle has now, as the extension's tensor."""
    if not isinstance(tensor, Handle):
        raise _no_tensor(tensor)
    return tensor._plain or tensor._alias.read()


def shared(tensor: object) -> _core.Alias:
    """The extension's alias behind a handle."""
    if not isinstance(tensor, Handle):
        raise _no_tensor(tensor)
    return tensor._shared()


def raw_or_none(tensor: Handle | None) -> _core.Tensor | None:
    return None if tensor is None else raw(tensor)


def number(value: Number | np.generic) -> Number:
    plain: Number = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, int) and not -(2**63) <= plain < 2**64:
        raise _errors.ValueError(f"{plain} does not fit int64 or uint64; write it as a float")
    return plain


def operand(value: Operand) -> RawOperand:
    given = value if isinstance(value, Handle) else number(value)
    return given if isinstance(given, int | float | complex) else raw(given)


def raw_beside(target: Handle, data: Any, dtype: DType | None = None) -> RawOperand:
    """Like `operand`, but a list or a NumPy array is copied to the device of `target`."""
    if isinstance(data, list | tuple | range | np.ndarray):
        return from_host(data, dtype, target.device)
    return operand(data)


def raw_indices(target: Handle, indices: Any) -> _core.Tensor:
    """Positions or a mask, which may also be given as a list, a NumPy array or one number."""
    if isinstance(indices, Handle):
        return indices._value
    array = np.asarray(indices)
    if array.size == 0 and not isinstance(indices, np.ndarray):
        array = array.astype(np.int64)
    if array.dtype.kind not in "biu":
        raise _errors.IndexError(f"index: needs integers, bools, slices, None or ..., not {indices!r:.60}")
    return from_host(array, None, target.device)


def index_items(target: Handle, index: object) -> tuple[tuple[object, ...], bool]:
    """The items of an index, and whether there are tensors among them."""
    items: list[object] = []
    has_tensor = False
    for item in index if isinstance(index, tuple) else (index,):
        if type(item) is int or item is None or item is ... or isinstance(item, slice):
            items.append(item)
        elif hasattr(item, "__index__") and not isinstance(item, Handle | bool | np.bool_) and not np.ndim(item):
            items.append(operator.index(item))
        else:
            items.append(raw_indices(target, item))
            has_tensor = True
    return tuple(items), has_tensor


def _in_place(function: Any) -> Callable[[Any, Any], Any]:
    def apply(target: Any, other: Any) -> Any:
        result = function(target, other)
        if _core.is_of_higher_kind(result.dtype(), target.dtype()):
            raise _errors.DTypeError(f"a {result.dtype().name} result does not fit a {target.dtype().name} target")
        if result.shape() != target.shape():
            raise _errors.ShapeError(f"a result of shape {list(result.shape())} does not fit {list(target.shape())}")
        return target.with_items((), result)

    return apply


def _augmented(apply: Callable[[Any, Any], Any]) -> Callable[[Any, Operand], Any]:
    def method(self: Handle, other: Operand) -> Handle:
        return self._write(apply(self._value, operand(other)))

    return method


class Handle:
    """The part of `Tensor` that holds and changes its value."""

    # A tensor is a plain value until it is written or viewed. From then on `_plain` is None, and it is an alias.
    __slots__ = ("__weakref__", "_alias", "_hooks", "_plain")
    _plain: _core.Tensor | None
    _alias: _core.Alias
    _hooks: Hooks

    @staticmethod
    def _new(value: _core.Tensor) -> Tensor:
        raise NotImplementedError

    @staticmethod
    def _on(alias: _core.Alias) -> Tensor:
        raise NotImplementedError

    @property
    def _value(self) -> _core.Tensor:
        return self._plain or self._alias.read()

    def _shared(self) -> _core.Alias:
        """The extension's alias, through which views are taken and writes are made."""
        value = self._plain
        if value is not None:
            alias = _core.Alias(value)
            if self._plain is value:  # Or another thread has been faster.
                self._alias = alias
                self._plain = None
        return self._alias

    def _write(self, value: _core.Tensor) -> Self:
        """Takes the result of one of the extension's writes to `_value`."""
        self._shared().write(value)
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self._value.shape()
        return shape

    @property
    def dtype(self) -> DType:
        dtype: DType = self._value.dtype()
        return dtype

    @property
    def device(self) -> Device:
        device: Device = self._value.device()
        return device

    @property
    def requires_grad(self) -> bool:
        return bool(self._value.requires_grad())

    @requires_grad.setter
    def requires_grad(self, on: bool) -> None:
        self.requires_grad_(on)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Makes a leaf collect a gradient, or stop doing so."""
        self._shared().set_requires_grad(requires_grad)
        return self

    @property
    def is_leaf(self) -> bool:
        return bool(self._value.is_leaf())

    @property
    def grad(self) -> Tensor | None:
        """The gradient that a leaf has collected. It is a view, which later backward passes add to."""
        alias = _core.gradient_of(self._value)
        return None if alias is None else self._on(alias)

    @grad.setter
    def grad(self, gradient: Handle | None) -> None:
        if gradient is None:
            self._shared().clear_grad()
        else:
            _core.set_gradient(self._value, shared(gradient))

    @property
    def data(self) -> Tensor:
        """A view outside the autograd graph. Assigning to it binds the tensor to other values, and leaves its views."""
        return self._on(self._shared().detach())

    @data.setter
    def data(self, values: Handle) -> None:
        if (raw(values).shape(), values.dtype, values.device) != (self.shape, self.dtype, self.device):
            raise _errors.ValueError(
                f"data: {values.dtype} {values.shape} on {values.device} does not fit {self.dtype} {self.shape} on "
                f"{self.device}"
            )
        _changes.note_rebinding(self)
        self._shared().set_data(values._shared())

    def _overwrite(self, value: _core.Tensor) -> None:
        enabled = _core.is_grad_enabled()
        _core.set_grad_enabled(False)
        try:
            self._shared().set((), value)
        finally:
            _core.set_grad_enabled(enabled)

    def backward(self, gradient: Handle | None = None, retain_graph: bool = False, create_graph: bool = False) -> None:
        """Adds this tensor's gradient to every leaf that it depends on."""
        self._value.backward(raw_or_none(gradient), bool(retain_graph), create_graph)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
        """Calls `hook` with this tensor's gradient in every backward pass. A result replaces the gradient."""
        new = self._new  # The hook must not keep this tensor alive.
        if not hasattr(self, "_hooks") or not self._hooks.is_current():
            self._hooks = Hooks(self._shared())
        return self._hooks.add(lambda gradient: raw_or_none(hook(new(gradient))))

    def numpy(self) -> NDArray[Any]:
        """The values as a read-only array, which never changes."""
        if self.dtype in _NOT_IN_NUMPY:
            raise _errors.DTypeError(f"numpy: NumPy has no {self.dtype.name}; call float() first")
        array: NDArray[Any] = self._value.host_bytes().view(self.dtype.name).reshape(self.shape)
        return array

    def tolist(self) -> Any:
        return (self._new(self._value.cast(DType.float32)) if self.dtype in _NOT_IN_NUMPY else self).numpy().tolist()

    def item(self) -> Any:
        """The only element, as a Python number."""
        if any(size != 1 for size in self.shape):
            raise _errors.ShapeError(f"item: a tensor of shape {list(self.shape)} does not have 1 element")
        return self._new(_core.reshape(self._value, ())).tolist()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.shape or not _core.is_integer(self.dtype):
            raise _errors.DTypeError("only a zero-rank integer tensor can be an index")
        return int(self)

    def __repr__(self) -> str:
        return str(self._value.text())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or not self.shape else repr(self)

    def __setitem__(self, index: object, value: Operand | ArrayLike) -> None:
        items, has_tensor = index_items(self, index)
        alias = self._shared()
        if has_tensor:
            alias.set_selected(items, raw_beside(self, value, self.dtype))
        # `x[i] += 1` has written through the view that it now assigns.
        elif not (isinstance(value, Handle) and value._plain is None and alias.has_at(items, value._alias)):
            alias.set(items, raw_beside(self, value, self.dtype))

    __iadd__ = _augmented(_core.Tensor.plus)
    __isub__ = _augmented(_core.Tensor.minus)
    __imul__ = _augmented(_core.Tensor.times)
    __itruediv__ = _augmented(_core.Tensor.over)
    __ifloordiv__ = _augmented(_in_place(_core.floor_divide))
    __imod__ = _augmented(_in_place(_core.remainder))
    __ipow__ = _augmented(_in_place(_core.pow))
    __imatmul__ = _augmented(_in_place(_core.matmul))
    __iand__ = _augmented(_in_place(_core.bitwise_and))
    __ior__ = _augmented(_in_place(_core.bitwise_or))
    __ixor__ = _augmented(_in_place(_core.bitwise_xor))
    __ilshift__ = _augmented(_in_place(_core.bitwise_left_shift))
    __irshift__ = _augmented(_in_place(_core.bitwise_right_shift))

    def add_(self, other: Operand, *, alpha: Number = 1) -> Self:
        return self._write(self._value.plus(operand(other) if alpha == 1 else _core.multiply(operand(other), alpha)))

    def sub_(self, other: Operand, *, alpha: Number = 1) -> Self:
        return self._write(self._value.minus(operand(other) if alpha == 1 else _core.multiply(operand(other), alpha)))

    def mul_(self, other: Operand) -> Self:
        return self._write(self._value.times(operand(other)))

    def div_(self, other: Operand) -> Self:
        return self._write(self._value.over(operand(other)))

    def copy_(self, source: Handle) -> Self:
        """Takes the values of `source`, which broadcasts and may have another dtype or device."""
        value = raw(source)
        value = value.cast(self.dtype) if source.dtype in DOUBLE_PRECISION else value
        self._shared().set((), value.move(self.device))
        return self

    def fill_(self, value: Operand) -> Self:
        self._shared().set((), operand(value))
        return self

    def zero_(self) -> Self:
        return self.fill_(0)
