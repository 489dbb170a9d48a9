"""Convolutions, as functions and as layers."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

from .. import _core, _errors, _signatures
from .._arguments import DeviceLike, Ints, choice, options, per_axis
from .._core import DType
from .._handle import raw, raw_or_none
from .._tensor import Tensor, wrap
from ._native import NativeLayer, NativeModule
from ._parameter import Parameter

type Padding = str | int | Sequence[Ints]

_MODES = ("zeros", "reflect", "symmetric", "replicate", "circular")


class _Conv(Protocol):
    def __call__(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        *,
        padding_mode: str = "zeros",
    ) -> Tensor: ...


class _ConvTranspose(Protocol):
    def __call__(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        dilation: Ints = 1,
    ) -> Tensor: ...


def _sides(padding: Padding, axes: int) -> tuple[str, tuple[int, ...]]:
    if isinstance(padding, str):
        return padding, (0, 0) * axes
    each: list[Any] = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(each) not in (1, axes):
        raise _errors.ValueError(f"padding needs a number, or a number or pair for each of {axes} axes, not {padding}")
    return "valid", tuple(side for pair in each * (axes // len(each)) for side in per_axis("padding", pair, 2))


def _padding_of(is_same: bool, sides: list[tuple[int, int]]) -> Padding:
    return "same" if is_same else tuple(before if before == after else (before, after) for before, after in sides)


def _mode(name: str) -> int:
    return choice("the padding mode", name, _MODES)


def _mode_name(mode: int) -> str:
    return _MODES[mode]


def _conv(native: _signatures.Conv, axes: int) -> _Conv:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        *,
        padding_mode: str = "zeros",
    ) -> Tensor:
        """As in PyTorch. `padding` may also have (before, after) for each axis, and "same" works with any stride."""
        window = per_axis("stride", stride, axes), *_sides(padding, axes), per_axis("dilation", dilation, axes)
        return wrap(native(raw(input), raw(weight), raw_or_none(bias), *window, groups, _mode(padding_mode)))

    conv.__name__ = conv.__qualname__ = f"conv{axes}d"
    return conv


def _conv_transpose(native: _signatures.ConvTranspose, axes: int) -> _ConvTranspose:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        dilation: Ints = 1,
    ) -> Tensor:
        """The transpose of a convolution, with filters [in, out / groups, ...]."""
        window = per_axis("stride", stride, axes), per_axis("padding", padding, axes)
        extra = per_axis("output_padding", output_padding, axes)
        gaps = per_axis("dilation", dilation, axes)
        return wrap(native(raw(input), raw(weight), raw_or_none(bias), *window, extra, groups, gaps))

    conv.__name__ = conv.__qualname__ = f"conv_transpose{axes}d"
    return conv


conv1d = _conv(_core.conv1d, 1)
conv2d = _conv(_core.conv2d, 2)
conv3d = _conv(_core.conv3d, 3)
conv_transpose1d = _conv_transpose(_core.conv_transpose1d, 1)
conv_transpose2d = _conv_transpose(_core.conv_transpose2d, 2)


class _Filters(NativeModule):
    _native: ClassVar[type[_core.Conv1d | _core.Conv2d | _core.Conv3d | _core.ConvTranspose1d | _core.ConvTranspose2d]]
    _axes: ClassVar[int]
    in_channels: int
    out_channels: int
    kernel_size: tuple[int, ...]
    groups: int
    padding: Any
    weight: Parameter
    bias: Parameter | None

    def __init__(
        self,
        channels: tuple[int, int],
        window: tuple[Ints, Ints, Ints],
        groups: int,
        bias: bool,
        place: _core.TensorOptions,
    ) -> None:
        size, stride, dilation = window
        self._take(self._native.new(*channels, per_axis("kernel_size", size, self._axes), groups, bool(bias), place))
        self.stride = per_axis("stride", stride, self._axes)
        self.dilation = per_axis("dilation", dilation, self._axes)

    def extra_repr(self) -> str:
        window = f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding!r}"
        return f"{self.in_channels}, {self.out_channels}, {window}"


class _ConvLayer(_Filters, NativeLayer):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        _mode(padding_mode)
        window = kernel_size, stride, dilation
        super().__init__((in_channels, out_channels), window, groups, bias, options(dtype, device))
        self.padding = padding
        self.padding_mode = padding_mode


class _ConvTransposeLayer(_Filters):
    _native: ClassVar[type[_core.ConvTranspose1d | _core.ConvTranspose2d]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        *,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        window = kernel_size, stride, dilation
        super().__init__((in_channels, out_channels), window, groups, bias, options(dtype, device))
        self.padding = per_axis("padding", padding, self._axes)
        self.output_padding = per_axis("output_padding", output_padding, self._axes)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` picks the output padding that gives the last axes these sizes."""
        sizes = None if output_size is None else per_axis("output_size", output_size[-self._axes :], self._axes)
        output: Tensor = self._native.forward(self, input, sizes)
        return output


class Conv1d(_ConvLayer):
    _native = _core.Conv1d
    _axes = 1


class Conv2d(_ConvLayer):
    _native = _core.Conv2d
    _axes = 2


class Conv3d(_ConvLayer):
    _native = _core.Conv3d
    _axes = 3


class ConvTranspose1d(_ConvTransposeLayer):
    _native = _core.ConvTranspose1d
    _axes = 1


class ConvTranspose2d(_ConvTransposeLayer):
    _native = _core.ConvTranspose2d
    _axes = 2
