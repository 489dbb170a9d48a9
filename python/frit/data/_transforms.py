"""Transforms of one image `[..., height, width]`, with torchvision's names and rules."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, Literal

from .. import _core, _errors
from .._arguments import Ints, choice, ints
from .._creation import asarray
from .._handle import raw
from .._tensor import Tensor, wrap

type Transform = Callable[[Tensor], Any]
type Interpolation = Literal["bilinear", "bicubic"]

_native = _core.data


def raw_part(value: Any) -> _core.Tensor:
    """An input or a target, which may also be an array, a list or a number."""
    return raw(value if isinstance(value, Tensor) else asarray(value, device="cpu"))


class _BuiltIn:
    _transform: _core.data.Transform

    def __call__(self, image: Tensor) -> Tensor:
        return wrap(self._transform.apply(raw_part(image)))


def native_transform(transform: Transform | None) -> _core.data.Transform:
    if transform is None:
        return _native.Transform()
    if isinstance(transform, _BuiltIn) and type(transform).__call__ is _BuiltIn.__call__:
        return transform._transform
    if not callable(transform):
        raise _errors.DTypeError(f"a transform must be callable, not {type(transform).__name__}; Compose joins several")
    return _native.python_transform(lambda image: raw_part(transform(wrap(image))))


def _size(size: Ints) -> tuple[int, int]:
    sizes = ints(size)
    if len(sizes) not in (1, 2):
        raise _errors.ValueError(f"a size is one number or (height, width), not {size}")
    return sizes[0], sizes[-1]


def _filter(interpolation: Interpolation) -> int:
    return choice("interpolation", interpolation, ("bilinear", "bicubic"))


class Compose(_BuiltIn):
    """Applies transforms in turn. They may be any functions."""

    def __init__(self, transforms: Iterable[Transform]) -> None:
        self.transforms = tuple(transforms)
        self._transform = _native.compose([native_transform(step) for step in self.transforms])


class Resize(_BuiltIn):
    """Scales to `(height, width)`, or the shorter side to one number. For uint8, the result is Pillow's."""

    def __init__(self, size: Ints, interpolation: Interpolation = "bilinear") -> None:
        if len(ints(size)) == 1:
            self._transform = _native.resize_shorter_side(ints(size)[0], _filter(interpolation))
        else:
            self._transform = _native.resize(_size(size), _filter(interpolation))


class CenterCrop(_BuiltIn):
    """Cuts out the middle. A smaller image is padded with zeros."""

    def __init__(self, size: Ints) -> None:
        self._transform = _native.center_crop(_size(size))


class RandomCrop(_BuiltIn):
    """Cuts out a part at a random place, after putting `padding` zeros on every side."""

    def __init__(self, size: Ints, padding: int | None = None) -> None:
        self._transform = _native.random_crop(_size(size), operator.index(padding or 0))


class RandomResizedCrop(_BuiltIn):
    """Cuts out a random share `scale` of the area, with a width over height in `ratio`, and resizes it."""

    def __init__(
        self,
        size: Ints,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = "bilinear",
    ) -> None:
        self._transform = _native.random_resized_crop(_size(size), scale, ratio, _filter(interpolation))


class RandomHorizontalFlip(_BuiltIn):
    """Swaps left and right with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self._transform = _native.random_horizontal_flip(p)


class RandomVerticalFlip(_BuiltIn):
    """Swaps top and bottom with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self._transform = _native.random_vertical_flip(p)


class ToTensor(_BuiltIn):
    """Turns uint8 into float32 from 0 to 1. Floating-point images stay as they are."""

    def __init__(self) -> None:
        self._transform = _native.to_tensor()


class Normalize(_BuiltIn):
    """`(ToTensor()(image) - mean) / std`, with one value for each channel or one for all."""

    def __init__(self, mean: float | Iterable[float], std: float | Iterable[float]) -> None:
        values = ([float(x) for x in given] if isinstance(given, Iterable) else [given] for given in (mean, std))
        self._transform = _native.normalize(*values)
