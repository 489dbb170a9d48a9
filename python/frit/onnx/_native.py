"""The extension module, which is loaded at its first use so that importing frit loads no protobuf."""

from typing import Any

from .._components import component


def native() -> Any:
    return component("onnx")
