"""All rows of the table of operations, and how their inputs are made."""

import math

import torch

import array_cases
import cases
import convolutional_cases
import layer_cases
import transformer_cases
from support import PARTS, dtype_name, is_inexact

CASES = cases.CASES + transformer_cases.CASES + array_cases.CASES + layer_cases.CASES + convolutional_cases.CASES


def stored_and_view(shape, layout):
    """The shape to store, and the view of it that has `shape`. Both libraries spell the view alike."""
    if layout == "transposed":
        return shape[::-1], lambda x: x.permute(tuple(reversed(range(len(shape)))))
    if layout == "offset":
        return tuple(size + 1 for size in shape), lambda x: x[(slice(1, None),) * len(shape)]
    if layout == "broadcast" and shape:
        return (1, *shape[1:]), lambda x: x.expand(shape)
    return shape, lambda x: x


def draw(case, position, shape, dtype, special, shapes):
    if position in case.indices:
        return torch.randint(case.indices[position](shapes), shape)
    x = case.draw.get(position, lambda x: x)(torch.randn(shape, dtype=torch.float64))
    if dtype.is_complex:
        return torch.complex(x, torch.randn_like(x)).to(dtype)
    if dtype == torch.bool:
        return x > 0.3
    if not dtype.is_floating_point:
        return (x.abs() * 5 if dtype == torch.uint8 else x * 5).to(dtype)
    if special:
        odd = torch.tensor([math.nan, math.inf, -math.inf, 0.0, -0.0, -2.5, 1.0, -1.0], dtype=x.dtype)
        x = torch.where(torch.rand(shape) < 0.6 / max((1, *shape)) ** 0.5, odd[torch.randint(len(odd), shape)], x)
    return x.to(dtype)


def results(function, inputs, views):
    outputs = function(*(view(x) for view, x in zip(views, inputs, strict=True)))
    return tuple(outputs) if isinstance(outputs, tuple | list) else (outputs,)


def in_double(x):
    return x.to(torch.complex128 if x.is_complex() else torch.float64) if is_inexact(x) else x


def narrowed(wanted, dtype):
    """The dtype that a reference in double precision stands for."""
    if wanted.dtype == torch.complex128:
        return "complex128" if dtype in ("float64", "complex128") else "complex64"
    return PARTS.get(dtype, dtype) if wanted.dtype == torch.float64 else dtype_name(wanted)
