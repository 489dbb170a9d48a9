#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "graph/trace.hpp"
#include "kernel/backend.hpp"
#include "plan/slots.hpp"

namespace frit::plan {

// Under autocast, a training step narrows its weights and ends by replacing them. Such a plan takes the narrow copies
// as inputs, and overwrites them with the new weights' copies in the kernels that compute those. A copy is attached to
// the buffer that it was made from, and any run that reads that buffer takes it away, so none can be stale.
class NarrowWeights {
 public:
  // Rewrites the steps. Null if there is nothing to gain, or if the weights take most of the memory.
  static std::unique_ptr<NarrowWeights> carry(Steps& lowered);

  // Marks the copies' slots, once the storages have theirs.
  void find_slots(std::vector<Slot>& slots);

  // Puts the copies into their slots' `buffers`. False if some are new, and have yet to be filled.
  bool take(const graph::Trace& trace, std::span<const Slot> slots, std::span<kernel::BufferRef> buffers,
            kernel::MemoryPool& memory) const;
  // Computes all copies from the weights.
  void fill(kernel::Backend& backend, std::span<const kernel::Block> blocks);
  // After a run, attaches them to the new weights.
  void attach(std::span<const kernel::BufferRef> buffers) const;

 private:
  // These name a trace's entries at first, and then slots.
  struct Weight {
    int before, after;
    std::int64_t offset, count;  // Within the copy.
  };
  struct Copy {
    int place;
    DType dtype;
    std::int64_t bytes;
    std::vector<Weight> weights;  // They fill it.
  };

  std::vector<Copy> copies_;
  std::once_flag is_compiled_;
  std::unique_ptr<kernel::Executable> casts_;
};

}  // namespace frit::plan
