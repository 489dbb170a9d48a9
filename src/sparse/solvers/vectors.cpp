#include "sparse/solvers/vectors.hpp"

#include <array>
#include <charconv>

#include "frit/ops.hpp"

namespace frit::sparse::solvers {

Tensor real_dot(const Tensor& a, const Tensor& b) {
  return sum(is_complex(a.dtype()) ? real(a) * real(b) + imag(a) * imag(b) : a * b, 0);
}

Tensor length(const Tensor& x) {
  const Tensor largest = max(is_complex(x.dtype()) ? maximum(abs(real(x)), abs(imag(x))) : abs(x), 0);
  return largest * sqrt(squared_length(x / where(largest > 0, largest, 1)));
}

double number(const Tensor& x) { return x.dtype() == float32 ? x.item<float>() : x.item<double>(); }

std::string rounded(double value) {
  std::array<char, 32> digits{};
  return {digits.data(),
          std::to_chars(digits.data(), digits.data() + digits.size(), value, std::chars_format::general, 3).ptr};
}

}  // namespace frit::sparse::solvers
