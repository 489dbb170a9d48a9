"""Discrete Fourier transforms of any length, with gradients: the array API's extension, and SciPy's 2-d names."""

from collections.abc import Sequence
from typing import Literal

from . import _arguments, _core, _signatures
from ._arguments import DeviceLike, Ints
from ._core import DType
from ._handle import raw
from ._tensor import Tensor, wrap

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfft2", "irfftn", "next_fast_len", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

type Norm = Literal["backward", "ortho", "forward"] | None
type Sizes = Sequence[int] | None


def _norm(norm: Norm) -> int:
    return _arguments.choice("the norm", norm or "backward", ("backward", "ortho", "forward"))


def _along_several(function: _signatures.FourierOverAxes, x: Tensor, s: Sizes, axes: Sizes, norm: Norm) -> Tensor:
    return wrap(function(raw(x), _arguments.axes(s), _arguments.axes(axes), _norm(norm)))


def fft(x: Tensor, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The transform along one axis, which is first cut or padded with zeros to `n`."""
    return wrap(_core.fft.fft(raw(x), n, axis, _norm(norm)))


def ifft(x: Tensor, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`."""
    return wrap(_core.fft.ifft(raw(x), n, axis, _norm(norm)))


def rfft(x: Tensor, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The first n // 2 + 1 terms of a real signal's transform."""
    return wrap(_core.fft.rfft(raw(x), n, axis, _norm(norm)))


def irfft(x: Tensor, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfft`, with `n` samples; by default an even number."""
    return wrap(_core.fft.irfft(raw(x), n, axis, _norm(norm)))


def hfft(x: Tensor, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The real transform of a Hermitian signal, of which `x` is the first half."""
    return wrap(_core.fft.hfft(raw(x), n, axis, _norm(norm)))


def ihfft(x: Tensor, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `hfft`."""
    return wrap(_core.fft.ihfft(raw(x), n, axis, _norm(norm)))


def fftn(x: Tensor, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Tensor:
    """`fft` along several axes, with the lengths `s`."""
    return _along_several(_core.fft.fftn, x, s, axes, norm)


def fft2(x: Tensor, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`fftn`, by default along the last two axes."""
    return _along_several(_core.fft.fftn, x, s, axes, norm)


def ifftn(x: Tensor, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `fftn`."""
    return _along_several(_core.fft.ifftn, x, s, axes, norm)


def ifft2(x: Tensor, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`ifftn`, by default along the last two axes."""
    return _along_several(_core.fft.ifftn, x, s, axes, norm)


def rfftn(x: Tensor, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Tensor:
    """`rfft` along the last of the axes, and `fft` along the others."""
    return _along_several(_core.fft.rfftn, x, s, axes, norm)


def rfft2(x: Tensor, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`rfftn`, by default along the last two axes."""
    return _along_several(_core.fft.rfftn, x, s, axes, norm)


def irfftn(x: Tensor, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfftn`."""
    return _along_several(_core.fft.irfftn, x, s, axes, norm)


def irfft2(x: Tensor, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward") -> Tensor:
    """`irfftn`, by default along the last two axes."""
    return _along_several(_core.fft.irfftn, x, s, axes, norm)


def fftfreq(n: int, /, d: float = 1.0, *, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """The frequency of each of `fft`'s terms, for `n` samples that are `d` apart."""
    return wrap(_core.fft.fftfreq(n, d, _arguments.options(dtype, device)))


def rfftfreq(n: int, /, d: float = 1.0, *, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """The frequency of each of `rfft`'s terms, for `n` samples that are `d` apart."""
    return wrap(_core.fft.rfftfreq(n, d, _arguments.options(dtype, device)))


def fftshift(x: Tensor, /, axes: Ints | None = None) -> Tensor:
    """Moves the zero frequency to the middle of each of `axes`."""
    return wrap(_core.fft.fftshift(raw(x), _arguments.axes(axes)))


def ifftshift(x: Tensor, /, axes: Ints | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return wrap(_core.fft.ifftshift(raw(x), _arguments.axes(axes)))


def next_fast_len(target: int, /) -> int:
    """The least length from `target` on that has only the factors 2, 3 and 5."""
    return int(_core.fft.next_fast_len(target))
