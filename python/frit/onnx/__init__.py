"""Models in the ONNX format."""

from ._export import export

__all__ = ["export"]
