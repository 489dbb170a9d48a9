"""Tensors that live in a shared cell."""

from typing import Any, Self

from .. import _core, _errors
from .._handle import raw
from .._tensor import Tensor


class Cell(Tensor):
    """A parameter or a module's buffer. Operations take the value that it has when they are called."""

    __slots__ = ("_cell",)

    def __init__(self, data: Tensor, requires_grad: bool) -> None:
        self._attach(_core.Cell(raw(data), requires_grad))

    def _attach(self, cell: Any) -> Self:
        self._cell = cell
        self._bases = ()
        self._sink = None
        return self

    @property
    def _value(self) -> Any:
        return self._cell.value()

    @_value.setter
    def _value(self, value: Any) -> None:
        if value.requires_grad() and not value.is_leaf() and _core.is_grad_enabled():
            raise _errors.AutogradError(
                "no gradient flows through a parameter's or buffer's write; do it under no_grad"
            )
        self._cell.assign(value)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self._cell.set_requires_grad(requires_grad)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.detach(), self.requires_grad)

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self, self.requires_grad)


class Parameter(Cell):
    """A tensor that a module registers and an optimizer updates."""

    __slots__ = ()

    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        super().__init__(data, requires_grad)


class Buffer(Cell):
    """A tensor that a module saves and moves, but that is not trained."""

    __slots__ = ()

    def __init__(self, data: Tensor, requires_grad: bool = False) -> None:
        super().__init__(data, requires_grad)


def adopt(cell: Any) -> Parameter:
    """A parameter on a cell that the extension has made."""
    return object.__new__(Parameter)._attach(cell)
