#pragma once

#include "plan/steps.hpp"

namespace frit::plan {

// A complex value with a last axis of 2, if its parts lie side by side in one storage.
inline std::optional<Value> as_pairs(const Value& real, const Value& imaginary) {
  kernel::Offset next = real.offset;
  ++next.constant;
  if (real.source != Value::Source::Storage || imaginary.source != real.source || imaginary.id != real.id ||
      !same_layout(real.shape, real.strides, imaginary.strides) || imaginary.offset != next)
    return {};
  Value pairs = real;
  pairs.shape.push_back(2);
  pairs.strides.push_back(1);
  return pairs;
}

}  // namespace frit::plan
