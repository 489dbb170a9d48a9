#pragma once

#include <functional>

#include "frit/linalg.hpp"

// Functions of the square matrices in the last two axes. All but `polar` and `expm` work on the Schur form, on the CPU
// and in double precision. Their result is real for real input, unless the function of one of the matrices is not.
// They raise `LinAlgError` with the batch index where a matrix is not finite or the function is not defined.
namespace frit::linalg {

enum class PolarSide : std::uint8_t {
  Right,  ///< `a = u @ p`.
  Left,   ///< `a = p @ u`.
};
struct PolarOptions {
  PolarSide side = PolarSide::Right;
  bool check = true;
};
struct Polar {
  Tensor u;  ///< It has the shape of `a`, and orthonormal columns or rows.
  Tensor p;  ///< Hermitian and positive semidefinite.
};
/// The polar decomposition of matrices of any shape.
FRIT_API Polar polar(const Tensor& a, const PolarOptions& options = {});

/// The exponential. It waits for the matrices' norms even without `check`, since they decide how many products follow.
FRIT_API Tensor expm(const Tensor& a, const CheckOptions& options = {});
/// The principal logarithm of a matrix that is not singular. A negative eigenvalue gets the angle pi.
FRIT_API Tensor logm(const Tensor& a);
/// The principal square root. A matrix may be singular if its eigenvalue zero is not defective.
FRIT_API Tensor sqrtm(const Tensor& a);
/// The principal power. A whole number is left to `matrix_power`.
FRIT_API Tensor fractional_matrix_power(const Tensor& a, double power);
/// The function that gives each eigenvalue the sign of its real part, which must not be zero.
FRIT_API Tensor signm(const Tensor& a);

/// Maps each element of a complex128 vector on the CPU.
using ScalarFunction = std::function<Tensor(const Tensor&)>;
/// Any function, which must be analytic around defective eigenvalues, and for a gradient around all. The backward pass
/// calls it again, so what it refers to must live until then.
FRIT_API Tensor funm(const Tensor& a, const ScalarFunction& function);

}  // namespace frit::linalg
