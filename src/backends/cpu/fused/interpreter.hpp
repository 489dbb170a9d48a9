#pragma once

#include <span>

#include "backends/cpu/fused/faults.hpp"

#include "backends/cpu/fused/tile_program.hpp"
#include "kernel/memory.hpp"

namespace frit::cpu {

// What one run of a kernel works on.
struct Bindings {
  std::span<const kernel::Block> slots;
  std::span<const Scalar> params;
  Faults* faults = nullptr;
  std::byte* workspace = nullptr;
  std::array<std::byte*, 2> anchor_results{};

  [[nodiscard]] std::byte* address(const kernel::Operand& operand) const {
    return static_cast<std::byte*>(slots[operand.buffer].handle) +
           operand.offset.resolve(params) * static_cast<std::int64_t>(item_size(operand.dtype));
  }
};

std::int64_t workspace_bytes(const TileProgram& program);

// In the unit of `threads_for`.
std::int64_t work_of(const TileProgram& program);

void interpret(const TileProgram& program, const Bindings& bindings, int threads);

}  // namespace frit::cpu
