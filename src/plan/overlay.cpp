#include "plan/overlay.hpp"

#include <algorithm>

namespace frit::plan {
namespace {

// The region's strides make a number system, in which a position has one digit for each.
struct Digit {
  std::int64_t unit;
  std::int64_t base = INT64_MAX;
  int axis = -1;  // Of the region. If it has no stride of 1, the last digit has none.
};
using Digits = SmallVector<Digit, 8>;

std::optional<Digits> digits_of(const Value& region) {
  Digits digits;
  for (int axis = 0; axis < std::ssize(region.shape); ++axis) {
    if (region.shape[axis] > 1) digits.push_back({.unit = std::abs(region.strides[axis]), .axis = axis});
  }
  std::ranges::sort(digits, std::ranges::greater(), &Digit::unit);
  if (digits.empty() || digits.back().unit > 1) digits.push_back({.unit = 1});
  if (digits.back().unit == 0) return std::nullopt;
  for (std::size_t i = 1; i < digits.size(); ++i) {
    if (digits[i - 1].unit % digits[i].unit != 0) return std::nullopt;
    digits[i].base = digits[i - 1].unit / digits[i].unit;
  }
  return digits;
}

// The digit that a step of `stride` changes.
const Digit& changed_by(const Digits& digits, std::int64_t stride) {
  return *std::ranges::find_if(digits, [&](const Digit& digit) { return digit.unit <= std::abs(stride); });
}

// One digit of the positions that `layout` addresses, if it never carries into the next.
std::optional<Affine> digit_of(const Value& layout, const Digits& digits, const Digit& digit) {
  Affine result{layout.offset.constant / digit.unit % digit.base, Strides(layout.shape.size(), 0)};
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    const std::int64_t stride = layout.strides[axis];
    if (layout.shape[axis] == 1 || stride == 0 || &changed_by(digits, stride) != &digit) continue;
    if (stride % digit.unit != 0) return std::nullopt;
    result.strides[axis] = stride / digit.unit;
  }
  const auto [least, greatest] = result.range(layout.shape);
  return least >= 0 && greatest < digit.base ? std::optional(result) : std::nullopt;
}

void split_axis(Step& step, std::size_t axis, std::int64_t inner) {
  step.shape[axis] /= inner;
  step.shape.insert(step.shape.begin() + axis + 1, inner);
  for (std::vector<Value>* values : {&step.inputs, &step.outputs}) {
    for (Value& value : *values) {
      const std::int64_t stride = value.strides[axis];
      value.shape = step.shape;
      value.strides.insert(value.strides.begin() + axis, stride * inner);
    }
  }
}

}  // namespace

std::pair<std::int64_t, std::int64_t> Affine::range(const Shape& shape) const {
  std::pair ends(start, start);
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    (strides[axis] < 0 ? ends.first : ends.second) += strides[axis] * (shape[axis] - 1);
  return ends;
}

void Overlay::split_axes(Step& reader, std::size_t input, const Value& region) {
  const std::optional<Digits> digits = digits_of(region);
  for (std::size_t axis = reader.shape.size(); digits && axis-- > 0;) {
    const std::int64_t stride = std::abs(reader.inputs[input].strides[axis]);
    if (stride == 0) continue;
    const Digit& digit = changed_by(*digits, stride);
    if (&digit == digits->begin() || digit.unit * digit.base % stride != 0) continue;
    const std::int64_t inner = digit.unit * digit.base / stride;
    if (reader.shape[axis] <= inner || reader.shape[axis] % inner != 0) continue;
    split_axis(reader, axis++, inner);  // The outer part is looked at again.
  }
}

std::optional<Overlay> Overlay::of(const Value& read, const Value& region) {
  const std::optional<Digits> digits = digits_of(region);
  if (!digits) return std::nullopt;
  Overlay result;
  result.shape_ = read.shape;
  result.coordinates_.resize(region.shape.size(), {0, Strides(read.shape.size(), 0)});
  for (const Digit& digit : *digits) {
    std::optional<Affine> coordinate = digit_of(read, *digits, digit);
    const std::optional<Affine> written = digit_of(region, *digits, digit);
    if (!coordinate || !written) return std::nullopt;
    const std::int64_t direction = digit.axis < 0 ? 1 : written->strides[digit.axis];
    const std::int64_t size = digit.axis < 0 ? 1 : region.shape[digit.axis];
    if (direction == 0) return std::nullopt;
    coordinate->start = (coordinate->start - written->start) * direction;
    for (std::int64_t& stride : coordinate->strides) stride *= direction;
    const auto [least, greatest] = coordinate->range(read.shape);
    result.is_disjoint_ = result.is_disjoint_ || greatest < 0 || least >= size;
    if (least < 0 || greatest >= size) result.bounds_.push_back({*coordinate, size});
    if (digit.axis >= 0) result.coordinates_[digit.axis] = std::move(*coordinate);
  }
  return result;
}

Value Overlay::moved(Value value) const {
  const Strides strides = std::exchange(value.strides, Strides(shape_.size(), 0));
  value.shape = shape_;
  for (std::size_t from = 0; from < strides.size(); ++from) {
    const Affine& coordinate = coordinates_[from];
    value.offset.constant += coordinate.start * strides[from];
    for (std::size_t to = 0; to < shape_.size(); ++to) value.strides[to] += coordinate.strides[to] * strides[from];
  }
  return value;
}

}  // namespace frit::plan
