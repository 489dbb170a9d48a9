"""Special functions of real numbers, with SciPy's names and conventions.

They are element-wise and differentiable, and their operands broadcast and promote. Outside its domain a function gives
NaN.
"""

from typing import NamedTuple

import numpy as np

from . import _core, _errors
from ._elementwise import erf
from ._handle import Operand, operand, raw
from ._tensor import Tensor, wrap
from .polynomial import from_roots, poly, polymul, polyval, roots

__all__ = [
    "Airy", "Fresnel", "airy", "beta", "betainc", "betaincinv", "betaln", "digamma", "ellipe", "ellipk", "erf", "erfc",
    "erfinv", "eval_legendre", "fresnel", "from_roots", "gamma", "gammainc", "gammaincc", "gammainccinv", "gammaincinv",
    "gammaln", "hyp1f1", "hyp2f1", "i0", "i1", "j0", "j1", "k0", "k1", "lpmv", "poly", "polymul", "polyval", "roots",
    "sph_harm_y", "y0", "y1",
]  # fmt: skip

_native = _core.special


class Airy(NamedTuple):
    ai: Tensor
    aip: Tensor
    bi: Tensor
    bip: Tensor


class Fresnel(NamedTuple):
    s: Tensor
    c: Tensor


def _whole(op: str, number: object) -> int:
    value = number.item() if isinstance(number, np.generic) else number
    if not isinstance(value, int | float) or not abs(value) < 2**63 or value % 1 != 0:
        raise _errors.ValueError(f"{op}: a degree or an order is one whole number, not {number!r:.60}")
    return int(value)


def erfc(x: Tensor, /) -> Tensor:
    """1 - erf(x), without cancellation."""
    return wrap(_native.erfc(raw(x)))


def erfinv(y: Tensor, /) -> Tensor:
    """The x for which erf(x) is `y`."""
    return wrap(_native.erfinv(raw(y)))


def gamma(x: Tensor, /) -> Tensor:
    """The gamma function."""
    return wrap(_native.gamma(raw(x)))


def gammaln(x: Tensor, /) -> Tensor:
    """log(|gamma(x)|), without overflow on the way."""
    return wrap(_native.gammaln(raw(x)))


def digamma(x: Tensor, /) -> Tensor:
    """The derivative of `gammaln`."""
    return wrap(_native.digamma(raw(x)))


def beta(a: Operand, b: Operand, /) -> Tensor:
    """gamma(a) gamma(b) / gamma(a + b), without overflow on the way."""
    return wrap(_native.beta(operand(a), operand(b)))


def betaln(a: Operand, b: Operand, /) -> Tensor:
    """log(|beta(a, b)|), without underflow on the way."""
    return wrap(_native.betaln(operand(a), operand(b)))


def gammainc(a: Operand, x: Operand, /) -> Tensor:
    """The regularized lower incomplete gamma function: the gamma distribution's mass below `x`."""
    return wrap(_native.gammainc(operand(a), operand(x)))


def gammaincc(a: Operand, x: Operand, /) -> Tensor:
    """1 - gammainc(a, x), without cancellation."""
    return wrap(_native.gammaincc(operand(a), operand(x)))


def betainc(a: Operand, b: Operand, x: Operand, /) -> Tensor:
    """The regularized incomplete beta function: the beta distribution's mass below `x`."""
    return wrap(_native.betainc(operand(a), operand(b), operand(x)))


def gammaincinv(a: Operand, y: Operand, /) -> Tensor:
    """The x for which gammainc(a, x) is `y`."""
    return wrap(_native.gammaincinv(operand(a), operand(y)))


def gammainccinv(a: Operand, y: Operand, /) -> Tensor:
    """The x for which gammaincc(a, x) is `y`."""
    return wrap(_native.gammainccinv(operand(a), operand(y)))


def betaincinv(a: Operand, b: Operand, y: Operand, /) -> Tensor:
    """The x for which betainc(a, b, x) is `y`."""
    return wrap(_native.betaincinv(operand(a), operand(b), operand(y)))


def j0(x: Tensor, /) -> Tensor:
    """The Bessel function of the first kind and order 0."""
    return wrap(_native.j0(raw(x)))


def j1(x: Tensor, /) -> Tensor:
    """The Bessel function of the first kind and order 1."""
    return wrap(_native.j1(raw(x)))


def y0(x: Tensor, /) -> Tensor:
    """The Bessel function of the second kind and order 0."""
    return wrap(_native.y0(raw(x)))


def y1(x: Tensor, /) -> Tensor:
    """The Bessel function of the second kind and order 1."""
    return wrap(_native.y1(raw(x)))


def i0(x: Tensor, /) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
    return wrap(_native.i0(raw(x)))


def i1(x: Tensor, /) -> Tensor:
    """The modified Bessel function of the first kind and order 1."""
    return wrap(_native.i1(raw(x)))


def k0(x: Tensor, /) -> Tensor:
    """The modified Bessel function of the second kind and order 0."""
    return wrap(_native.k0(raw(x)))


def k1(x: Tensor, /) -> Tensor:
    """The modified Bessel function of the second kind and order 1."""
    return wrap(_native.k1(raw(x)))


def ellipk(m: Tensor, /) -> Tensor:
    """The complete elliptic integral of the first kind, of the parameter m = k^2."""
    return wrap(_native.ellipk(raw(m)))


def ellipe(m: Tensor, /) -> Tensor:
    """The complete elliptic integral of the second kind, of the parameter m = k^2."""
    return wrap(_native.ellipe(raw(m)))


def hyp1f1(a: Operand, b: Operand, x: Operand, /) -> Tensor:
    """Kummer's confluent hypergeometric function. It runs on the CPU, and has a gradient only by `x`."""
    return wrap(_native.hyp1f1(operand(a), operand(b), operand(x)))


def hyp2f1(a: Operand, b: Operand, c: Operand, x: Operand, /) -> Tensor:
    """Gauss's hypergeometric function. It runs on the CPU, and has a gradient only by `x`."""
    return wrap(_native.hyp2f1(operand(a), operand(b), operand(c), operand(x)))


def airy(x: Tensor, /) -> Airy:
    """Ai, its derivative, Bi and its derivative. Those that are dropped are never computed."""
    return Airy(*map(wrap, _native.airy(raw(x))))


def fresnel(x: Tensor, /) -> Fresnel:
    """The integrals of sin(pi t^2 / 2) and cos(pi t^2 / 2) from 0 to `x`."""
    return Fresnel(*map(wrap, _native.fresnel(raw(x))))


def eval_legendre(n: int, x: Tensor, /) -> Tensor:
    """The Legendre polynomial of degree `n`."""
    return wrap(_native.eval_legendre(_whole("eval_legendre", n), raw(x)))


def lpmv(m: int, n: int, x: Tensor, /) -> Tensor:
    """The associated Legendre function of order `m` and degree `n`, with the Condon-Shortley phase."""
    return wrap(_native.lpmv(_whole("lpmv", m), _whole("lpmv", n), raw(x)))


def sph_harm_y(n: int, m: int, theta: Operand, phi: Operand, /) -> Tensor:
    """The complex spherical harmonic of degree `n` and order `m`, at the polar angle `theta` and the azimuth `phi`."""
    return wrap(_native.sph_harm_y(_whole("sph_harm_y", n), _whole("sph_harm_y", m), operand(theta), operand(phi)))
