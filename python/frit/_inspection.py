"""The array API's inspection functions."""

from typing import Any

from . import _core
from ._arguments import DeviceLike
from ._core import Device, DType
from ._dtypes import Kind, isdtype
from ._handle import DOUBLE_PRECISION
from ._runtime import devices

__all__ = ["NamespaceInfo", "__array_namespace_info__"]

_BEYOND_THE_STANDARD = (DType.float8_e4m3fn, DType.float8_e5m2, DType.float16, DType.bfloat16)


class NamespaceInfo:
    """What `frit.__array_namespace_info__()` returns."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": _core.max_rank}

    def default_device(self) -> Device:
        return Device(_core.default_device())

    def devices(self) -> list[Device]:
        return [info.device for info in devices() if info.available]

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        return {
            "real floating": DType.float32,
            "complex floating": DType.complex64,
            "integral": DType.int64,
            "indexing": DType.int64,
        }

    def dtypes(self, *, device: DeviceLike | None = None, kind: Kind | None = None) -> dict[str, DType]:
        """The standard's dtypes that the device has."""
        has_float64 = _core.supports(Device(device or _core.default_device()), DType.float64)
        absent = _BEYOND_THE_STANDARD + (() if has_float64 else DOUBLE_PRECISION)
        return {dtype.name: dtype for dtype in DType if dtype not in absent and (kind is None or isdtype(dtype, kind))}


def __array_namespace_info__() -> NamespaceInfo:
    """Describes frit's devices, dtypes and capabilities."""
    return NamespaceInfo()
