#pragma once

#include "kernel/capabilities.hpp"
#include "plan/steps.hpp"

// Questions about steps that several passes ask.
namespace frit::plan {

// Whether it goes over a whole storage in order.
inline bool is_whole(const Value& value, const std::vector<Storage>& storages) {
  return value.source == Value::Source::Storage && value.offset.is_zero() && is_dense(value.shape, value.strides) &&
         numel(value.shape) * static_cast<std::int64_t>(item_size(value.dtype)) == storages[value.id].bytes;
}

// It may convert, too.
inline bool is_copy(const Step& step) {
  return step.kind == Step::Kind::Map && step.formula == &kernel::Formula::copy();
}

// Null for any other step.
inline kernel::Matmul* matmul_of(const Step& step) {
  return step.anchor ? std::get_if<kernel::Matmul>(&step.anchor->op) : nullptr;
}

// What the back end says about `op` on the operands of a matmul step.
inline std::optional<kernel::MatmulSupport> support_for(const kernel::Matmul& op, const Step& step,
                                                        const kernel::Capabilities& capabilities) {
  const Value& right = step.inputs[1];
  return capabilities.matmul(op, {step.inputs[0].dtype, right.dtype, right.strides[right.strides.size() - 2] == 1});
}

}  // namespace frit::plan
