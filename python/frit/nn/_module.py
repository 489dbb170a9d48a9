"""The base of models and layers."""

from __future__ import annotations

import copy
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from .. import _changes, _core, _errors, _rerun
from .._arguments import DeviceLike
from .._core import Device, DType
from .._handle import raw
from .._tensor import Tensor, read_only
from ._parameter import Buffer, Cell, Parameter, as_buffer

type Hook = Callable[..., Any]


class UnmatchedKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class HookHandle:
    def __init__(self, hooks: dict[HookHandle, Hook], hook: Hook) -> None:
        self._hooks = hooks
        hooks[self] = hook
        _changes.note_module_change()

    def remove(self) -> None:
        self._hooks.pop(self, None)
        _changes.note_module_change()


def _distinct[T](named: Iterable[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    seen = set()
    for name, item in named:
        if id(item) not in seen:
            seen.add(id(item))
            yield name, item


class Module:
    """Derive from it as in PyTorch: parameters, buffers and modules register when they are assigned as attributes."""

    training: bool
    _buffer_names: dict[str, bool]  # Whether each is saved.
    _reserved: set[str]  # The members that were registered as None, or were set to it, and keep their place.
    _pre_hooks: dict[HookHandle, Hook]
    _hooks: dict[HookHandle, Hook]

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        module = super().__new__(cls)
        vars(module).update(training=True, _buffer_names={}, _reserved=set(), _pre_hooks={}, _hooks={})
        _changes.note_new_module(module)
        return module

    def __init__(self) -> None:
        pass

    def __setattr__(self, name: str, value: object) -> None:
        current = vars(self).get(name)
        if value is not current:
            _changes.note_assignment(self, name)
        if isinstance(value, Tensor) and not isinstance(value, Cell):
            if isinstance(current, Parameter):
                raise _errors.ValueError(
                    f"'{name}' is a parameter; assign a frit.nn.Parameter, or use copy_ under no_grad"
                )
            if isinstance(current, Buffer) or name in self._buffer_names:
                value = as_buffer(value, current if isinstance(current, Buffer) else None)
        if _rerun.live:
            _rerun.note_assignment(self, name)
        # Members are in the order in which they became such, which an optimizer's state goes by.
        if isinstance(value, Cell | Module) and not isinstance(current, Cell | Module) and name not in self._reserved:
            vars(self).pop(name, None)
        elif value is None and isinstance(current, Cell | Module):
            self._reserved.add(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        _changes.note_assignment(self, name)
        super().__delattr__(name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for hook in tuple(self._pre_hooks.values()):
            replaced = hook(self, args)
            if replaced is not None:
                args = replaced if isinstance(replaced, tuple) else (replaced,)
        output = self.forward(*args, **kwargs)
        for hook in tuple(self._hooks.values()):
            replaced = hook(self, args, output)
            if replaced is not None:
                output = replaced
        return output

    def _no_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise _errors.Error(f"{type(self).__name__} has no forward method")

    forward: Callable[..., Any] = _no_forward

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        if param is None:
            self._reserve(name)
        setattr(self, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds a tensor that moves with the module and, if `persistent`, is in its state dict."""
        self._buffer_names[name] = persistent
        self._reserve(name)
        setattr(self, name, None if tensor is None else as_buffer(tensor))

    def _reserve(self, name: str) -> None:
        if name not in self._reserved and not isinstance(vars(self).get(name), Cell | Module):
            vars(self).pop(name, None)
        self._reserved.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        if module is None:
            self._reserve(name)
        setattr(self, name, module)

    def register_forward_pre_hook(self, hook: Hook) -> HookHandle:
        """Runs `hook(module, args)` before each call. It may return other arguments."""
        return HookHandle(self._pre_hooks, hook)

    def register_forward_hook(self, hook: Hook) -> HookHandle:
        """Runs `hook(module, args, output)` after each call. It may return another output."""
        return HookHandle(self._hooks, hook)

    def _members[T](self, kind: type[T]) -> list[tuple[str, T]]:
        return [(name, value) for name, value in vars(self).items() if isinstance(value, kind)]

    def _walk(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        yield prefix, self
        for name, child in self._members(Module):
            yield from child._walk(f"{prefix}{name}.")

    def _named[T](self, kind: type[T], recurse: bool) -> Iterator[tuple[str, T]]:
        modules = self._walk() if recurse else [("", self)]
        return _distinct(
            (prefix + name, variable) for prefix, module in modules for name, variable in module._members(kind)
        )

    def _saved_variables(self) -> dict[str, Cell]:
        return {
            prefix + name: variable
            for prefix, module in self._walk()
            for name, variable in [*module._members(Parameter), *module._members(Buffer)]
            if module._buffer_names.get(name, True)
        }

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return _distinct(self._members(Module))

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        return _distinct((prefix.removesuffix("."), module) for prefix, module in self._walk())

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def named_parameters(self, *, recurse: bool = True) -> Iterator[tuple[str, Parameter]]:
        return self._named(Parameter, recurse)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (param for _, param in self._named(Parameter, recurse))

    def named_buffers(self, *, recurse: bool = True) -> Iterator[tuple[str, Buffer]]:
        return self._named(Buffer, recurse)

    def buffers(self, recurse: bool = True) -> Iterator[Buffer]:
        return (buffer for _, buffer in self._named(Buffer, recurse))

    def state_dict(self) -> dict[str, Tensor]:
        """The values of all parameters and buffers, from one moment. Later steps do not change them."""
        variables = self._saved_variables()
        values = _core.state_dict([(name, variable._variable) for name, variable in variables.items()])
        reason = "a state dict is a snapshot, so a write would not reach the module; write to the parameter, or clone()"
        return {name: read_only(values[name], reason, variable._variable) for name, variable in variables.items()}

    def load_state_dict(self, state_dict: Mapping[str, Tensor], strict: bool = True) -> UnmatchedKeys:
        """Assigns parameters and buffers, and keeps their variables. A mismatch changes nothing."""
        variables = [(name, variable._variable) for name, variable in self._saved_variables().items()]
        return UnmatchedKeys(
            *_core.load_state_dict(variables, {name: raw(value) for name, value in state_dict.items()}, strict)
        )

    def to(self, *targets: DType | DeviceLike, dtype: DType | None = None, device: DeviceLike | None = None) -> Self:
        """Moves parameters, gradients and buffers, and converts the floating-point ones."""
        for target in targets:
            dtype, device = (target, device) if isinstance(target, DType) else (dtype, target)
        if dtype is not None and not dtype.is_floating_point:
            raise _errors.DTypeError(f"to: a module takes a floating-point dtype, not {dtype.name}")
        for _, variable in self._named(Cell, recurse=True):
            if device is not None and dtype == DType.float64:
                variable._variable.move(Device(device))
            if dtype is not None and variable.dtype.is_floating_point:
                variable._variable.cast(dtype)
            if device is not None:
                variable._variable.move(Device(device))
        return self

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for param in self.parameters():
            param.requires_grad_(requires_grad)
        return self

    def zero_grad(self) -> None:
        for param in self.parameters():
            param.grad = None

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def clone(self) -> Self:
        """A deep copy with variables of its own."""
        return copy.deepcopy(self)

    def extra_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        children = "".join(f"({name}): {child!r}\n" for name, child in self._members(Module))
        inside = self.extra_repr() + ("\n" + textwrap.indent(children, "  ") if children else "")
        return f"{type(self).__name__}({inside})"
