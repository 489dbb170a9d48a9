#pragma once

#include "frit/autocast.hpp"
#include "frit/linalg.hpp"
#include "ops/recording/axes.hpp"

// What the factorizations share: checks of their arguments and results, and small operations on batches of matrices.
namespace frit::linalg::factoring {

// The dtype that `dtype` is factored in.
constexpr DType working_dtype(DType dtype) { return is_inexact(dtype) ? widened(dtype) : float32; }
constexpr double epsilon_of(DType dtype) { return component(dtype) == float64 ? 0x1p-52 : 0x1p-23; }

// `a` in its working dtype. They raise if it has the wrong shape.
Tensor matrices(std::string_view op, const Tensor& a);
Tensor square_matrices(std::string_view op, const Tensor& a);

Shape batch_of(const Tensor& a, std::int64_t own_axes = 2);
Shape extended(Shape batch, const Shape& own);
Shape common_batch(std::string_view op, const Tensor& a, const Tensor& b);
// `a` with the batch axes `batch`.
Tensor spread(const Tensor& a, const Shape& batch, std::int64_t own_axes = 2);

// A matrix and a right-hand side with `rows` rows, in their common dtype. A vector becomes one column.
struct System {
  System(std::string_view op, const Tensor& matrix, const Tensor& right_side, std::int64_t rows);
  // A solution with the axes that the right-hand side had.
  [[nodiscard]] Tensor shaped(const Tensor& x) const { return is_vector ? squeeze(x, -1) : x; }

  Tensor a, b;
  bool is_vector;
};

// Two square matrices of one shape and dtype, for a generalized problem.
std::array<Tensor, 2> pencil(std::string_view op, const Tensor& a, const Tensor& b);

// Collects what may have gone wrong with each matrix. The first kind that was added explains the later ones.
class Checks {
 public:
  Checks(std::string_view op, bool raises) : op_(op), raises_(raises) {}

  [[nodiscard]] bool raises() const { return raises_; }
  // `failed` has a batch's shape.
  void add(const Tensor& failed, std::string_view fault, std::string_view subject = "the matrix");
  void expect_finite(const Tensor& a, std::string_view subject = "the matrix");
  // Unchecked, a NaN there spoils only what depends on it.
  void expect_finite_right_side(const Tensor& b);
  // `a` with zeros for the matrices that are not finite, since an iteration might never end on those.
  Tensor finite_or_zero(const Tensor& a, std::string_view subject = "the matrix");
  void expect_convergence(const Tensor& info) { add(info != 0, "made the iteration fail to converge"); }

  // Waits and raises, or else gives `result` with NaN for each failed matrix.
  Tensor settled(const Tensor& result, std::int64_t own_axes = 2);

 private:
  struct Entry {
    Tensor failed;
    std::string_view fault, subject;
  };

  void raise_first();

  std::string_view op_;
  bool raises_;
  std::vector<Entry> entries_;
  Autocast full_precision_{std::nullopt};
};

// `rule(saved, gradients)`: `saved` holds the results and then the other values, and an unused result's gradient is
// undefined.
using JointRule = std::function<Tensor(std::span<const Tensor> saved, const Tensors& gradients)>;
// `results`, with one rule for their derivative by `input`.
Tensors with_joint_gradient(std::string_view op, Tensors results, const Tensor& input, JointRule rule,
                            const Tensors& others = {});

// `value`, with the gradient of the equal `twin`.
Tensor with_gradient_of(std::string_view op, const Tensor& value, const Tensor& twin);

// `matmul`, whatever the autocast mode of a backward pass.
Tensor times(const Tensor& a, const Tensor& b);
// A sum in which undefined tensors are zeros.
Tensor plus(const Tensor& a, const Tensor& b);

inline Tensor rows_of(const Tensor& a, Slice range) { return a[{ellipsis, range, Slice{}}]; }
inline Tensor columns_of(const Tensor& a, Slice range) { return a[{ellipsis, range}]; }
inline Tensor as_row(const Tensor& vector) { return expand_dims(vector, -2); }
inline Tensor as_column(const Tensor& vector) { return expand_dims(vector, -1); }
inline Tensor per_matrix(const Tensor& number) { return as_column(as_column(number)); }
inline Tensor triangle_of(const Tensor& a, bool lower, bool strict = false) {
  return lower ? tril(a, strict ? -1 : 0) : triu(a, strict ? 1 : 0);
}
// The identity of the size of `a`'s matrices, without a batch.
Tensor identity_for(const Tensor& a, std::optional<DType> dtype = {});
Tensor diagonal_matrix(const Tensor& vector);
Tensor squared_magnitude(const Tensor& x);
// The Hermitian matrix of which `a` holds one triangle, off the tape.
Tensor hermitian_from(const Tensor& a, bool lower);

}  // namespace frit::linalg::factoring
