"""Kernels that are short compositions of other ATen calls. One returns NotImplemented for arguments that it refuses."""

from . import (  # noqa: F401
    bags,
    ctc,
    distances,
    margins,
    order,
    pooling,
    rare,
    sequences,
    special,
    transformer,
    unique,
    weight_norm,
)
