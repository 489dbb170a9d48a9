// The product of two sparse matrices: the host finds its pattern, and the device its values.
#include <algorithm>

#include "ops/recording/axes.hpp"
#include "ops/recording/routine.hpp"
#include "sparse/primitives.hpp"

namespace frit::sparse {
namespace {

constexpr ops::RoutineOp masked_op("sparse.matmul", kernel::Routine::Family::Sparse, kernel::SparseKind::Masked);

PatternRef product_pattern(const Pattern& a, const Pattern& b) {
  const std::span<const std::int32_t> inner = a.indices();
  const std::span<const std::int32_t> b_starts = b.starts();
  const std::span<const std::int32_t> b_indices = b.indices();
  Positions starts{0};
  Positions indices;
  Positions last_row(b.columns(), -1);
  starts.reserve(a.rows() + 1);
  indices.reserve(2 * (a.entries() + b.entries()));
  for (std::int32_t row = 0; row < a.rows(); ++row) {
    for (std::int32_t k = a.starts()[row]; k < a.starts()[row + 1]; ++k) {
      for (std::int32_t j = b_starts[inner[k]]; j < b_starts[inner[k] + 1]; ++j) {
        if (std::exchange(last_row[b_indices[j]], row) != row) indices.push_back(b_indices[j]);
      }
    }
    check_capacity(masked_op.name, std::max(a.rows(), b.columns()), std::ssize(indices));
    std::sort(indices.begin() + starts.back(), indices.end());
    starts.push_back(static_cast<std::int32_t>(indices.size()));
  }
  return std::make_shared<Pattern>(b.columns(), starts, indices);
}

Tensor record(const Matrix& a, const Matrix& b, const Pattern& wanted) {
  const Device device = a.device();
  const ops::Record::Part part{{wanted.entries()}, a.dtype()};
  if (wanted.entries() == 0 || a.nnz() == 0 || b.nnz() == 0) return zeros(part.shape, {part.dtype, device});
  const NoGrad off_the_tape;
  const bool by_rows = kernel::capabilities(device).walks_sparse_rows;
  const Matrix left = a.to(Format::Csr);
  const Matrix right = b.to(by_rows ? Format::Csr : Format::Csc);
  const kernel::MaskedSizes sizes{wanted.rows(), wanted.columns(), pattern_of(right)->rows(),
                                  std::min(pattern_of(left)->longest_row(), pattern_of(right)->longest_row())};
  const Tensor structure = wanted.structure(device);
  return masked_op({pattern_of(left)->structure(device), left.values(), pattern_of(right)->structure(device),
                    right.values(), structure, by_rows ? structure : wanted.entry_rows().on(device)},
                   {part}, sizes.options())[0];
}

// The entries of a b that `wanted` has, for real matrices of one dtype. Its derivatives are such products too.
Tensor masked_product(const Matrix& a, const Matrix& b, const PatternRef& wanted) {
  const auto rule = [wanted, left = pattern_of(a), right = pattern_of(b),
                     formats = std::array{a.format(), b.format()}](const autograd::Backward& backward) {
    const Matrix gradient = MatrixAccess::make(wanted, backward.grad);
    const std::size_t own = backward.input;
    const Matrix other = transpose(MatrixAccess::make(own == 0 ? right : left, backward.saved[own], formats[1 - own]));
    const Matrix& first = own == 0 ? gradient : other;
    const Matrix& second = own == 0 ? other : gradient;
    const PatternRef& pattern = own == 0 ? left : right;
    return formats[own] == Format::Csc ? masked_product(transpose(second), transpose(first), pattern)
                                       : masked_product(first, second, pattern);
  };
  return autograd::differentiable(
      masked_op.name, record(a, b, *wanted), {a.values(), b.values()},
      {autograd::if_needed_by(a.values(), b.values()), autograd::if_needed_by(b.values(), a.values())}, rule);
}

}  // namespace

Matrix matmul(const Matrix& a, const Matrix& b) {
  if (a.shape()[1] != b.shape()[0])
    fail<ShapeError>(masked_op.name, ": inner sizes differ: ", a.shape(), " and ", b.shape());
  if (a.device() != b.device())
    fail<DeviceError>(masked_op.name, ": matrices are on ", a.device(), " and ", b.device(),
                      "; move one with to(device)");
  const auto by_rows = [](const Matrix& m) {
    return m.format() == Format::Csc ? pattern_of(m)->transposed() : pattern_of(m);
  };
  const PatternRef pattern = product_pattern(*by_rows(a), *by_rows(b));
  const DType dtype = result_type(a.dtype(), b.dtype());
  const DType part = component(working_dtype(dtype));
  const auto times = [&](Tensor (*of_a)(const Tensor&), Tensor (*of_b)(const Tensor&)) {
    return masked_product(a.with_values(of_a(a.values()).to(part)), b.with_values(of_b(b.values()).to(part)), pattern);
  };
  if (!is_complex(dtype)) return MatrixAccess::make(pattern, times(real, real).to(dtype));
  if (!is_complex(a.dtype())) return MatrixAccess::make(pattern, make_complex(times(real, real), times(real, imag)));
  if (!is_complex(b.dtype())) return MatrixAccess::make(pattern, make_complex(times(real, real), times(imag, real)));
  return MatrixAccess::make(pattern,
                            make_complex(times(real, real) - times(imag, imag), times(real, imag) + times(imag, real)));
}

}  // namespace frit::sparse
