#include "frit/special.hpp"
#include "special/function.hpp"
#include "special/series.hpp"

namespace frit::special {
namespace {

struct Integrals {
  Expr first_kind;
  Expr weighted;  // Of (c cos(t)^2 + s sin(t)^2) / sqrt(1 - m sin(t)^2), up to pi / 2.
};

// The weights follow the steps of the arithmetic-geometric mean, so nothing cancels.
Integrals integrals(const Expr& m, Expr c, Expr s) {
  Expr arithmetic = 1;
  Expr geometric = sqrt(1 - m);
  // The most negative m takes the most steps.
  for (int step = m.by_width(8, 12); step > 0; --step) {
    const Expr sum = arithmetic + geometric;
    const Expr mean_weight = 0.5 * (c + s);
    s = c * (geometric / sum) + s * (arithmetic / sum);
    c = mean_weight;
    geometric = sqrt(arithmetic * geometric);
    arithmetic = 0.5 * sum;
  }
  const Expr first_kind = pi / (arithmetic + geometric);
  return {.first_kind = first_kind, .weighted = 0.5 * (c + s) * first_kind};
}

Expr ellipk_of(const Expr& m) {
  return where(m == 1, inf, where(m == -inf, 0, integrals(m, 1, 1).first_kind)).with_slope(m, [m] {
    return where(m == 1, inf, integrals(m, 0.5, 0).weighted / (1 - m));
  });
}

Expr ellipe_of(const Expr& m) {
  return where(m == 1, 1, where(m == -inf, inf, integrals(m, 1, 1 - m).weighted)).with_slope(m, [m] {
    return where(m == 1, -inf, integrals(m, 0, -0.5).weighted);
  });
}

}  // namespace

Tensor ellipk(const Tensor& m) {
  static const Function function("ellipk", ellipk_of);
  return function(m);
}

Tensor ellipe(const Tensor& m) {
  static const Function function("ellipe", ellipe_of);
  return function(m);
}

}  // namespace frit::special
