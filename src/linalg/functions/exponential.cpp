// Scaling and squaring around the Taylor polynomial of degree 18, which five products give (Bader, Blanes and Casas).
// It solves nothing, and its gradients are those of the products.
#include <algorithm>
#include <array>
#include <cmath>

#include "frit/matrix_functions.hpp"
#include "linalg/operands.hpp"

namespace frit::linalg {
namespace {

using namespace factoring;

// The first, second, third and sixth powers of a matrix, or their weights.
using Powers = std::array<Tensor, 4>;
using Weights = std::array<double, 4>;
constexpr std::array exponents{1, 2, 3, 6};

struct Precision {
  double safe_bits;  // Up to this many in a norm, the sixth power does not overflow.
  double reach;      // The norm up to which the polynomial serves. In float32 cancellation sets it, not truncation.
};

Precision precision_of(const Tensor& a) {
  return component(a.dtype()) == float64 ? Precision{160, 1.09} : Precision{20, 1.5};
}

// 2^-count from its bits, since a GPU's power is not exact.
Tensor halved(const Tensor& count) {
  const bool wide = count.dtype() == float64;
  const Tensor biased = ((wide ? 1023 : 127) - count).to(wide ? int64 : int32);
  return bitcast(bitwise_left_shift(biased, wide ? 52 : 23), count.dtype());
}

Tensor bits_of_norm(const Tensor& a) {
  const Tensor norm = max(sum(abs(a.detach()), -1, {.keepdims = true}), -2, {.keepdims = true});
  return log2(maximum(norm, 1e-30));
}

// Every power beyond the 18th is three sixth powers or more, and up to five factors. For a matrix that is far from
// normal, this bound on their growth is much smaller than its norm.
Tensor halvings_needed(const Powers& powers, double reach) {
  const Tensor growth = (3 * bits_of_norm(powers[3]) + 5 * bits_of_norm(powers[0])) / 23;
  return maximum(ceil(growth - std::log2(reach)), 0);
}

Tensor combined(const Powers& powers, const Weights& weights) {
  Tensor total;
  for (std::size_t i = powers.size(); i-- > 0;) {
    if (weights[i] != 0) total = total.defined() ? total + weights[i] * powers[i] : weights[i] * powers[i];
  }
  return total;
}

// The polynomial is `rest + (p + p0) (q + q0)`, in which the constants' product is its term 1.
Tensor taylor_less_one(const Powers& x) {
  constexpr double q0 = -0.09043168323908105619;
  constexpr double p0 = q0 - 10.9676396052962062593;
  const Tensor q =
      matmul(combined(x, {-0.10036558103014462001, -0.00802924648241156960, -0.00089213849804572995, 0}),
             combined(x, {0, -0.09233646193671185927, -0.01693649390020817171, -0.00001400867981820361})) +
      combined(x, {-0.06764045190713819075, 0.06759613017704596460, 0.02955525704293155274, -0.00001391802575160607});
  const Tensor p = q + combined(x, {1.68015813878906197182, 0.05717798464788655127, -0.00698210122488052084,
                                    0.00003349750170860705});
  const Tensor rest =
      combined(x, {0.39784974949964507614, 1.36783778460411719922, 0.49828962252538267755, -0.00063789819459472330});
  return matmul(p, q) + (rest + p0 * q + q0 * p);
}

// A matrix as `rest` plus a diagonal of ones and zeros. Keeping each one apart until its element has decayed saves the
// digits of a stiff system's slow parts, which scaling has made tiny beside it.
struct Split {
  Tensor rest;
  Tensor ones;  // [..., n, 1].

  [[nodiscard]] Tensor plus_diagonal(const Tensor& column) const {
    return rest + where(identity_for(rest, bool_), column, 0);
  }

  [[nodiscard]] Split squared() const {
    const Tensor kept = where(as_column(real(diagonal(rest.detach()))) < -0.5, 0, ones);
    const Tensor shifted = plus_diagonal(ones - kept);
    return {matmul(shifted, shifted) + shifted * (kept + transpose(kept)), kept};
  }
};

}  // namespace

Tensor expm(const Tensor& a, const CheckOptions& options) {
  Checks checks("expm", options.check);
  Tensor input = square_matrices("expm", a);
  if (input.numel() == 0) return input;
  const Precision precision = precision_of(input);

  const Tensor largest = max(abs(input.detach()), {-2, -1}, {.keepdims = true});
  const Tensor finite = isfinite(largest);
  const Tensor bits = log2(where(finite, maximum(largest, 1), 1)) + std::log2(input.size(-1));
  const Tensor early = maximum(ceil(bits - precision.safe_bits), 0);
  Powers powers{input * halved(early)};
  powers[1] = matmul(powers[0], powers[0]);
  powers[2] = matmul(powers[1], powers[0]);
  powers[3] = matmul(powers[2], powers[2]);
  const Tensor late = where(finite, halvings_needed(powers, precision.reach), 0);
  const Tensor squarings = where(finite, early + late, -1);

  const auto [fewest, most] = std::ranges::minmax(squarings.to(int32).to_vector<int>());
  if (fewest < 0) checks.expect_finite(input);
  for (std::size_t i = 0; i < powers.size() && most > 0; ++i) powers[i] = powers[i] * halved(late * exponents[i]);

  Split result{taylor_less_one(powers), broadcast_to(ones_like(largest), ops::with_size(input.shape(), -1, 1))};
  // A matrix joins as late as it can, so that no discarded square overflows into a gradient.
  for (int left = most; left > 0; --left) {
    const Split next = result.squared();
    if (left <= fewest) {
      result = next;
    } else {
      const Tensor joined = squarings >= left;
      result = {where(joined, next.rest, result.rest), where(joined, next.ones, result.ones)};
    }
  }
  return checks.settled(result.plus_diagonal(result.ones));
}

}  // namespace frit::linalg
