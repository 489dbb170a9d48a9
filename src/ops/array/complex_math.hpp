#pragma once

#include "frit/ops.hpp"
#include "ops/recording/formula_op.hpp"

// What the complex rules of element-wise operations are made of. Branch cuts and infinities are as in C and NumPy.
namespace frit::ops::complex_math {

struct Parts {
  Tensor re, im;

  [[nodiscard]] Tensor joined() const { return make_complex(re, im); }
  [[nodiscard]] Parts times_i() const { return {-im, re}; }
  [[nodiscard]] Parts over_i() const { return {im, -re}; }
  [[nodiscard]] Parts scaled(const Operand& factor) const { return {re * factor, im * factor}; }
  [[nodiscard]] Tensor is_infinite() const { return isinf(re) | isinf(im); }
  // Beyond this, 1 is lost beside the square.
  [[nodiscard]] Tensor is_huge() const { return (abs(re) > 1e9) | (abs(im) > 1e9); }
};

Parts parts_of(const Tensor& z);
// Of an operand, which may be real.
Parts parts_of(const ComplexCall& call, std::size_t operand);
Parts choose(const Tensor& condition, const Parts& a, const Parts& b);

Parts exponential(const Parts& z);
Parts exponential_less_one(const Parts& z);
Parts logarithm(const Parts& z);
Parts logarithm_of_one_plus(const Parts& z);
Parts root(const Parts& z);
Parts hyperbolic_sine(const Parts& z);
Parts hyperbolic_cosine(const Parts& z);
Parts hyperbolic_tangent(const Parts& z);
Parts inverse_sine(const Parts& z);
Parts inverse_cosine(const Parts& z);
Parts inverse_hyperbolic_cosine(const Parts& z);
Parts inverse_hyperbolic_tangent(const Parts& z);

// A holomorphic function, with its derivative from the argument `z` and the result `y`.
Tensor holomorphic(const ComplexCall& call, Parts (*value)(const Parts& z),
                   Tensor (*derivative)(const Tensor& z, const Tensor& y));

// The rules of the operations with two operands that take more than a line.
Tensor multiplied(const ComplexCall& call);
Tensor divided(const ComplexCall& call);
Tensor raised(const ComplexCall& call);

}  // namespace frit::ops::complex_math
