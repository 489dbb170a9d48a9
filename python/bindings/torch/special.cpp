// The special functions that the gradients of `torch.distributions` need.
#include <cmath>
#include <frit/special.hpp>

#include "table.hpp"

namespace frit::aten {
namespace {

// Hurwitz's zeta function for a positive q: nine terms of its sum, and Euler and Maclaurin's formula for the rest.
Tensor zeta_above_zero(const Operand& s, const Operand& q) {
  static const detail::Pointwise series(
      "zeta", "s, q",
      "a = q + 9; w = 1 / (a * a);"
      "t6 = -691 / 1307674368000 + (s + 11) * (s + 12) * w / 74724249600;"
      "t5 = 1 / 47900160 + (s + 9) * (s + 10) * w * t6;"
      "t4 = -1 / 1209600 + (s + 7) * (s + 8) * w * t5;"
      "t3 = 1 / 30240 + (s + 5) * (s + 6) * w * t4;"
      "t2 = -1 / 720 + (s + 3) * (s + 4) * w * t3;"
      "t1 = 1 / 12 + (s + 1) * (s + 2) * w * t2;"
      "last = pow(a, 1 - s);"
      "where(last == 0, 0, last * (1 / (s - 1) + 0.5 / a + s * w * t1))"
      " + pow(q + 8, -s) + pow(q + 7, -s) + pow(q + 6, -s) + pow(q + 5, -s) + pow(q + 4, -s)"
      " + pow(q + 3, -s) + pow(q + 2, -s) + pow(q + 1, -s) + pow(q, -s)");
  return series(s, q);
}

// The terms below zero are those of two sums above it, with the sign (-1)^s.
Tensor zeta(const Tensor& s, const Tensor& q) {
  const Tensor fraction = q - floor(q);
  const Tensor below = (1 - 2 * remainder(s, 2)) * (zeta_above_zero(s, ceil(q) - q) - zeta_above_zero(s, 1 - q));
  const Tensor total = zeta_above_zero(s, where(q > 0, q, fraction)) + where(q > 0, 0, below);
  const Tensor defined = where((q <= 0) & (fraction == 0), INFINITY, where((q < 0) & (s != floor(s)), NAN, total));
  return where(s == 1, INFINITY, where(s < 1, NAN, defined));
}

Tensor polygamma(Int order, const Tensor& given) {
  const DType dtype = floating(given.dtype());
  require(order >= 0 && is_floating(dtype));
  const Tensor x = given.to(accumulated(dtype));
  if (order == 0) return special::digamma(x).to(dtype);
  const auto next = static_cast<double>(order + 1);
  if (order == 1) {
    const Tensor slope = gradient_of(special::digamma, x, ones({}, {x.dtype(), x.device()}));
    return where((x <= 0) & (x == floor(x)), INFINITY, slope).to(dtype);
  }
  return (zeta(full({}, next, {x.dtype(), x.device()}), x) * (std::tgamma(next) * (order % 2 == 1 ? 1 : -1))).to(dtype);
}

// How a draw moves with a parameter while its cumulative probability stays. Far in a tail both slopes vanish.
Tensor implicit_slope(const std::function<Tensor(const Tensor&, const Tensor&)>& probability, const Tensor& parameter,
                      const Tensor& draw) {
  Tensors results;
  const detail::Pullback pullback([&](const Tensors& in) { return Tensors{probability(in[0], in[1])}; },
                                  {parameter, draw}, results);
  const Tensors slopes = pullback({ones_like(results[0])}, {true, true});
  return where(slopes[0] == 0, 0, -slopes[0] / slopes[1]);
}

Tensor widened(const Tensor& x) { return x.to(accumulated(x.dtype())); }

}  // namespace

void add_special(Table& table) {
  table.strides = Strides::LikeInputs;
  table.add("polygamma", polygamma);
  table.add("special_zeta", [](const Value& s, const Value& q) {
    const DType dtype = floating(common_dtype({s, q}));
    require(is_floating(dtype));
    return zeta(widened(s.to(dtype)), widened(q.to(dtype))).to(dtype);
  });
  table.add("special_airy_ai", [](const Tensor& x) { return special::airy(x.to(floating(x.dtype()))).ai; });
  table.add("_standard_gamma_grad", [](const Tensor& concentration, const Tensor& draw) {
    require(concentration.shape() == draw.shape());
    return implicit_slope(special::gammainc, widened(concentration), widened(draw)).to(draw.dtype());
  });
  table.add("_dirichlet_grad", [](const Tensor& draw, const Tensor& concentration, const Tensor& total) {
    require(concentration.shape() == draw.shape());
    const Tensor others = widened(total) - concentration;
    const auto probability = [&](const Tensor& a, const Tensor& x) { return special::betainc(a, others, x); };
    return (implicit_slope(probability, widened(concentration), widened(draw)) / (1 - widened(draw))).to(draw.dtype());
  });
}

}  // namespace frit::aten
