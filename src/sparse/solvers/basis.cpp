#include "sparse/solvers/basis.hpp"

#include "ops/axes.hpp"
#include "sparse/solvers/host_matrix.hpp"
#include "sparse/solvers/vectors.hpp"

namespace frit::sparse::solvers {
namespace {

// As reductions, these fuse with what follows, and never round to TF32.
Tensor projections(const Tensor& rows, const Tensor& w) { return sum(conj(rows) * w, 1); }
Tensor combination(const Tensor& rows, const Tensor& weights) { return sum(expand_dims(weights, 1) * rows, 0); }

}  // namespace

Tensor on_host(const Coefficients& values, const Shape& shape, DType like) {
  const Tensor tensor = asarray(values, shape, {.device = Device()});
  return is_complex(like) ? tensor : real(tensor);
}

double length_of(const Coefficients& values) {
  double total = 0;
  for (const Complex value : values) total = std::hypot(total, std::abs(value));
  return total;
}

Basis::Basis(std::int64_t capacity, std::int64_t length, DType dtype, Device device)
    : rows_(zeros({capacity, length}, {dtype, device})), coefficients_(zeros({capacity, capacity}, {dtype, device})) {}

// Classical Gram-Schmidt takes all projections in one kernel, and doing it twice makes up for its rounding.
void Basis::append(Tensor w) {
  if (size_ > 0) {
    const Tensor others = rows_[Slice{0, size_}];
    const Tensor first = projections(others, w);
    w = w - combination(others, first);
    const Tensor second = projections(others, w);
    w = w - combination(others, second);
    coefficients_.set({size_, Slice{0, size_}}, first + second);
  }
  const Tensor size = length(w);
  coefficients_.set({size_, size_}, size.to(w.dtype()));
  last_ = w / where(size > 0, size, 1);
  rows_.set(size_++, last_);
}

void Basis::append_random() {
  append(asarray(scattered(rows_.size(1), ++draws_), {.device = Device()}).to(rows_.dtype()).to(rows_.device()));
}

void Basis::truncate(std::int64_t size) {
  size_ = size;
  last_ = size == 0 ? Tensor() : contiguous(rows_[size - 1]);
}

std::vector<Coefficients> Basis::coefficients(std::int64_t first) const {
  const Coefficients table = coefficients_[Slice{first, size_}].to_vector<Complex>();
  std::vector<Coefficients> found;
  for (std::int64_t i = first; i < size_; ++i) {
    const auto row = table.begin() + (i - first) * coefficients_.size(1);
    found.emplace_back(row, row + i + 1);
  }
  return found;
}

Tensor Basis::combine(const Tensor& weights) const {
  const DType dtype = is_complex(weights.dtype()) ? complex_of(rows_.dtype()) : component(rows_.dtype());
  const Tensor here = weights.to(dtype).to(rows_.device());
  const Tensor used = rows_[Slice{0, weights.size(-1)}];
  return weights.ndim() == 1 ? combination(used, here) : matmul(here, used);
}

void Basis::rotate(const Tensor& weights) {
  rows_.set(Slice{0, weights.size(0)}, combine(weights));
  truncate(weights.size(0));
}

}  // namespace frit::sparse::solvers
