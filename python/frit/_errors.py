"""frit's exceptions. Each is also the built-in exception that Python code would expect."""

import builtins

__all__ = [
    "AutogradError", "AxisError", "CompileError", "DTypeError", "DeviceError", "DeviceLost", "Error", "FileError",
    "IndexError", "LinAlgError", "OutOfMemory", "ShapeError", "ValueError",
]  # fmt: skip


class Error(RuntimeError):
    """The base of every exception that frit raises."""


class ValueError(Error, builtins.ValueError):
    """An argument has a value that the operation does not accept."""


class ShapeError(Error, builtins.ValueError):
    """Shapes or axes do not fit the operation."""


class AxisError(ShapeError, builtins.IndexError):
    """An axis is out of range."""


class DTypeError(Error, TypeError):
    """A dtype does not fit the operation or the device."""


class IndexError(Error, builtins.IndexError):
    """An index or a class label is out of range."""


class LinAlgError(ValueError):
    """A matrix is singular, indefinite or not finite, or an iteration did not converge."""


class AutogradError(Error):
    """A gradient cannot be computed, or a write would corrupt one."""


class CompileError(Error):
    """A compiled function did something that cannot be recorded. No tensor was changed, so it can run uncompiled."""


class FileError(Error, OSError):
    """A file cannot be read or written, or is not what it claims to be."""


class DeviceError(Error):
    """A device is missing or refused the work, or one call mixes devices."""


class OutOfMemory(DeviceError):
    """The device has too little memory. No tensor was changed, and work can go on."""


class DeviceLost(DeviceError):
    """The device stopped working, and its tensors are gone."""
