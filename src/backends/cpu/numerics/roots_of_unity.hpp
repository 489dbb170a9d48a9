#pragma once

#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <numbers>
#include <vector>

namespace frit::cpu {

// exp(-2 pi i k / n). The quarter turns are taken off exactly, so that the angle loses nothing.
inline std::complex<double> root_of_unity(std::int64_t k, std::int64_t n) {
  const std::int64_t quarters = (8 * k + n) / (2 * n);
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * k - quarters * n) / static_cast<double>(n);
  std::complex<double> root(std::cos(angle), -std::sin(angle));
  for (std::int64_t i = 0; i < quarters % 4; ++i) root = {root.imag(), -root.real()};
  return root;
}

// All n roots, as products from two tables that stay in the cache.
class RootsOfUnity {
 public:
  explicit RootsOfUnity(std::int64_t n) : bits_(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(n))) / 2) {
    for (std::int64_t k = 0; k < (std::int64_t{1} << bits_); ++k) low_.push_back(root_of_unity(k, n));
    for (std::int64_t k = 0; k <= n; k += std::ssize(low_)) high_.push_back(root_of_unity(k, n));
  }

  // For k from 0 to n.
  std::complex<double> operator[](std::int64_t k) const {
    const std::complex<double> a = high_[k >> bits_];
    const std::complex<double> b = low_[k & (std::ssize(low_) - 1)];
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  }

 private:
  int bits_;
  std::vector<std::complex<double>> low_, high_;
};

}  // namespace frit::cpu
