#pragma once

#include <functional>

#include "frit/decompositions.hpp"
#include "linalg/faults.hpp"

// What the decompositions of tensors share.
namespace frit::linalg {

// A batch of tensors to be decomposed. They are checked, and scaled so that no square overflows.
struct Modes {
  Modes(std::string_view op, const Tensor& input, std::int64_t batch_axes);

  [[nodiscard]] std::int64_t count() const { return std::ssize(sizes); }
  [[nodiscard]] std::int64_t axis(std::int64_t mode) const { return std::ssize(batch) + mode; }
  // `inner` behind the batch.
  [[nodiscard]] Shape shape(const Shape& inner) const { return factoring::extended(batch, inner); }
  // The matrices whose columns are the vectors along `mode` of `tensor`, which has this batch.
  [[nodiscard]] Tensor unfolded(const Tensor& tensor, std::int64_t mode) const;
  // Each tensor's Frobenius norm, off the tape.
  [[nodiscard]] Tensor norm_of(const Tensor& tensor) const;
  // Undoes the scaling in one part of a decomposition.
  [[nodiscard]] Tensor unscaled(const Tensor& part) const;
  // `given` for each of `wanted` places, from as many or from one.
  [[nodiscard]] Shape ranks(const Shape& given, std::int64_t wanted) const;

  // Repeats `sweep`, which returns the approximation that it has reached, until its error settles.
  Fit iterate(std::int64_t max_iterations, std::optional<double> tolerance, const std::function<Tensor()>& sweep) const;

  std::string_view op;
  Shape batch;
  Shape sizes;
  Tensor x;
  Tensor scale;
};

// The first `count` left singular vectors, completed if the matrix has fewer columns.
Tensor leading_vectors(const Tensor& matrix, std::int64_t count);
// The same from the matrix's SVD. Their gradient allows the other singular values to be equal or zero.
Tensor leading_vectors(const Tensor& matrix, const Svd& parts, std::int64_t count);

}  // namespace frit::linalg
