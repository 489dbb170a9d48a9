#include "backends/codegen/numerics/butterfly.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "backends/codegen/module.hpp"
#include "core/text.hpp"

namespace frit::codegen {
namespace {

double angle_of(std::size_t k, std::size_t n) {
  return -2 * std::numbers::pi * static_cast<double>(k % n) / static_cast<double>(n);
}

}  // namespace

std::string ButterflyWriter::cosine(std::size_t k, std::size_t n) const {
  return literal(std::cos(angle_of(k, n)), dtype_);
}
std::string ButterflyWriter::sine(std::size_t k, std::size_t n) const {
  return literal(std::sin(angle_of(k, n)), dtype_);
}

std::string ButterflyWriter::let(const std::string& expression) {
  std::string name = text("t", names_++);
  statement(text("let ", name, " = ", expression, ";"));
  return name;
}

// Terms k and n - k share their cosines' sum and their sines' sum.
ButterflyWriter::Terms ButterflyWriter::transform_odd(const Terms& terms) {
  const std::size_t n = terms.size();
  Terms sums(1);
  Terms differences(1);
  Terms result(n, terms[0]);
  for (std::size_t j = 1; j <= n / 2; ++j) {
    sums.push_back(let(text(terms[j], " + ", terms[n - j])));
    differences.push_back(let(text("times_minus_i(", terms[n - j], " - ", terms[j], ")")));
    result[0] = let(text(result[0], " + ", sums[j]));
  }
  for (std::size_t k = 1; k <= n / 2; ++k) {
    std::string even = terms[0];
    std::string odd;
    for (std::size_t j = 1; j <= n / 2; ++j) {
      even += text(" + ", sums[j], " * ", cosine(j * k, n));
      odd += text(j == 1 ? "" : " + ", differences[j], " * ", sine(j * k, n));
    }
    even = let(even);
    odd = let(odd);
    result[k] = let(text(even, " + ", odd));
    result[n - k] = let(text(even, " - ", odd));
  }
  return result;
}

ButterflyWriter::Terms ButterflyWriter::transform(const Terms& terms) {
  const std::size_t n = terms.size();
  if (n % 2 == 1) return transform_odd(terms);
  Terms even;
  Terms odd;
  for (std::size_t j = 0; j < n; ++j) (j % 2 == 0 ? even : odd).push_back(terms[j]);
  even = transform(even);
  odd = transform(odd);
  Terms result(n);
  for (std::size_t k = 0; k < n / 2; ++k) {
    if (4 * k == n) {
      odd[k] = let(text("times_minus_i(", odd[k], ")"));
    } else if (k > 0) {
      odd[k] = let(text("times(", odd[k], ", vec2(", cosine(k, n), ", ", sine(k, n), "))"));
    }
    result[k] = let(text(even[k], " + ", odd[k]));
    result[k + n / 2] = let(text(even[k], " - ", odd[k]));
  }
  return result;
}

// Only the powers of two are worked out, so any other is at most three products away from exact.
void ButterflyWriter::turn(Terms& terms, const std::function<std::string(std::size_t)>& root) {
  Terms powers(terms.size());
  for (std::size_t k = 1; k < terms.size(); ++k) {
    const std::size_t high = std::bit_floor(k);
    powers[k] = let(k == high ? root(k) : text("times(", powers[high], ", ", powers[k - high], ")"));
    terms[k] = let(text("times(", terms[k], ", ", powers[k], ")"));
  }
}

}  // namespace frit::codegen
