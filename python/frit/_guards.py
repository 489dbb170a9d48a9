"""Finds the Python state that a function reads while it is recorded, and checks later that it is the same."""

import contextlib
import operator
import threading
from collections.abc import Callable, Iterator
from types import CellType, FunctionType
from typing import Any

from . import _changes, _core
from ._handle import Handle
from .nn._module import Module
from .nn._parameter import Cell

_PLAIN = vars(Handle)["_plain"]
_MISSING = object()
_lock = threading.Lock()
_watchers = 0


def _plain_unless_closed_over(tensor: Handle) -> _core.Tensor | None:
    """A plain value would become a constant, and miss later writes. As an alias it is a variable."""
    value: _core.Tensor | None = _PLAIN.__get__(tensor)
    reads = _changes.this_thread.reads
    if reads is None:
        return value
    if value is not None and id(tensor) not in reads.new_tensors and (alias := _core.variable_for(value)) is not None:
        tensor._alias = alias
        _PLAIN.__set__(tensor, value := None)
    if value is None and not isinstance(tensor, Cell):
        reads.tensors[id(tensor)] = tensor
    return value


def _set_plain(tensor: Handle, value: _core.Tensor | None) -> None:
    if (reads := _changes.this_thread.reads) is not None:
        reads.new_tensors.add(id(tensor))
    _PLAIN.__set__(tensor, value)


def _noted_attribute(module: Module, name: str) -> Any:
    reads = _changes.this_thread.reads
    if reads is not None and id(module) not in reads.new_modules:
        reads.modules[id(module)] = module
    return object.__getattribute__(module, name)


def _count_watchers(change: int) -> None:
    """The classes have these hooks only while a thread records, since they would slow down every operation."""
    global _watchers
    with _lock:
        _watchers += change
        setattr(Handle, "_plain", property(_plain_unless_closed_over, _set_plain) if _watchers else _PLAIN)  # noqa: B010
        if _watchers:
            setattr(Module, "__getattribute__", _noted_attribute)  # noqa: B010
        else:
            delattr(Module, "__getattribute__")


@contextlib.contextmanager
def watching() -> Iterator[_changes.Reads]:
    """Around a run of a function that is being recorded."""
    _count_watchers(1)
    _changes.this_thread.reads = reads = _changes.Reads()
    try:
        yield reads
    finally:
        _changes.this_thread.reads = None
        _count_watchers(-1)


def _attributes(module: Module) -> list[object]:
    return [*vars(module), *vars(module).values(), *module._pre_hooks, *module._hooks]


def _are_same(first: list[object], second: list[object]) -> bool:
    if len(first) != len(second):
        return False
    return all(map(operator.is_, first, second)) or all(
        a is b or (type(a) is type(b) and isinstance(a, int | float | str) and repr(a) == repr(b))
        for a, b in zip(first, second, strict=True)
    )


class _OuterName:
    """A name of an enclosing function, or a global one, and what it is bound to now."""

    def __init__(self, name: str, place: CellType | dict[str, Any]) -> None:
        self.name, self._place = name, place
        self._value = self._read()

    def _read(self) -> object:
        try:
            return self._place[self.name] if isinstance(self._place, dict) else self._place.cell_contents
        except (KeyError, ValueError):  # It is not bound.
            return _MISSING

    def is_same(self) -> bool:
        return (value := self._read()) is self._value or _are_same([value], [self._value])

    def undo_new_tensor(self) -> bool:
        if not isinstance(self._read(), Handle):
            return False
        if isinstance(self._place, dict):
            self._place[self.name] = self._value
        else:
            self._place.cell_contents = self._value
        return True


def _outer_names(function: Callable[..., Any]) -> list[_OuterName]:
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        return []
    code, names = function.__code__, function.__globals__
    cells = map(_OuterName, code.co_freevars, function.__closure__ or ())
    return [*cells, *(_OuterName(name, names) for name in code.co_names if name in names)]


class Guards:
    """The outer names in a function's own body, and the attributes of the modules that it has used."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._names = _outer_names(function)

    def finish(self, reads: _changes.Reads) -> None:
        """After the function has run. The names that it has assigned itself, such as counters, are not guarded."""
        assigned = [name for name in self._names if not name.is_same()]
        if lost := [name.name for name in assigned if name.undo_new_tensor()]:
            _core.refuse_recording(f"assigns a tensor to the outer name '{lost[0]}'")
        self._names = [name for name in self._names if name not in assigned]
        self._modules = [(module, _attributes(module)) for module in list(reads.modules.values())]
        self._module_changes = _changes.module_changes
        _changes.closed_over.update(reads.tensors)
        self._rebindings = _changes.rebindings if reads.tensors else None

    def hold(self) -> bool:
        if self._rebindings not in (None, _changes.rebindings) or not all(map(_OuterName.is_same, self._names)):
            return False
        changes = _changes.module_changes
        if changes != self._module_changes:
            if not all(_are_same(attributes, _attributes(module)) for module, attributes in self._modules):
                return False
            self._module_changes = changes
        return True
