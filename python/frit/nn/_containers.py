"""Modules that hold a row of others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .. import _errors
from ._module import Module


class _Row(Module):
    def _add(self, name: str, layer: Module) -> None:
        if not isinstance(layer, Module):
            raise _errors.ValueError(f"{type(self).__name__}: needs modules, not {type(layer).__name__}")
        self.add_module(name, layer)

    def append(self, module: Module) -> Self:
        self._add(str(len(self)), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in modules:
            self.append(module)
        return self

    def __iter__(self) -> Iterator[Module]:
        return (layer for _, layer in self._members(Module))

    def __len__(self) -> int:
        return len(self._members(Module))

    def __setitem__(self, index: int, module: Module) -> None:
        self._add(self._members(Module)[index][0], module)


class ModuleList(_Row):
    """Layers named "0", "1" and so on, which its owner calls."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __getitem__(self, index: int | slice) -> Module:
        return ModuleList(list(self)[index]) if isinstance(index, slice) else list(self)[index]


class Sequential(_Row):
    """Layers that run one after the other, named "0", "1" and so on, or by a dict's keys."""

    def __init__(self, *layers: Module | Mapping[str, Module]) -> None:
        super().__init__()
        for item in layers:
            for name, layer in item.items() if isinstance(item, Mapping) else [(str(len(self)), item)]:
                self._add(name, layer)

    def __getitem__(self, index: int | slice) -> Module:
        layers = self._members(Module)
        return Sequential(dict(layers[index])) if isinstance(index, slice) else layers[index][1]

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input
