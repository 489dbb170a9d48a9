"""The extension modules of the optional components, which load on first use."""

import importlib
from typing import Any

from . import _errors


def component(name: str) -> Any:
    try:
        return importlib.import_module(f"frit._{name}")
    except ImportError as error:
        raise _errors.Error(
            f"frit was built without FRIT_BUILD_{name.upper()}, or a library that it needs is missing: {error}"
        ) from None
