"""Pooling, as functions and as layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, overload

from .. import _core, _signatures
from .._arguments import Ints, per_axis
from .._handle import raw
from .._tensor import Tensor, wrap
from ._function_layer import FunctionLayer, calls

type OutputSize = int | Sequence[int | None]

type _Sizes = tuple[int, ...]


class _MaxPool(Protocol):
    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        return_indices: Literal[False] = False,
    ) -> Tensor: ...
    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]: ...


class _AvgPool(Protocol):
    def __call__(
        self,
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor: ...


class _AdaptiveAvgPool(Protocol):
    def __call__(self, input: Tensor, output_size: OutputSize) -> Tensor: ...


class _AdaptiveMaxPool(Protocol):
    @overload
    def __call__(self, input: Tensor, output_size: OutputSize, return_indices: Literal[False] = False) -> Tensor: ...
    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSize, return_indices: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]: ...


def _named[Function: Callable[..., Any]](function: Function, native: Callable[..., object]) -> Function:
    function.__name__ = function.__qualname__ = native.__name__
    return function


def _window(size: Ints, stride: Ints | None, padding: Ints, axes: int) -> tuple[_Sizes, _Sizes, _Sizes]:
    step = size if stride is None else stride
    return per_axis("kernel_size", size, axes), per_axis("stride", step, axes), per_axis("padding", padding, axes)


def _output_size(input: Tensor, size: OutputSize, axes: int) -> tuple[int, ...]:
    """None keeps an axis as it is."""
    if isinstance(size, Sequence) and len(size) <= input.ndim:
        size = [input.shape[i - len(size)] if each is None else each for i, each in enumerate(size)]
    given: Any = size
    return per_axis("output_size", given, axes)


def _max_pool(native: _signatures.MaxPool, axes: int) -> _MaxPool:
    def pool(
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The maximum of each window and, if asked for, its position; in an image, `row * width + column`."""
        window = *_window(kernel_size, stride, padding, axes), per_axis("dilation", dilation, axes)
        values, indices = native(raw(input), *window, ceil_mode)
        return (wrap(values), wrap(indices)) if return_indices else wrap(values)

    return _named(pool, native)


def _avg_pool(native: _signatures.AvgPool, axes: int) -> _AvgPool:
    def pool(
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window."""
        window = _window(kernel_size, stride, padding, axes)
        return wrap(native(raw(input), *window, ceil_mode, count_include_pad, divisor_override))

    return _named(pool, native)


def _adaptive_avg_pool(native: _signatures.AdaptivePool[_core.Tensor], axes: int) -> _AdaptiveAvgPool:
    def pool(input: Tensor, output_size: OutputSize) -> Tensor:
        """The means of evenly spread windows, as many as `output_size` says."""
        return wrap(native(raw(input), _output_size(input, output_size, axes)))

    return _named(pool, native)


def _adaptive_max_pool(native: _signatures.AdaptivePool[_signatures.Pair], axes: int) -> _AdaptiveMaxPool:
    def pool(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
        """The maxima of evenly spread windows and, if asked for, their positions."""
        values, indices = native(raw(input), _output_size(input, output_size, axes))
        return (wrap(values), wrap(indices)) if return_indices else wrap(values)

    return _named(pool, native)


max_pool1d = _max_pool(_core.max_pool1d, 1)
max_pool2d = _max_pool(_core.max_pool2d, 2)
avg_pool1d = _avg_pool(_core.avg_pool1d, 1)
avg_pool2d = _avg_pool(_core.avg_pool2d, 2)
avg_pool3d = _avg_pool(_core.avg_pool3d, 3)
adaptive_avg_pool1d = _adaptive_avg_pool(_core.adaptive_avg_pool1d, 1)
adaptive_avg_pool2d = _adaptive_avg_pool(_core.adaptive_avg_pool2d, 2)
adaptive_avg_pool3d = _adaptive_avg_pool(_core.adaptive_avg_pool3d, 3)
adaptive_max_pool1d = _adaptive_max_pool(_core.adaptive_max_pool1d, 1)
adaptive_max_pool2d = _adaptive_max_pool(_core.adaptive_max_pool2d, 2)


@dataclass(eq=False, repr=False)
class _WindowLayer(FunctionLayer):
    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0

    def __post_init__(self) -> None:
        if self.stride is None:
            self.stride = self.kernel_size


@dataclass(eq=False, repr=False)
class _MaxPoolLayer(_WindowLayer):
    dilation: Ints = 1
    return_indices: bool = False
    ceil_mode: bool = False


@dataclass(eq=False, repr=False)
class _AvgPoolLayer(_WindowLayer):
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None


@calls(max_pool1d)
class MaxPool1d(_MaxPoolLayer): ...


@calls(max_pool2d)
class MaxPool2d(_MaxPoolLayer): ...


@calls(avg_pool1d)
class AvgPool1d(_AvgPoolLayer): ...


@calls(avg_pool2d)
class AvgPool2d(_AvgPoolLayer): ...


@calls(avg_pool3d)
class AvgPool3d(_AvgPoolLayer): ...


@calls(adaptive_avg_pool1d)
class AdaptiveAvgPool1d(FunctionLayer):
    output_size: OutputSize


@calls(adaptive_avg_pool2d)
class AdaptiveAvgPool2d(FunctionLayer):
    output_size: OutputSize


@calls(adaptive_avg_pool3d)
class AdaptiveAvgPool3d(FunctionLayer):
    output_size: OutputSize


@calls(adaptive_max_pool1d)
class AdaptiveMaxPool1d(FunctionLayer):
    output_size: OutputSize
    return_indices: bool = False


@calls(adaptive_max_pool2d)
class AdaptiveMaxPool2d(FunctionLayer):
    output_size: OutputSize
    return_indices: bool = False
