#pragma once

#include <span>
#include <vector>

#include "kernel/backend.hpp"
#include "plan/slots.hpp"

namespace frit::plan {

// The first and the last batch that use a slot.
struct Lifetime {
  int first = -1;
  int last = -1;
};

std::vector<Lifetime> lifetimes_of(std::size_t slots, const std::vector<kernel::Batch>& batches);

// Where the packed slots lie: in an arena, or in the buffer of a result that has not been written yet.
struct Packing {
  struct Place {
    int slot;
    int host;  // A slot, or counted on from the last slot, an arena.
    std::int64_t offset;
  };

  std::vector<Place> places;
  std::vector<std::int64_t> arenas;  // Their bytes.
  bool holds_workspace = false;      // At the start of the first arena.
};

// `workspaces` has each batch's bytes, or is empty. No arena exceeds `most_bytes`, unless one slot does.
Packing pack(std::span<const Slot> slots, std::span<const Lifetime> lifetimes, std::span<const std::int64_t> workspaces,
             std::int64_t most_bytes);

kernel::Overlaps overlaps_in(const Packing& packing, std::span<const Slot> slots, std::span<const Lifetime> lifetimes);

}  // namespace frit::plan
