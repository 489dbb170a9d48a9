#include "sparse/solvers/basis.hpp"

#include "kernel/backend.hpp"
#include "ops/recording/axes.hpp"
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

// Classical Gram-Schmidt takes all projections in one kernel, and a second round makes up for its rounding. The CPU can
// look whether that is needed, and it seldom is once the last two vectors are out, which hold most of a Krylov step.
void Basis::append(Tensor w) {
  const auto remove = [&](std::int64_t first) {
    const Tensor others = rows_[Slice{first, size_}];
    const Tensor found = projections(others, w);
    w = w - combination(others, found);
    return first == 0 ? found : pad(found, {{first, 0}});
  };
  Tensor size;
  if (size_ > 0) {
    const std::int64_t recent =
        kernel::capabilities(w.device()).is_synchronous ? std::max<std::int64_t>(size_ - 2, 0) : 0;
    Tensor total = remove(recent);
    const Tensor second = remove(0);
    total = total + second;
    size = length(w);
    if (recent > 0 && (length(second) > size).item<bool>()) {
      total = total + remove(0);
      size = length(w);
    }
    coefficients_.set({size_, Slice{0, size_}}, total);
  } else {
    size = length(w);
  }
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
