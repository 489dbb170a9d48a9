#pragma once

#include <cstddef>

#include "frit/device.hpp"

// Which device a call with several operands runs on.
namespace frit {

// The first of the two that is a GPU, or else the CPU.
constexpr Device leading_device(Device first, Device second) { return first.is_cpu() ? second : first; }

// A zero-rank CPU tensor goes to the device of the other operands.
constexpr bool follows_other_operands(Device device, std::size_t rank) { return device.is_cpu() && rank == 0; }

}  // namespace frit
