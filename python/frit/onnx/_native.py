"""The extension module, which is loaded at its first use so that importing frit loads no protobuf."""

import importlib
from typing import Any

from .. import _errors


def native() -> Any:
    try:
        return importlib.import_module("frit._onnx")
    except ImportError as error:
        raise _errors.Error(f"onnx: frit was built without FRIT_BUILD_ONNX, or protobuf is missing: {error}") from None
