#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "frit/sparse.hpp"

namespace frit::sparse {

struct OperatorState;
struct OperatorAccess;

/// A linear map from a vector to a vector.
using LinearFunction = std::function<Tensor(const Tensor&)>;

struct OperatorOptions {
  LinearFunction rmatvec = {};        ///< The conjugate transpose; by default the derivative of `matvec`.
  std::optional<DType> dtype = {};    ///< By default that of the function's result for float32 zeros.
  std::optional<Device> device = {};  ///< By default `default_device()`.
};

/// A matrix that is known by its products with vectors. It is immutable, and copies are cheap.
class FRIT_API LinearOperator {
 public:
  /// The products of a sparse matrix.
  LinearOperator(const Matrix& a);
  /// The products of a dense matrix.
  LinearOperator(const Tensor& a);
  /// The products that `matvec` computes. What it refers to must live as long as the operator, and as any result whose
  /// gradient is still to be taken. A real operator's function gets only real vectors.
  LinearOperator(const Shape& shape, LinearFunction matvec, const OperatorOptions& options = {});

  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Device device() const;

  /// The product with a vector, or with each column of a matrix.
  [[nodiscard]] Tensor matvec(const Tensor& x) const;
  /// `adjoint().matvec(x)`.
  [[nodiscard]] Tensor rmatvec(const Tensor& x) const;
  /// The conjugate transpose.
  [[nodiscard]] LinearOperator adjoint() const;

 private:
  friend struct OperatorAccess;
  explicit LinearOperator(std::shared_ptr<const OperatorState> state);

  std::shared_ptr<const OperatorState> state_;
};

}  // namespace frit::sparse
