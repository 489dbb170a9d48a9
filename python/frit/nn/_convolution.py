"""Convolutions, as functions and as layers."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

from .. import _core, _errors
from .._arguments import DeviceLike, Ints, choice, options, per_axis
from .._core import DType
from .._handle import raw, raw_or_none
from .._tensor import Tensor, wrap
from ._module import Module
from ._parameter import Parameter, adopt

type Padding = str | int | Sequence[Ints]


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


def _mode(name: str) -> int:
    return choice("the padding mode", name, ("zeros", "reflect", "symmetric", "replicate", "circular"))


def _conv(axes: int) -> _Conv:
    native = getattr(_core, f"conv{axes}d")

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


def _conv_transpose(axes: int) -> _ConvTranspose:
    native = getattr(_core, f"conv_transpose{axes}d")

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
        sizes = {"stride": stride, "padding": padding, "output_padding": output_padding}
        window = (per_axis(name, size, axes) for name, size in sizes.items())
        gaps = per_axis("dilation", dilation, axes)
        return wrap(native(raw(input), raw(weight), raw_or_none(bias), *window, groups, gaps))

    conv.__name__ = conv.__qualname__ = f"conv_transpose{axes}d"
    return conv


conv1d = _conv(1)
conv2d = _conv(2)
conv3d = _conv(3)
conv_transpose1d = _conv_transpose(1)
conv_transpose2d = _conv_transpose(2)


class _Filters(Module):
    _axes: ClassVar[int]
    padding: Any

    def __init__(
        self, kind: str, channels: tuple[int, int], window: tuple[Ints, Ints, Ints], groups: int, *rest: Any
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels = channels
        self.kernel_size, self.stride, self.dilation = (
            per_axis(name, size, self._axes)
            for name, size in zip(("kernel_size", "stride", "dilation"), window, strict=True)
        )
        self.groups = groups
        cells = getattr(_core, f"{kind}{self._axes}d_cells")(*channels, self.kernel_size, groups, *rest)
        self.weight: Parameter = adopt(cells[0])
        self.bias: Parameter | None = adopt(cells[1]) if cells[1:] else None

    def extra_repr(self) -> str:
        window = f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding!r}"
        return f"{self.in_channels}, {self.out_channels}, {window}"


class _ConvLayer(_Filters):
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
        super().__init__("conv", (in_channels, out_channels), window, groups, bias, options(dtype, device))
        self.padding = padding
        self.padding_mode = padding_mode

    def forward(self, input: Tensor) -> Tensor:
        conv = (conv1d, conv2d, conv3d)[self._axes - 1]
        window = self.stride, self.padding, self.dilation
        return conv(input, self.weight, self.bias, *window, self.groups, padding_mode=self.padding_mode)


class _ConvTransposeLayer(_Filters):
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
        super().__init__("conv_transpose", (in_channels, out_channels), window, groups, bias, options(dtype, device))
        self.padding = per_axis("padding", padding, self._axes)
        self.output_padding = per_axis("output_padding", output_padding, self._axes)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` picks the output padding that gives the last axes these sizes."""
        extra = self.output_padding
        if output_size is not None:
            wanted = per_axis("output_size", output_size[-self._axes :], self._axes)
            axes = zip(input.shape[-self._axes :], self.kernel_size, self.stride, self.dilation, strict=True)
            spans = ((length - 1) * step + (size - 1) * gap + 1 for length, size, step, gap in axes)
            extra = tuple(size - span + 2 * cut for size, span, cut in zip(wanted, spans, self.padding, strict=True))
        conv = (conv_transpose1d, conv_transpose2d)[self._axes - 1]
        return conv(input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation)


class Conv1d(_ConvLayer):
    _axes = 1


class Conv2d(_ConvLayer):
    _axes = 2


class Conv3d(_ConvLayer):
    _axes = 3


class ConvTranspose1d(_ConvTransposeLayer):
    _axes = 1


class ConvTranspose2d(_ConvTransposeLayer):
    _axes = 2
