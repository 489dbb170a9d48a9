"""Scaled special functions, and the normal distribution's tails. Far out, each has a series that cannot overflow."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from ..fallback import maps

type _Function = Callable[[Any], Any]


def _maps_real(name: str) -> Callable[[_Function], _Function]:
    """The function gets float32 or float64."""

    def add(function: _Function) -> _Function:
        @maps(name)
        def kernel(x: Any) -> Any:
            if x.is_complex():
                return NotImplemented
            dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()
            return function(x.to(torch.promote_types(dtype, torch.float32))).to(dtype)

        return function

    return add


def _hankel_series(order: int, x: Any) -> Any:
    """The factor by which K(x) differs from its leading term, and at -x that for I(x)."""
    total: Any = 1
    for k in range(16 if x.dtype == torch.float64 else 8, 0, -1):
        total = 1 + total * ((4 * order**2 - (2 * k - 1) ** 2) / (8 * k)) / x
    return total


def _is_far(x: Any) -> Any:
    return x > (25 if x.dtype == torch.float64 else 10)


def _scaled_i(order: int, function: _Function, x: Any) -> Any:
    size = x.abs()
    far = _hankel_series(order, -size) * size.rsqrt() / math.sqrt(2 * math.pi)
    return torch.where(_is_far(size), far.copysign(x) if order else far, function(x) * (-size).exp())


def _scaled_k(order: int, function: _Function, x: Any) -> Any:
    return torch.where(_is_far(x), _hankel_series(order, x) * x.rsqrt() * math.sqrt(math.pi / 2), function(x) * x.exp())


_maps_real("special_i0e")(functools.partial(_scaled_i, 0, torch.special.i0))
_maps_real("special_i1e")(functools.partial(_scaled_i, 1, torch.special.i1))
_maps_real("special_scaled_modified_bessel_k0")(functools.partial(_scaled_k, 0, torch.special.modified_bessel_k0))
_maps_real("special_scaled_modified_bessel_k1")(functools.partial(_scaled_k, 1, torch.special.modified_bessel_k1))


@_maps_real("special_erfcx")
def _erfcx(x: Any) -> Any:
    """Above 3 it is Laplace's continued fraction."""
    denominator = x
    for k in range(32 if x.dtype == torch.float64 else 10, 0, -1):
        denominator = x + k / 2 / denominator
    return torch.where(x > 3, 1 / math.sqrt(math.pi) / denominator, (x * x).exp() * x.erfc())


@_maps_real("special_log_ndtr")
def _log_ndtr(x: Any) -> Any:
    t = x / math.sqrt(2)
    return torch.where(x < -1, (_erfcx(-t) / 2).log() - t * t, (-t.erfc() / 2).log1p())


@_maps_real("special_ndtri")
def _ndtri(p: Any) -> Any:
    """In the tails 2 p - 1 would lose digits, so Newton's method solves for the logarithm there."""
    tail = torch.minimum(p, 1 - p)
    goal = -tail.log()
    t = (goal - (4 * math.pi * goal).log() / 2).sqrt()
    for _ in range(3 if p.dtype == torch.float64 else 2):
        scaled = _erfcx(t)
        t = t + ((scaled / 2).log() - t * t + goal) * scaled * (math.sqrt(math.pi) / 2)
    return math.sqrt(2) * torch.where((tail > 0) & (tail < 0.02), t.copysign(p - 0.5), (2 * p - 1).erfinv())


@_maps_real("special_spherical_bessel_j0")
def _spherical_j0(x: Any) -> Any:
    return torch.where(x == 0, 1, torch.where(x.isinf(), 0, x.sin() / x))
