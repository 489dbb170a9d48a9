"""Tensors that live in a shared variable."""

from typing import Any, Self

from .. import _core
from .._handle import shared
from .._tensor import Tensor


class Cell(Tensor):
    """A parameter or a module's buffer. Operations take the value that it has when they are called."""

    __slots__ = ()

    def __init__(self, data: Tensor, requires_grad: bool) -> None:
        self._attach(shared(data).parameter(requires_grad))

    def _attach(self, variable: _core.Variable) -> Self:
        self._plain = None
        self._alias = _core.Alias(variable, isinstance(self, Buffer))
        return self

    @property
    def _variable(self) -> _core.Variable:
        return self._alias.variable()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.detach(), self.requires_grad)

    def __copy__(self) -> Self:
        return type(self)(self.detach().clone(), self.requires_grad)

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self.detach().clone(), self.requires_grad)


class Parameter(Cell):
    """A tensor that a module registers and an optimizer updates. It shares memory with `data`."""

    __slots__ = ()

    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        super().__init__(data, requires_grad)


class Buffer(Cell):
    """A tensor that a module saves and moves, but that is not trained."""

    __slots__ = ()

    def __init__(self, data: Tensor, requires_grad: bool = False) -> None:
        super().__init__(data, requires_grad)


def adopt(variable: _core.Variable) -> Parameter:
    """A parameter on a variable that the extension has made."""
    return object.__new__(Parameter)._attach(variable)


def as_buffer(tensor: Tensor, before: Tensor | None = None) -> Buffer:
    """A buffer that is another name for `tensor`, and takes the place of `before`."""
    buffer = object.__new__(Buffer)
    buffer._plain = None
    buffer._alias = _core.buffer(shared(tensor), None if before is None else before._shared())
    return buffer
