#pragma once

#include <vector>

#include "kernel/launch.hpp"
#include "plan/steps.hpp"

namespace frit::plan {

// A buffer that a run needs. Storages whose lifetimes do not overlap share one.
struct Slot {
  std::int64_t bytes = 0;
  int input = -1;               // The trace's entry that brings the buffer; otherwise it is allocated for the run.
  int output = -1;              // The trace's entry that keeps it afterwards.
  bool is_large = false;        // It has no second use. Instead, it shares memory with others; see `pack`.
  bool is_narrow_copy = false;  // `NarrowWeights` brings the buffer.
};

// Gives every storage a slot, rewrites the operands to name slots, and removes copies that have become needless.
std::vector<Slot> assign_slots(const std::vector<Storage>& storages, std::vector<kernel::Batch>& batches, bool packs);

}  // namespace frit::plan
