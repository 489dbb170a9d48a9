"""Small operations that are too rare for the native table."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..fallback import maps
from ..schemas import aten


@maps("_efficientzerotensor")
def _zeros(size: Sequence[int], **options: Any) -> Any:
    return torch.zeros(size, **options)


@maps("conj_physical.out")
def _conjugate_into(x: Any, *, out: Any) -> Any:
    """The functional form is taken apart before autograd, so it must have no kernel."""
    return aten._conj_physical.out(x, out=out)


@maps("linalg_eigvals.out")
def _eigenvalues_into(x: Any, *, out: Any) -> Any:
    """Likewise."""
    values = aten._linalg_eigvals(x)
    return out.resize_(values.shape).copy_(values) if out.dtype == values.dtype else NotImplemented


@maps("frexp.Tensor")
def _frexp(x: Any) -> Any:
    if not x.is_floating_point():
        return NotImplemented
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    limits = torch.finfo(wide.dtype)
    fraction_bits, bias = -int(math.log2(limits.eps)), -int(math.log2(limits.tiny))
    is_subnormal = wide.abs() < limits.tiny
    bits = torch.where(is_subnormal, wide / limits.eps, wide).abs().view(getattr(torch, f"int{limits.bits}"))
    exponent = (bits >> fraction_bits) - bias - is_subnormal * fraction_bits
    mantissa = (bits & (1 << fraction_bits) - 1 | bias << fraction_bits).view(wide.dtype).copysign(wide)
    is_ordinary = wide.isfinite() & (wide != 0)
    return mantissa.where(is_ordinary, wide).to(x.dtype), exponent.where(is_ordinary, 0).int()


@maps("narrow_copy")
def _narrow_copy(x: Any, dim: int, start: int, length: int) -> Any:
    """PyTorch's decomposition is wrong for a negative start."""
    return x.narrow(dim, start, length).clone(memory_format=torch.contiguous_format)


@maps("geometric")
def _geometric(x: Any, p: float, *, generator: Any = None) -> Any:
    if not 0 < p < 1:
        return NotImplemented
    waits = torch.empty_like(x, dtype=torch.promote_types(x.dtype, torch.float32))
    return (waits.exponential_(-math.log1p(-p), generator=generator).floor() + 1).to(x.dtype)


@maps("rrelu_with_noise")
def _rrelu(
    x: Any, noise: Any, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, generator: Any = None
) -> Any:
    if not training:
        return aten.leaky_relu(x, (lower + upper) / 2)
    return x * noise.uniform_(lower, upper, generator=generator).masked_fill_(~(x <= 0), 1)
