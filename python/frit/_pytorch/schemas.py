"""How ATen's overloads relate: an operation's functional, in-place, `out=` and `_foreach` forms."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch

type Overload = Any  # A `torch._ops.OpOverload`.

aten = torch.ops.aten

# The in-place forms whose names are not the functional one's with an underscore.
_IN_PLACE_NAMES = {"normal_functional": "normal_", "__lshift__": "__ilshift__", "__rshift__": "__irshift__"}
_FUNCTIONAL_NAMES = {in_place: functional for functional, in_place in _IN_PLACE_NAMES.items()}


def overload(name: str) -> Overload:
    """The overload with a name such as "add.Tensor", "relu" or "frit::attention"."""
    namespace, _, rest = name.rpartition("::")
    packet, _, which = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace or "aten"), packet), which or "default")


def base_name(op: Overload) -> str:
    return str(op._schema.name).partition("::")[2]


def inputs_of(op: Overload) -> list[Any]:
    return [argument for argument in op._schema.arguments if not argument.is_out]


def outs_of(op: Overload) -> list[Any]:
    return [argument for argument in op._schema.arguments if argument.is_out]


def is_written(argument: Any) -> bool:
    return argument.alias_info is not None and bool(argument.alias_info.is_write)


def is_in_place(op: Overload) -> bool:
    return base_name(op) in _FUNCTIONAL_NAMES or (base_name(op).endswith("_") and not base_name(op).endswith("__"))


def is_composite(op: Overload) -> bool:
    """Whether PyTorch takes it apart before autograd, which then has no formula for it."""
    return bool(op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd))


@functools.cache
def _overloads_named(name: str) -> list[Overload]:
    packet = getattr(aten, name, None)
    every = [getattr(packet, which) for which in packet.overloads()] if packet is not None else []
    return [op for op in every if torch._C._dispatch_has_kernel(op.name())]  # The others are TorchScript's.


@functools.cache
def _input_types(op: Overload) -> list[str]:
    return [str(argument.type) for argument in inputs_of(op)]


def writing_forms(functional: Overload) -> Iterator[Overload]:
    """The in-place and `out=` forms that have the same inputs."""
    name = base_name(functional)
    in_place = _overloads_named(_IN_PLACE_NAMES.get(name, name + "_"))
    for op in in_place + [op for op in _overloads_named(name) if outs_of(op)]:
        if _input_types(op) == _input_types(functional) and not is_composite(op):
            yield op


@functools.cache
def functional_form(op: Overload) -> Overload | None:
    """The functional form of an in-place or `out=` one."""
    name = base_name(op)
    if not outs_of(op) and not is_in_place(op):
        return None
    named = _overloads_named(_FUNCTIONAL_NAMES.get(name, name[:-1]) if is_in_place(op) else name)
    return next((other for other in named if not outs_of(other) and _input_types(other) == _input_types(op)), None)


def foreach_forms(functional: Overload) -> Iterator[Overload]:
    """The forms that apply it to the items of lists. They may leave out its last inputs."""
    name, types = base_name(functional), _input_types(functional)
    for op in _overloads_named(f"_foreach_{name}") + _overloads_named(f"_foreach_{name}_"):
        item_types = [kind.removeprefix("List[").removesuffix("]") for kind in _input_types(op)]
        rest = inputs_of(functional)[len(item_types) :]
        if not outs_of(op) and item_types == types[: len(item_types)] and all(a.has_default_value() for a in rest):
            yield op


def split_arguments(parameters: Sequence[Any], values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    """The positional and the keyword arguments for a value of each parameter."""
    pairs = list(zip(parameters, values, strict=True))
    return [value for p, value in pairs if not p.kwarg_only], {p.name: value for p, value in pairs if p.kwarg_only}
