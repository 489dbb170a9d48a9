#pragma once

#include <optional>
#include <vector>

#include "frit/tensor.hpp"

// Decompositions of real and complex tensors with any number of axes, or modes. The first `batch_axes` axes are no
// modes: they hold tensors that are decomposed separately, and come first in every part of the result.
namespace frit::linalg {

/// The Kronecker products of matching columns: [..., m, r] and [..., n, r] give [..., m * n, r].
FRIT_API Tensor khatri_rao(const Tensor& a, const Tensor& b);
/// Multiplies each vector along `axis` by `matrix` [..., new size, old size], whose batch matches the first axes of
/// `x`.
FRIT_API Tensor mode_product(const Tensor& x, const Tensor& matrix, std::int64_t axis);

/// How an iteration ended.
struct Fit {
  double residual = 0;  ///< The norm of the error over that of the tensor; in a batch, the largest.
  std::int64_t iterations = 0;
  bool converged = false;  ///< The last iteration changed no residual by more than the tolerance.
};

struct Tucker {
  Tensor core;
  Tensors factors;              ///< For each mode, [size, rank] with orthonormal columns.
  std::optional<Fit> fit = {};  ///< From `tucker`.
};
struct HosvdOptions {
  std::int64_t batch_axes = 0;
};
/// The higher-order SVD, cut to one rank for each mode, or one for all. Without ranks, it is exact.
FRIT_API Tucker hosvd(const Tensor& x, const Shape& ranks = {}, const HosvdOptions& options = {});

struct TuckerOptions {
  std::int64_t max_iterations = 100;
  std::optional<double> tolerance = {};  ///< By default 1e-6 in single precision, and 1e-12 in double.
  std::int64_t batch_axes = 0;
};
/// Improves on `hosvd` by higher-order orthogonal iteration.
FRIT_API Tucker tucker(const Tensor& x, const Shape& ranks, const TuckerOptions& options = {});

struct Cp {
  Tensor weights;               ///< [rank], real and descending.
  Tensors factors;              ///< For each mode, [size, rank] with columns of length 1.
  std::optional<Fit> fit = {};  ///< From `cp`.
};
struct CpOptions {
  std::int64_t max_iterations = 500;
  std::optional<double> tolerance = {};  ///< By default 1e-6 in single precision, and 1e-12 in double.
  Tensors initial = {};                  ///< The factors to start from; by default each mode's singular vectors.
  std::uint64_t seed = 0;                ///< For the starting columns beyond those.
  std::int64_t batch_axes = 0;
};
/// Fits a sum of `rank` outer products by alternating least squares, which may end in a local minimum.
FRIT_API Cp cp(const Tensor& x, std::int64_t rank, const CpOptions& options = {});

struct TensorTrain {
  Tensors cores;  ///< For each mode, [rank before, size, rank after]. The ranks at both ends are 1.
};
struct TensorTrainOptions {
  Shape max_ranks = {};  ///< One for each pair of neighbouring modes, or one for all; by default no limit.
  double tolerance = 0;  ///< Lowers the ranks as far as this relative error allows.
  std::int64_t batch_axes = 0;
};
/// The tensor train, from one SVD after another. All cores but the last have orthonormal columns.
FRIT_API TensorTrain tensor_train(const Tensor& x, const TensorTrainOptions& options = {});

/// The core times the factors, which act on its last axes.
FRIT_API Tensor reconstruct(const Tucker& parts);
/// The weighted sum of the outer products of the factors' columns.
FRIT_API Tensor reconstruct(const Cp& parts);
/// The product of the cores over their ranks.
FRIT_API Tensor reconstruct(const TensorTrain& parts);

}  // namespace frit::linalg
