#pragma once

#include <cstdint>

#include "frit/ops/elementwise.hpp"
#include "frit/tensor.hpp"

// Special functions of real numbers, with SciPy's names and conventions. They are element-wise and differentiable, and
// their operands broadcast and promote. Outside its domain a function gives NaN.
namespace frit::special {

using frit::erf;
/// 1 - erf(x), without cancellation.
FRIT_API Tensor erfc(const Tensor& x);
/// The x for which erf(x) is `y`.
FRIT_API Tensor erfinv(const Tensor& y);

/// The gamma function.
FRIT_API Tensor gamma(const Tensor& x);
/// log(|gamma(x)|), without overflow on the way.
FRIT_API Tensor gammaln(const Tensor& x);
/// The derivative of `gammaln`.
FRIT_API Tensor digamma(const Tensor& x);
/// gamma(a) gamma(b) / gamma(a + b), without overflow on the way.
FRIT_API Tensor beta(const Operand& a, const Operand& b);
/// log(|beta(a, b)|), without underflow on the way.
FRIT_API Tensor betaln(const Operand& a, const Operand& b);

/// The regularized lower incomplete gamma function: the gamma distribution's mass below `x`.
FRIT_API Tensor gammainc(const Operand& a, const Operand& x);
/// 1 - gammainc(a, x), without cancellation.
FRIT_API Tensor gammaincc(const Operand& a, const Operand& x);
/// The regularized incomplete beta function: the beta distribution's mass below `x`.
FRIT_API Tensor betainc(const Operand& a, const Operand& b, const Operand& x);
/// The x for which gammainc(a, x) is `y`.
FRIT_API Tensor gammaincinv(const Operand& a, const Operand& y);
/// The x for which gammaincc(a, x) is `y`.
FRIT_API Tensor gammainccinv(const Operand& a, const Operand& y);
/// The x for which betainc(a, b, x) is `y`.
FRIT_API Tensor betaincinv(const Operand& a, const Operand& b, const Operand& y);

/// The Bessel function of the first kind and order 0.
FRIT_API Tensor j0(const Tensor& x);
/// The Bessel function of the first kind and order 1.
FRIT_API Tensor j1(const Tensor& x);
/// The Bessel function of the second kind and order 0.
FRIT_API Tensor y0(const Tensor& x);
/// The Bessel function of the second kind and order 1.
FRIT_API Tensor y1(const Tensor& x);
/// The modified Bessel function of the first kind and order 0.
FRIT_API Tensor i0(const Tensor& x);
/// The modified Bessel function of the first kind and order 1.
FRIT_API Tensor i1(const Tensor& x);
/// The modified Bessel function of the second kind and order 0.
FRIT_API Tensor k0(const Tensor& x);
/// The modified Bessel function of the second kind and order 1.
FRIT_API Tensor k1(const Tensor& x);

/// The complete elliptic integral of the first kind, of the parameter m = k^2.
FRIT_API Tensor ellipk(const Tensor& m);
/// The complete elliptic integral of the second kind, of the parameter m = k^2.
FRIT_API Tensor ellipe(const Tensor& m);

struct Airy {
  Tensor ai;
  Tensor aip;  ///< The derivative of Ai.
  Tensor bi;
  Tensor bip;  ///< The derivative of Bi.
};

/// The Airy functions and their derivatives. Those that are dropped are never computed.
FRIT_API Airy airy(const Tensor& x);

struct Fresnel {
  Tensor s;
  Tensor c;
};

/// The integrals of sin(pi t^2 / 2) and cos(pi t^2 / 2) from 0 to `x`.
FRIT_API Fresnel fresnel(const Tensor& x);

/// The Legendre polynomial of degree `n`.
FRIT_API Tensor eval_legendre(std::int64_t n, const Tensor& x);
/// The associated Legendre function of order `m` and degree `n`, with the Condon-Shortley phase.
FRIT_API Tensor lpmv(std::int64_t m, std::int64_t n, const Tensor& x);
/// The complex spherical harmonic of degree `n` and order `m`, at the polar angle `theta` and the azimuth `phi`.
FRIT_API Tensor sph_harm_y(std::int64_t n, std::int64_t m, const Operand& theta, const Operand& phi);

/// Kummer's confluent hypergeometric function. It runs on the CPU at the call, and has a gradient only by `x`.
FRIT_API Tensor hyp1f1(const Operand& a, const Operand& b, const Operand& x);
/// Gauss's hypergeometric function. It runs on the CPU at the call, and has a gradient only by `x`.
FRIT_API Tensor hyp2f1(const Operand& a, const Operand& b, const Operand& c, const Operand& x);

}  // namespace frit::special
