#pragma once

#include <algorithm>

#include "kernel/launch.hpp"

// Which launches may change places.
namespace frit::plan {

inline bool uses(const kernel::Launch& launch, int storage, bool only_writes) {
  bool found = false;
  kernel::Launch::for_each_buffer(launch, [&](const kernel::Operand& operand, bool written) {
    found = found || (operand.buffer == storage && (written || !only_writes));
  });
  return found;
}

inline bool can_pass(const kernel::Launch& moved, std::span<const kernel::Launch> others) {
  bool is_free = true;
  kernel::Launch::for_each_buffer(moved, [&](const kernel::Operand& operand, bool written) {
    is_free = is_free && std::ranges::none_of(others, [&](const kernel::Launch& other) {
                return uses(other, operand.buffer, !written);
              });
  });
  return is_free;
}

}  // namespace frit::plan
