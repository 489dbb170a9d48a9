"""Modules that hold others."""

from __future__ import annotations

import itertools
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from .. import _errors
from ._layer import Layer
from ._module import Module

type _NamedModules = Mapping[str, Module] | ModuleDict | Iterable[tuple[str, Module]]


class _Container(Module):
    @property
    def _layers(self) -> dict[str, Module]:
        """An index of the layers, so that counting and finding them is no walk over all attributes."""
        if "_layer_index" not in vars(self):
            vars(self)["_layer_index"] = dict(super()._members(Module))
        layers: dict[str, Module] = vars(self)["_layer_index"]
        return layers

    def __setattr__(self, name: str, value: object) -> None:
        is_new = name not in vars(self)
        super().__setattr__(name, value)
        if isinstance(value, Module) and (is_new or name in self._layers):
            self._layers[name] = value
        elif not is_new:
            vars(self).pop("_layer_index", None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_layer_index"}

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._layers.pop(name, None)

    def _check(self, layer: Module) -> None:
        if not isinstance(layer, Module):
            raise _errors.ValueError(f"{type(self).__name__}: needs modules, not {type(layer).__name__}")

    def _add(self, name: str, layer: Module) -> None:
        self._check(layer)
        self.add_module(name, layer)

    def _remove_all(self) -> None:
        for name, _ in self._members(Module):
            delattr(self, name)

    def __len__(self) -> int:
        return len(self._layers)


class _Row(_Container):
    def append(self, module: Module) -> Self:
        self._add(str(len(self)), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Adds a layer before `index`, and numbers all anew."""
        self._check(module)
        layers = list(self)
        layers.insert(index, module)
        self._remove_all()
        return self.extend(layers)

    def pop(self, key: int | slice) -> Module:
        """Takes a layer out, and numbers the rest anew."""
        taken = self[key]
        del self[key]
        return taken

    def _name_at(self, index: int) -> str:
        position = range(len(self))[index]
        if not isinstance(self, Sequential) and str(position) in self._layers:
            return str(position)
        return next(itertools.islice(self._layers, position, None))

    def __getitem__(self, index: int | slice) -> Module:
        return ModuleList(list(self)[index]) if isinstance(index, slice) else self._layers[self._name_at(index)]

    def __delitem__(self, index: int | slice) -> None:
        layers = list(self)
        del layers[index]
        self._remove_all()
        self.extend(layers)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def __iter__(self) -> Iterator[Module]:
        return (layer for _, layer in self._members(Module))

    def __setitem__(self, index: int, module: Module) -> None:
        self._add(self._name_at(index), module)


class ModuleList(_Row):
    """Layers named "0", "1" and so on, which its owner calls."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __add__(self, modules: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *modules])


class ModuleDict(_Container):
    """Layers by name, in the order of insertion, which its owner calls."""

    def __init__(self, modules: _NamedModules | None = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def __getitem__(self, key: str) -> Module:
        return self._layers[key]

    def __setitem__(self, key: str, module: Module) -> None:
        if not isinstance(key, str) or not key or "." in key:
            raise _errors.ValueError(f"ModuleDict: the name {key!r} is not a string, or is empty, or has a dot")
        if key not in self and hasattr(self, key):
            raise _errors.ValueError(f"ModuleDict: the name {key!r} is that of one of its own attributes")
        self._add(key, module)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._layers))

    def __contains__(self, key: object) -> bool:
        return key in self._layers

    def keys(self) -> KeysView[str]:
        return dict(self._layers).keys()

    def values(self) -> ValuesView[Module]:
        return dict(self._layers).values()

    def items(self) -> ItemsView[str, Module]:
        return dict(self._layers).items()

    def update(self, modules: _NamedModules) -> None:
        for key, module in modules.items() if isinstance(modules, Mapping | ModuleDict) else modules:
            self[key] = module

    def pop(self, key: str) -> Module:
        taken = self[key]
        delattr(self, key)
        return taken

    def clear(self) -> None:
        self._remove_all()


class Sequential(_Row, Layer):
    """Layers that run one after the other, named "0", "1" and so on, or by a dict's keys."""

    def __init__(self, *layers: Module | Mapping[str, Module]) -> None:
        super().__init__()
        for item in layers:
            for name, layer in item.items() if isinstance(item, Mapping) else [(str(len(self)), item)]:
                self._add(name, layer)

    def __getitem__(self, index: int | slice) -> Module:
        return (
            Sequential(dict(self._members(Module)[index])) if isinstance(index, slice) else super().__getitem__(index)
        )

    def _compute(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input
