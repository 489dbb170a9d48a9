#include "sparse/assembly.hpp"

#include <algorithm>

#include "ops/recording/axes.hpp"
#include "sparse/primitives.hpp"

namespace frit::sparse {

Positions read_indices(std::string_view op, std::string_view what, const Tensor& indices, std::int64_t limit) {
  if (ops::rank_of(op, indices) != 1)
    fail<ShapeError>(op, ": ", what, " must be a vector, not shape ", indices.shape());
  if (!is_integer(indices.dtype())) fail<DTypeError>(op, ": ", what, " must be integers, not ", indices.dtype());
  const auto checked = [&]<class T>(T) {
    const std::shared_ptr<const void> memory = indices.to(Device()).to(dtype_of<T>()).host_data();
    const std::span given(static_cast<const T*>(memory.get()), static_cast<std::size_t>(indices.numel()));
    const auto bad = std::ranges::find_if(given, [&](T index) { return index < 0 || index >= limit; });
    if (bad != given.end())
      fail<IndexError>(op, ": ", what, "[", bad - given.begin(), "] is ", *bad, ", which is outside [0, ", limit, ")");
    return Positions(given.begin(), given.end());
  };
  return indices.dtype() == int32 ? checked(std::int32_t{}) : checked(std::int64_t{});
}

void check_matrix_shape(std::string_view op, const Shape& shape, std::int64_t entries) {
  if (shape.size() != 2 || shape[0] < 0 || shape[1] < 0)
    fail<ShapeError>(op, ": a sparse matrix needs two sizes that are not negative, not ", shape);
  check_capacity(op, std::max(shape[0], shape[1]), entries);
}

Tensor checked_values(std::string_view op, const Tensor& values, std::int64_t count) {
  if (ops::node_of(values, op)->shape != Shape{count})
    fail<ShapeError>(op, ": needs a vector of ", count, " values, not shape ", values.shape());
  return values.to(inexact(values.dtype()));
}

Assembly::Assembly(const Positions& rows, const Positions& columns, const Shape& shape, Duplicates duplicates) {
  Positions starts = key_starts(rows, shape[0]);
  Positions order = sorting_order(rows, starts);
  Positions indices;
  Positions firsts;  // Of each entry, in `order`.
  indices.reserve(order.size());
  firsts.reserve(order.size() + 1);
  const auto place = [&](std::int32_t given) { return std::pair(columns[given], given); };
  for (std::int64_t row = 0, begin = 0; row < shape[0]; ++row) {
    const std::int32_t end = starts[row + 1];
    const std::span given(order.begin() + begin, order.begin() + end);
    if (!std::ranges::is_sorted(given, {}, place)) std::ranges::sort(given, {}, place);
    for (auto k = static_cast<std::int32_t>(begin); k < end; ++k) {
      if (duplicates == Duplicates::Summed && k > begin && columns[order[k]] == indices.back()) continue;
      indices.push_back(columns[order[k]]);
      firsts.push_back(k);
    }
    begin = end;
    starts[row + 1] = static_cast<std::int32_t>(indices.size());
  }
  pattern_ = std::make_shared<Pattern>(shape[1], starts, indices);
  if (indices.size() < order.size()) {
    firsts.push_back(static_cast<std::int32_t>(order.size()));
    sums_ = std::make_shared<Pattern>(std::ssize(order), firsts, order);
  } else if (!std::ranges::is_sorted(order)) {
    order_.emplace(order);
  }
}

Tensor Assembly::arrange(const Tensor& values) const {
  if (sums_) return product(sums_, ones(values.shape(), ops::beside(values, component(values.dtype()))), values);
  return order_ ? take(values, order_->on(values.device())) : values;
}

}  // namespace frit::sparse
