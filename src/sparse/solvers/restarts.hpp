#pragma once

#include "frit/sparse/spectrum.hpp"
#include "sparse/solvers/basis.hpp"

// What the searches for eigenvalues and singular values share. The small projected problems are the host's.
namespace frit::sparse::solvers {

struct Search {
  // Checks the options, for a space of `dimension` and `dtype`.
  Search(std::string_view name, const SvdsOptions& options, std::int64_t dimension, DType dtype, Device device);

  // The larger, the more `value` is wanted.
  [[nodiscard]] double merit(Complex value) const;
  // The positions of `values`, the most wanted first.
  [[nodiscard]] std::vector<std::int64_t> ranking(const Coefficients& values) const;
  // Gives an empty basis its first vector.
  void start(Basis& basis) const;

  std::string_view op;
  std::int64_t wanted;
  Which which;
  Tensor first_vector;
  std::int64_t dimension;
  std::int64_t capacity;  // Of the basis.
  std::int64_t most_restarts;
  double tolerance;
  DType dtype;
  double eps;
};

struct RitzValue {
  Complex value;
  double residual;
};

// A Krylov process that can shrink to its best approximations, and grow again.
class Process {
 public:
  explicit Process(const Search& search) : search_(search) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  virtual ~Process() = default;

  // Restarts until the wanted values have converged, and returns them, the most wanted first.
  Coefficients converge();

  // The largest residual that the tolerance and the rounding so far explain.
  [[nodiscard]] double allowed_residual(Complex value) const;
  // Raises if one of `residuals`, which were computed afresh, is above its limit.
  void verify(const Tensor& residuals, const std::vector<double>& limits) const;

 protected:
  // Fills the basis, and returns the approximations, the most wanted first.
  virtual std::vector<RitzValue> grow() = 0;
  // Keeps the first `count` of them or one more, and returns how many. To `lock` them is to take them for exact, and
  // to go on from a random vector.
  virtual std::int64_t shrink(std::int64_t count, bool lock) = 0;

  // Whether the vector with these coefficients lay in the span of those before it, which is then invariant.
  bool is_exhausted(const Coefficients& coefficients);

  const Search& search_;
  double scale_ = 0;  // The longest product so far.
  std::int64_t restarts_ = 0;

 private:
  [[nodiscard]] bool has_converged(const RitzValue& ritz) const;
};

// The columns of the CPU matrix `a` at the first `count` of `positions`.
Tensor chosen_columns(const Tensor& a, const std::vector<std::int64_t>& positions, std::int64_t count);

// The combinations of `basis` with the columns of `weights`, as columns of length 1.
Tensor unit_columns(const Basis& basis, const Tensor& weights);

// The real parts of `vecdot(left, images)` by columns, where `images` is the operator times the right vectors. That
// gives an eigenvalue or a singular value its first derivative; a second one raises.
Tensor rayleigh_quotients(std::string_view op, const Tensor& left, const Tensor& images);

}  // namespace frit::sparse::solvers
