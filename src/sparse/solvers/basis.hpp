#pragma once

#include <complex>
#include <vector>

#include "frit/tensor.hpp"

namespace frit::sparse::solvers {

using Complex = std::complex<double>;
using Coefficients = std::vector<Complex>;

// A CPU tensor in double precision, without the imaginary parts if `like` is real.
Tensor on_host(const Coefficients& values, const Shape& shape, DType like);

double length_of(const Coefficients& values);

// Orthonormal vectors on a device. Only `coefficients` waits for a GPU.
class Basis {
 public:
  Basis(std::int64_t capacity, std::int64_t length, DType dtype, Device device);

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] const Tensor& last() const { return last_; }

  // Appends the direction of what the others leave of `w`.
  void append(Tensor w);
  // Appends a pseudo-random direction, without a draw from the user's generator.
  void append_random();
  void truncate(std::int64_t size);

  // For each vector from `first` on, what `append` was given, in terms of the vectors up to that one.
  [[nodiscard]] std::vector<Coefficients> coefficients(std::int64_t first) const;

  // The combination of the first vectors with a vector of `weights`, or with each row of a matrix.
  [[nodiscard]] Tensor combine(const Tensor& weights) const;
  // Keeps only the combinations with the orthonormal rows of `weights`.
  void rotate(const Tensor& weights);

 private:
  Tensor rows_;
  Tensor coefficients_;
  Tensor last_;
  std::int64_t size_ = 0;
  std::uint64_t draws_ = 0;
};

}  // namespace frit::sparse::solvers
