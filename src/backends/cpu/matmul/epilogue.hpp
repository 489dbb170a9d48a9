#pragma once

#include <optional>

#include "kernel/launch.hpp"

namespace frit::cpu {

// The operands of an anchor op's `Epilogue`.
struct EpilogueOperands {
  std::optional<kernel::Operand> bias, addend;
  bool rectifies = false;
};

// Takes a bias, a sum and a ReLU off the start of the launch's program, for an anchor op whose rows have `columns`
// elements.
EpilogueOperands take_epilogue(kernel::Launch& launch, std::int64_t columns);

}  // namespace frit::cpu
