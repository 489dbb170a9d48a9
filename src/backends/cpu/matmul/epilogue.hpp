#pragma once

#include <optional>

#include "kernel/launch.hpp"

namespace frit::cpu {

// The operands of a head's `Epilogue`.
struct EpilogueOperands {
  std::optional<kernel::Operand> bias, addend;
  bool rectifies = false;
};

// Takes a bias, a sum and a ReLU off the start of the launch's program, for a head whose rows have `columns` elements.
EpilogueOperands take_epilogue(kernel::Launch& launch, std::int64_t columns);

}  // namespace frit::cpu
