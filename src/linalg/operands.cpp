#include "linalg/operands.hpp"

#include <limits>
#include "ops/array/matmul.hpp"

namespace frit::linalg::factoring {
namespace {

using autograd::Backward;

Tensor is_not_finite(const Tensor& a) { return any(~isfinite(a.detach()), {-2, -1}); }

// The gradient is NaN there too.
Tensor spoiled(std::string_view op, const Tensor& x, const Tensor& failed) {
  return autograd::differentiable(
      op, where(failed, std::numeric_limits<double>::quiet_NaN(), x.detach()), {x}, {failed},
      [op](const Backward& backward) { return spoiled(op, backward.grad, backward.saved[0]); });
}

Tensors as_parts(Tensors values, std::size_t count, const autograd::TapeRef& joint) {
  for (std::size_t i = 0; i < count; ++i) autograd::attach_part(values[i], joint, i);
  return values;
}

}  // namespace

Tensor matrices(std::string_view op, const Tensor& a) {
  if (ops::rank_of(op, a) < 2) fail<ShapeError>(op, ": needs a matrix or a batch of them, not shape ", a.shape());
  return a.to(working_dtype(a.dtype()));
}

Tensor square_matrices(std::string_view op, const Tensor& a) {
  Tensor result = matrices(op, a);
  if (a.size(-2) != a.size(-1)) fail<ShapeError>(op, ": needs square matrices, not shape ", a.shape());
  return result;
}

Shape batch_of(const Tensor& a, std::int64_t own_axes) { return {a.shape().begin(), a.shape().end() - own_axes}; }

Shape extended(Shape batch, const Shape& own) {
  batch.append(own.begin(), own.end());
  return batch;
}

Shape common_batch(std::string_view op, const Tensor& a, const Tensor& b) {
  Shape batch = batch_of(a);
  broadcast_into(text(op, "'s batch"), batch, batch_of(b));
  return batch;
}

Tensor spread(const Tensor& a, const Shape& batch, std::int64_t own_axes) {
  return broadcast_to(a, extended(batch, Shape(a.shape().end() - own_axes, a.shape().end())));
}

System::System(std::string_view op, const Tensor& matrix, const Tensor& right_side, std::int64_t rows)
    : is_vector(ops::rank_of(op, right_side) == 1) {
  if (right_side.ndim() == 0 || right_side.size(is_vector ? 0 : -2) != rows) {
    fail<ShapeError>(op, ": a right-hand side of shape ", right_side.shape(), " does not fit ", matrix.shape(),
                     "; it needs the shape [", rows, "] or [..., ", rows, ", k]");
  }
  if (matrix.device() != right_side.device())
    fail<DeviceError>(op, ": the matrix is on ", matrix.device(), ", and the right-hand side on ", right_side.device());
  const DType dtype = working_dtype(result_type(matrix.dtype(), right_side.dtype()));
  a = matrix.to(dtype);
  b = (is_vector ? as_column(right_side) : right_side).to(dtype);
  common_batch(op, a, b);
}

std::array<Tensor, 2> pencil(std::string_view op, const Tensor& a, const Tensor& b) {
  const DType dtype = result_type(square_matrices(op, a).dtype(), square_matrices(op, b).dtype());
  if (a.size(-1) != b.size(-1)) fail<ShapeError>(op, ": the matrices differ in size: ", a.shape(), " and ", b.shape());
  if (a.device() != b.device()) fail<DeviceError>(op, ": the matrices are on ", a.device(), " and ", b.device());
  const Shape batch = common_batch(op, a, b);
  return {spread(a.to(dtype), batch), spread(b.to(dtype), batch)};
}

void Checks::add(const Tensor& failed, std::string_view fault, std::string_view subject) {
  entries_.push_back({failed, fault, subject});
}

void Checks::expect_finite(const Tensor& a, std::string_view subject) {
  add(is_not_finite(a), "holds NaN or infinity", subject);
}

void Checks::expect_finite_right_side(const Tensor& b) {
  if (raises_) expect_finite(b, "the right-hand side");
}

Tensor Checks::finite_or_zero(const Tensor& a, std::string_view subject) {
  expect_finite(a, subject);
  return where(per_matrix(entries_.back().failed), 0, a.detach());
}

void Checks::raise_first() {
  const std::vector<Entry> entries = std::exchange(entries_, {});
  Tensor has_failed;
  for (const Entry& entry : entries)
    has_failed = has_failed.defined() ? has_failed | any(entry.failed) : any(entry.failed);
  if (!has_failed.defined() || !has_failed.item<bool>()) return;
  for (const auto& [failed, fault, subject] : entries) {
    const std::vector<bool> flags = failed.to_vector<bool>();
    std::int64_t place = std::find(flags.begin(), flags.end(), true) - flags.begin();
    if (place == failed.numel()) continue;
    Shape index = failed.shape();
    for (std::int64_t axis = failed.ndim() - 1; axis >= 0; --axis) {
      index[axis] = place % failed.size(axis);
      place /= failed.size(axis);
    }
    fail<LinAlgError>(op_, ": ", subject, index.empty() ? "" : text(" at batch index ", index), " ", fault);
  }
}

Tensor Checks::settled(const Tensor& result, std::int64_t own_axes) {
  if (raises_) raise_first();
  if (entries_.empty() || !result.defined()) return result;
  Tensor failed;
  for (const Entry& entry : entries_) failed = failed.defined() ? failed | entry.failed : entry.failed;
  return spoiled(op_, result, reshape(failed, extended(failed.shape(), Shape(own_axes, 1))));
}

Tensors with_joint_gradient(std::string_view op, Tensors results, const Tensor& input, JointRule rule,
                            const Tensors& others) {
  if (!autograd::is_recorded({input})) return results;
  const std::size_t count = results.size();
  SmallVector<Tensor, 2> saved(results.begin(), results.end());
  saved.append(others.begin(), others.end());
  Tensor joint = results[0];
  autograd::attach(joint, op, {autograd::tape_of(input)}, std::move(saved),
                   [count, rule = std::move(rule)](const Backward& backward) {
                     Tensors values(backward.saved.begin(), backward.saved.end());
                     Tensors gradients(backward.parts.begin(), backward.parts.end());
                     gradients.resize(count);
                     return rule(is_grad_enabled() ? as_parts(values, count, backward.node) : values, gradients);
                   });
  autograd::tape_of(joint)->saved_result = 0;
  return as_parts(std::move(results), count, autograd::tape_of(joint));
}

Tensor with_gradient_of(std::string_view op, const Tensor& value, const Tensor& twin) {
  return autograd::differentiable(op, value.detach(), {twin}, {}, autograd::pass_through);
}

Tensor times(const Tensor& a, const Tensor& b) { return ops::exact_matmul(a, b); }

Tensor plus(const Tensor& a, const Tensor& b) {
  if (a.defined() && b.defined()) return a + b;
  return a.defined() ? a : b;
}

Tensor identity_for(const Tensor& a, std::optional<DType> dtype) {
  return eye(a.size(-2), a.size(-1), ops::beside(a, bool_)).to(dtype.value_or(a.dtype()));
}

Tensor diagonal_matrix(const Tensor& vector) {
  return where(eye(vector.size(-1), vector.size(-1), ops::beside(vector, bool_)), as_row(vector), 0);
}

Tensor squared_magnitude(const Tensor& x) {
  return is_complex(x.dtype()) ? square(real(x)) + square(imag(x)) : square(x);
}

Tensor hermitian_from(const Tensor& a, bool lower) {
  const Tensor strict = triangle_of(a.detach(), lower, true);
  return where(identity_for(a, bool_), real(a.detach()), strict + adjoint(strict));
}

}  // namespace frit::linalg::factoring
