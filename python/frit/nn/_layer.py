"""The base of modules with one input."""

from typing import Any

from ._module import Module


class Layer(Module):
    def _compute(self, input: Any) -> Any:
        raise NotImplementedError

    def forward(self, input: Any) -> Any:
        return self._compute(input)
