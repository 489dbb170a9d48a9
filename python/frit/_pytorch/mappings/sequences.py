"""Sequences that depend on no tensor, and whose formulas need float64. They are made on the host, like any constant."""

import functools
from typing import Any

from ..fallback import maps, this_device
from ..schemas import Overload, overload


def _uploaded(op: Overload, *args: Any, **options: Any) -> Any:
    return op(*args, **options | {"device": "cpu"}).to(this_device())


def _into(op: Overload, *args: Any, out: Any) -> Any:
    values = op(*args, dtype=out.dtype, device=out.device)
    return (
        out.copy_(values.view(out.shape)) if out.numel() == values.numel() else out.resize_(values.shape).copy_(values)
    )


for _name in ("linspace", "logspace", "tril_indices", "triu_indices"):
    maps(_name)(functools.partial(_uploaded, overload(_name)))
    maps(f"{_name}.out")(functools.partial(_into, overload(_name)))
