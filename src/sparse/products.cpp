// Products of sparse matrices with dense ones.
#include "ops/recording/axes.hpp"
#include "ops/recording/routine.hpp"
#include "sparse/primitives.hpp"

namespace frit::sparse {
namespace {

using autograd::Backward;
using autograd::if_needed_by;
using kernel::SparseKind;
using ops::beside;
using ops::with_size;

constexpr auto family = kernel::Routine::Family::Sparse;
constexpr ops::RoutineOp product_op("sparse.matmul", family, SparseKind::Product);
constexpr ops::RoutineOp winners_op("sparse.max", family, SparseKind::Winners);
constexpr ops::RoutineOp sampled_op("sparse.sampled_matmul", family, SparseKind::Sampled);

void check_same_device(std::string_view op, const Tensor& a, const Tensor& b) {
  if (a.device() != b.device())
    fail<DeviceError>(op, ": tensors are on ", a.device(), " and ", b.device(), "; move one with to(device)");
}

Tensor real_sampled(const PatternRef& pattern, const Tensor& u, const Tensor& v);

// The values are real. A complex `x` is to the kernel a real one with twice the columns.
Tensor real_product(const PatternRef& pattern, const Tensor& values, const Tensor& x) {
  const Shape shape = with_size(x.shape(), 0, pattern->rows());
  check_shape(product_op.name, shape);
  Tensor y;
  if (pattern->entries() == 0 || x.numel() == 0) {
    y = zeros(shape, beside(x, x.dtype()));
  } else {
    const kernel::SparseLayout& layout = pattern->layout();
    std::vector<ops::Record::Part> parts{{shape, x.dtype()}};
    if (layout.pieces > 0) parts.push_back({with_size(shape, 0, layout.pieces), x.dtype()});
    y = product_op({pattern->structure(x.device()), values, x}, parts, layout.options())[0];
  }
  return autograd::differentiable(product_op.name, y, {values, x}, {if_needed_by(values, x), if_needed_by(x, values)},
                                  [pattern](const Backward& backward) {
                                    if (backward.input == 0)
                                      return real_sampled(pattern, backward.grad, backward.saved[0]);
                                    return real_product(pattern->transposed(),
                                                        transposed_values(pattern, backward.saved[1]), backward.grad);
                                  });
}

// The real part of `sampled_product`.
Tensor real_sampled(const PatternRef& pattern, const Tensor& u, const Tensor& v) {
  const ops::Record::Part part{{pattern->entries()}, component(u.dtype())};
  const Tensor sums = pattern->entries() == 0 || u.numel() == 0
                          ? zeros(part.shape, beside(u, part.dtype))
                          : sampled_op({pattern->structure(u.device()), pattern->entry_rows().on(u.device()), u, v},
                                       {part}, pattern->layout().options())[0];
  return autograd::differentiable(
      sampled_op.name, sums, {u, v}, {if_needed_by(u, v), if_needed_by(v, u)}, [pattern](const Backward& backward) {
        if (backward.input == 0) return real_product(pattern, backward.grad, backward.saved[0]);
        return real_product(pattern->transposed(), transposed_values(pattern, backward.grad), backward.saved[1]);
      });
}

}  // namespace

Tensor product(const PatternRef& pattern, const Tensor& values, const Tensor& x) {
  check_same_device(product_op.name, values, x);
  const DType dtype = result_type(values.dtype(), x.dtype());
  const DType part = component(working_dtype(dtype));
  const Tensor wide = x.to(is_complex(x.dtype()) ? complex_of(part) : part);
  if (!is_complex(values.dtype())) return real_product(pattern, values.to(part), wide).to(dtype);
  const Tensor first = real_product(pattern, real(values).to(part), wide);
  const Tensor second = real_product(pattern, imag(values).to(part), wide);
  if (!is_complex(x.dtype())) return make_complex(first, second);
  return make_complex(real(first) - imag(second), imag(first) + real(second));
}

Tensor sampled_product(const PatternRef& pattern, const Tensor& u, const Tensor& v) {
  check_same_device(sampled_op.name, u, v);
  const DType dtype = inexact(result_type(u.dtype(), v.dtype()));
  const Tensor left = u.to(working_dtype(dtype));
  const Tensor right = v.to(working_dtype(dtype));
  if (!is_complex(dtype)) return real_sampled(pattern, left, right).to(dtype);
  return make_complex(real_sampled(pattern, left, right),
                      real_sampled(pattern, make_complex(imag(left), -real(left)), right));
}

Tensor winners(const PatternRef& pattern, const Tensor& values, const Tensor& x) {
  check_same_device(winners_op.name, values, x);
  const Shape shape = with_size(x.shape(), 0, pattern->rows());
  if (pattern->entries() == 0 || x.numel() == 0) return full(shape, -1, beside(x, int32));
  const DType dtype = working_dtype(result_type(values.dtype(), x.dtype()));
  const kernel::SparseLayout& layout = pattern->layout();
  std::vector<ops::Record::Part> parts{{shape, int32}};
  if (layout.pieces > 0) {
    parts.push_back({with_size(shape, 0, layout.pieces), dtype});
    parts.push_back({with_size(shape, 0, layout.pieces), int32});
  }
  return winners_op({pattern->structure(x.device()), values.detach().to(dtype), x.detach().to(dtype)}, parts,
                    layout.options())[0];
}

Tensor transposed_values(const PatternRef& pattern, const Tensor& values) {
  return take(values, pattern->transposing_order().on(values.device()));
}

Tensor values_or_zero(const Tensor& values, const Tensor& entries) {
  return take(concat({values, zeros({1}, beside(values, values.dtype()))}), entries);
}

Tensor rows_first(const Tensor& x) { return x.ndim() > 2 ? moveaxis(x, -2, 0) : x; }

Tensor rows_back(const Tensor& x) { return x.ndim() > 2 ? moveaxis(x, 0, -2) : x; }

void check_rows(std::string_view op, const Tensor& x, std::int64_t rows, std::string_view what) {
  const std::size_t rank = ops::rank_of(op, x);
  if (rank == 0 || x.size(rank == 1 ? 0 : -2) != rows)
    fail<ShapeError>(op, ": ", what, " must have the shape [", rows, "] or [..., ", rows, ", columns], not ",
                     x.shape());
}

Tensor matmul(const Matrix& a, const Tensor& x) {
  const std::size_t rank = ops::rank_of(product_op.name, x);
  if (rank == 0 || x.size(rank == 1 ? 0 : -2) != a.shape()[1])
    fail<ShapeError>(product_op.name, ": inner sizes differ: ", a.shape(), " and ", x.shape());
  const Matrix rows = a.to(Format::Csr);
  return rows_back(product(pattern_of(rows), rows.values(), rows_first(x)));
}

Tensor matmul(const Tensor& x, const Matrix& a) {
  if (ops::rank_of(product_op.name, x) == 0 || x.size(-1) != a.shape()[0])
    fail<ShapeError>(product_op.name, ": inner sizes differ: ", x.shape(), " and ", a.shape());
  const Matrix columns = a.to(Format::Csc);
  return moveaxis(product(pattern_of(columns), columns.values(), moveaxis(x, -1, 0)), 0, -1);
}

Matrix sampled_matmul(const Matrix& pattern, const Tensor& x, const Tensor& y) {
  constexpr std::string_view op = sampled_op.name;
  if (ops::rank_of(op, x) != 2 || ops::rank_of(op, y) != 2 || x.size(1) != y.size(0) ||
      pattern.shape() != Shape{x.size(0), y.size(1)})
    fail<ShapeError>(op, ": the product of ", x.shape(), " and ", y.shape(), " does not have the shape ",
                     pattern.shape());
  if (pattern.format() == Format::Csc)
    return pattern.with_values(sampled_product(pattern_of(pattern), transpose(y), conj(x)));
  return pattern.with_values(sampled_product(pattern_of(pattern), x, conj(transpose(y))));
}

}  // namespace frit::sparse
