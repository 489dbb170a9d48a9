// The hierarchy of algebraic multigrid, and its V-cycle. Polynomial smoothing needs only products, so every device
// runs it in parallel.
#include <numbers>

#include "frit/linalg.hpp"
#include "frit/sparse/preconditioners.hpp"
#include "ops/recording/axes.hpp"
#include "sparse/solvers/aggregation.hpp"
#include "sparse/solvers/operator.hpp"
#include "sparse/solvers/vectors.hpp"

namespace frit::sparse {
namespace {

using namespace solvers;

struct Level {
  Matrix a;
  Tensor inverse_diagonal;
  std::vector<double> weights;  // Of the Jacobi steps that make up the polynomial.
  Matrix prolongation = {};     // It has no columns if nothing is coarser.
  Matrix restriction = {};
};

struct Hierarchy {
  [[nodiscard]] Tensor cycle(const Tensor& b, bool adjoint, std::size_t depth = 0) const {
    if (depth == levels.size()) return frit::matmul(adjoint ? linalg::adjoint(coarsest) : coarsest, b);
    const Level& level = levels[depth];
    const Matrix a = adjoint ? conj(transpose(level.a)) : level.a;
    const Tensor scale = adjoint ? frit::conj(level.inverse_diagonal) : level.inverse_diagonal;
    Tensor x = level.weights[0] * (scale * b);
    const auto smooth = [&](std::size_t first) {
      for (std::size_t i = first; i < level.weights.size(); ++i)
        x = x + level.weights[i] * (scale * (b - matmul(a, x)));
    };
    smooth(1);
    if (level.prolongation.shape()[1] > 0)
      x = x + matmul(level.prolongation, cycle(matmul(level.restriction, b - matmul(a, x)), adjoint, depth + 1));
    smooth(0);
    return x;
  }

  std::vector<Level> levels;
  Tensor coarsest;  // Its dense pseudo-inverse.
};

// The inverse roots of the Chebyshev polynomial that is smallest on the part of the spectrum that coarse levels miss.
std::vector<double> chebyshev_weights(double radius, std::int64_t degree) {
  const double lowest = radius / 8;
  std::vector<double> weights;
  for (std::int64_t i = 0; i < degree; ++i) {
    const double node = std::cos(std::numbers::pi * (static_cast<double>(i) + 0.5) / static_cast<double>(degree));
    weights.push_back(2 / (radius + lowest + (radius - lowest) * node));
  }
  return weights;
}

// Zero where the diagonal is only rounding, as for an aggregate that covers a whole component of a singular matrix.
template <class T>
std::vector<T> inverted(std::vector<T> diagonal, const std::vector<double>& weights, double noise) {
  for (std::size_t i = 0; i < diagonal.size(); ++i) {
    if (weights.empty() && diagonal[i] == T{}) fail<LinAlgError>("amg: the diagonal is zero in row ", i);
    diagonal[i] = weights.empty() || std::abs(diagonal[i]) > noise * weights[i] ? 1.0 / diagonal[i] : T{};
  }
  return diagonal;
}

// A pseudo-inverse also serves the singular matrices of pure Neumann problems.
template <class T>
Tensor dense_inverse(const HostMatrix<T>& a, const std::vector<T>& inverse_diagonal, double noise) {
  const std::int64_t size = a.rows();
  std::vector<T> dense(size * size);
  for (int i = 0; i < size; ++i) {
    for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) dense[i * size + a.indices[k]] = a.values[k];
  }
  const TensorOptions host{.device = Device()};
  const Tensor scale = sqrt(frit::abs(asarray(inverse_diagonal, host)));
  const Tensor scales = expand_dims(scale, 1) * scale;
  return scales * linalg::pinv(scales * asarray(dense, {size, size}, host), {.rtol = noise});
}

template <class T>
Hierarchy build(const Matrix& given, const AmgOptions& options) {
  const DType dtype = widened(given.dtype());
  const auto placed = [&](const Tensor& x) { return x.to(dtype).to(given.device()); };
  const double noise = 10 * finfo(dtype).eps;
  Hierarchy hierarchy;
  HostMatrix<T> a = HostMatrix<T>::download("amg", given);
  std::vector<T> inverse_diagonal = inverted(a.diagonal(), {}, noise);
  while (a.rows() > options.max_coarse) {
    const double radius = jacobi_radius(a, inverse_diagonal);
    const Matrix matrix = hierarchy.levels.empty()
                              ? given.with_values(given.values().detach()).to(Format::Csr).to(dtype)
                              : a.upload(given);
    Level& level = hierarchy.levels.emplace_back(Level{matrix, placed(asarray(inverse_diagonal, {.device = Device()})),
                                                       chebyshev_weights(radius, options.degree)});
    const Coarsening<T> coarsening = coarsen(a, inverse_diagonal, radius, options.theta);
    if (coarsening.prolongation.columns == 0) return hierarchy;
    const HostMatrix<T> restriction = coarsening.prolongation.adjoint();
    level.prolongation = coarsening.prolongation.upload(given);
    level.restriction = restriction.upload(given);
    a = restriction.times(a).times(coarsening.prolongation);
    inverse_diagonal = inverted(a.diagonal(), coarsening.weights, noise);
  }
  // Each coarse entry has gathered the rounding of many fine ones.
  const double gathered = std::sqrt(static_cast<double>(given.shape()[0] + 1) / (a.rows() + 1));
  hierarchy.coarsest = placed(dense_inverse(a, inverse_diagonal, noise * gathered));
  return hierarchy;
}

}  // namespace

LinearOperator amg(const Matrix& a, const AmgOptions& options) {
  require_square("amg", a.shape());
  if (!(options.theta >= 0) || options.theta > 1)
    fail<ValueError>("amg: theta must lie between 0 and 1, not ", options.theta);
  if (options.max_coarse < 1) fail<ValueError>("amg: max_coarse must be at least 1, not ", options.max_coarse);
  if (options.degree < 1 || options.degree > 8)
    fail<ValueError>("amg: the degree must lie between 1 and 8, not ", options.degree);
  const PlainArithmetic guard;
  const auto hierarchy =
      std::make_shared<const Hierarchy>(with_host_type(a.dtype(), [&]<class T>(T) { return build<T>(a, options); }));
  return inverse_like(
      a, [hierarchy](const Tensor& r) { return hierarchy->cycle(r, false); },
      [hierarchy](const Tensor& r) { return hierarchy->cycle(r, true); }, false);
}

}  // namespace frit::sparse
