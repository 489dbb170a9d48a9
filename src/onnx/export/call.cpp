#include "onnx/export/call.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "core/shape.hpp"

namespace frit::onnx::exporting {

DType ExportContext::working_dtype() const { return dtype() == float16 ? float16 : widened(dtype()); }

std::int64_t ExportContext::fixed(Size size) const {
  if (!size.is_fixed()) throw Unsupported{step.name + " with an argument that follows the batch size"};
  return size.constant;
}

double ExportContext::real(std::size_t i) const {
  if (const std::optional<Size>& size = numbers_.scalars[i]) return static_cast<double>(fixed(*size));
  return step.scalars[i].as<double>();
}

bool ExportContext::has_fixed_scalars() const {
  return std::ranges::none_of(numbers_.scalars, &std::optional<Size>::has_value);
}

Wire ExportContext::scalar(std::size_t i, DType as) const {
  if (const std::optional<Size>& size = numbers_.scalars[i]) return graph.scalar(*size, as);
  return graph.scalar(step.scalars[i], as);
}

Integers ExportContext::axes_in(AxisMask mask) const {
  Integers found;
  for (std::int64_t axis = 0; axis < input_rank(0); ++axis) {
    if (has_axis(mask, axis)) found.push_back(axis);
  }
  return found;
}

}  // namespace frit::onnx::exporting
