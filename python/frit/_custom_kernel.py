"""Users' own kernels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _core, _errors
from ._arguments import Ints, Number, ints
from ._core import DType
from ._handle import number, raw, raw_or_none
from ._host import from_host
from ._tensor import Tensor, wrap

__all__ = ["CustomKernel"]


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


class CustomKernel:
    """A kernel in WGSL, for Vulkan and WebGPU, or in CUDA, which is placed in plans like any operation.

    The sources are statements that each thread runs. They see `index`, `group` and `thread`; for an input `x`, `x(i)`
    and `x_size`; for an output `y`, `set_y(i, value)` and `y_size`; and each scalar by its name.

    `cpu(*arrays, **scalars)` gets and returns NumPy arrays, and runs at the call.
    `gradient(inputs, outputs, gradients, **scalars)` gets tuples, and returns a gradient or None for each input.
    """

    def __init__(
        self,
        name: str,
        *,
        inputs: Sequence[str],
        outputs: Sequence[str],
        scalars: Sequence[str] = (),
        wgsl: str = "",
        wgsl_header: str = "",
        cuda: str = "",
        cuda_header: str = "",
        cpu: Callable[..., Any] | None = None,
        gradient: Callable[..., Any] | None = None,
    ) -> None:
        self.name = name
        self._inputs, self._outputs, self._scalars = list(inputs), list(outputs), list(scalars)
        self._cpu, self._gradient = cpu, gradient
        sources = [wgsl, wgsl_header, cuda, cuda_header]
        self._native = _core.CustomKernel(name, self._inputs, self._outputs, self._scalars, sources)

    def __call__(
        self,
        *inputs: Tensor,
        outputs: Sequence[tuple[Ints, DType]] = (),
        threads: int | None = None,
        group_size: int = 256,
        **scalars: Number,
    ) -> Any:
        """One tensor, or a tuple. By default each is like the first input, and each of its elements has a thread."""
        if set(scalars) != set(self._scalars) or len(inputs) != len(self._inputs):
            raise _errors.ValueError(f"{self.name}: needs the inputs {self._inputs} and the scalars {self._scalars}")
        values = [raw(tensor) for tensor in inputs]
        wanted = [(ints(shape), dtype) for shape, dtype in outputs]
        devices = [tensor.device for tensor in inputs] or [_core.default_device()]
        if self._cpu is not None and all(device.type == "cpu" for device in devices):
            like_first = [(tensor.shape, tensor.dtype) for tensor in inputs[:1]] * len(self._outputs)
            results = self._from_arrays(
                self._cpu(*(tensor.numpy() for tensor in inputs), **scalars), wanted or like_first
            )
        else:
            numbers = [number(scalars[name]) for name in self._scalars]
            results = self._native.run([value.detach() for value in values], wanted, numbers, threads, group_size)

        def rule(*groups: Sequence[_core.Tensor]) -> list[Any]:
            if self._gradient is None:
                raise _errors.AutogradError(
                    f"{self.name}: the kernel has no gradient; give it one, or detach its inputs"
                )
            shares = self._gradient(*(tuple(map(wrap, group)) for group in groups), **scalars)
            return [raw_or_none(share) for share in _as_tuple(shares)]

        tensors = tuple(map(wrap, _core.with_gradient(results, values, rule)))
        return tensors if len(tensors) > 1 else tensors[0]

    def _from_arrays(self, result: Any, wanted: list[tuple[tuple[int, ...], DType]]) -> list[Any]:
        arrays = [np.asarray(array) for array in _as_tuple(result)]
        given, shapes = [array.shape for array in arrays], [shape for shape, _ in wanted]
        if given != shapes or len(given) != len(self._outputs):
            raise _errors.ShapeError(f"{self.name}: the cpu function returned the shapes {given}, not {shapes}")
        return [from_host(array, dtype, "cpu") for array, (_, dtype) in zip(arrays, wanted, strict=True)]
