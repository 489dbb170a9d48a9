#include "slices.hpp"

#include <algorithm>
#include <numeric>

#include "table.hpp"

namespace frit::aten {

SliceSum SliceSum::of(const Tensor& whole) {
  const std::size_t rank = whole.shape().size();
  return {whole.shape(), {{Shape(rank, 0), Shape(rank, 1), whole}}, whole.numel()};
}

// A gradient may be added to for ever without being read, so the parts have limits.
void SliceSum::add(SliceSum other) {
  constexpr std::size_t most_parts = 4096;
  constexpr Int most_layers = 8;
  std::ranges::move(other.parts, std::back_inserter(parts));
  elements += other.elements;
  if (parts.size() > most_parts ||
      elements > most_layers * std::reduce(shape.begin(), shape.end(), Int{1}, std::multiplies()))
    *this = of(total(contiguous_strides(shape)));
}

void SliceSum::widen(const Shape& larger, std::size_t axis, Int start, Int step, bool inserts) {
  if (parts.size() > 1) *this = of(total(contiguous_strides(shape)));
  Part& part = parts[0];
  if (inserts) {
    part.starts.insert(part.starts.begin() + axis, 0);
    part.steps.insert(part.steps.begin() + axis, 1);
    part.value = expand_dims(part.value, static_cast<Int>(axis));
  }
  part.starts[axis] = start + part.starts[axis] * step;
  part.steps[axis] *= step;
  shape = larger;
}

Tensor SliceSum::total(const Shape& strides) const {
  Tensor wholes;
  std::vector<std::pair<Indices, Tensor>> slices;
  for (const auto& [starts, steps, value] : parts) {
    if (value.shape() == shape) {
      wholes = wholes.defined() ? wholes + value : value;
      continue;
    }
    Indices& indices = slices.emplace_back(Indices(), value).first;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      indices.emplace_back(Slice{starts[axis], starts[axis] + steps[axis] * value.shape()[axis], steps[axis]});
  }
  if (slices.empty()) return detail::copied(wholes);
  const Tensor joined = detail::sum_of_slices(shape, strides, slices);
  return wholes.defined() ? wholes + joined : joined;
}

}  // namespace frit::aten
