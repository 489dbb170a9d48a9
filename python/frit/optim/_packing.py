"""Nested state as a flat dict of the extension's tensors, which is what a checkpoint holds."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _errors
from .._creation import asarray
from .._handle import raw
from .._tensor import Tensor, wrap


def pack(state: object) -> dict[str, Any]:
    """The tensors by number, and under "structure" all the rest as JSON."""
    tensors: dict[str, Any] = {}

    def describe(value: object) -> object:
        match value:
            case None | int() | float() | str():
                return value
            case np.generic():
                return describe(value.item())
            case Tensor():
                tensors[name := str(len(tensors))] = raw(value).detach()
                return {"tensor": name}
            case Mapping():
                return {"dict": [[describe(key), describe(item)] for key, item in value.items()]}
            case list() | tuple():
                return {"list" if isinstance(value, list) else "tuple": [describe(item) for item in value]}
        raise _errors.ValueError(f"optimizer: a {type(value).__name__} in its state cannot go into a checkpoint")

    structure = np.frombuffer(json.dumps(describe(state)).encode(), np.uint8)
    return tensors | {"structure": raw(asarray(structure, device="cpu"))}


def unpack(tensors: Mapping[str, Any]) -> Any:
    def build(described: Any) -> Any:
        match described:
            case {"tensor": name}:
                return wrap(tensors[name])
            case {"dict": items}:
                return {build(key): build(item) for key, item in items}
            case {"list": items}:
                return [build(item) for item in items]
            case {"tuple": items}:
                return tuple(build(item) for item in items)
        return described

    try:
        return build(json.loads(wrap(tensors["structure"]).numpy().tobytes()))
    except (KeyError, TypeError, ValueError, RecursionError):
        raise _errors.ValueError("load_state_dict: the state is that of another kind of optimizer") from None
