"""Image files, and descriptions of any file."""

from typing import Literal

from . import _core
from ._arguments import choice
from ._io import PathLike
from ._tensor import Tensor, wrap

__all__ = ["inspect_file", "read_image"]

type ImageMode = Literal["RGB", "GRAY", "RGBA"]


def mode_number(mode: ImageMode) -> int:
    return choice("mode", mode, ("RGB", "GRAY", "RGBA"), {"L": "GRAY", "RGB_ALPHA": "RGBA"})


def read_image(path: PathLike, mode: ImageMode = "RGB", apply_exif_orientation: bool = True) -> Tensor:
    """Reads a JPEG, PNG or WebP file, whatever its name, as uint8 `[channels, height, width]` on the CPU."""
    return wrap(_core.data.read_image(path, mode_number(mode), apply_exif_orientation))


def inspect_file(path: PathLike) -> str:
    """Describes any file that frit reads, from its headers alone, as `frit inspect` does."""
    return str(_core.data.inspect_file(path), errors="replace")
