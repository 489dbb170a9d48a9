#pragma once

#include "kernel/backend.hpp"
#include "kernel/collective.hpp"

// Collectives in plans. Each is two launches that no back end sees, between segments that a back end compiles.
namespace frit::plan {

// A start has the ticket as its scalar, and as options whether it has an input and an output. These come before the
// tokens that chain it to its neighbours.
enum class CollectivePhase : std::uint8_t { Start, Wait };

// Keeps `collective` until a plan starts it, and returns its ticket.
std::int64_t deposit(std::unique_ptr<kernel::Collective> collective);

bool is_collective(const kernel::Batch& batch);

// Adds a wait for each start, before the first use of its result.
std::vector<kernel::Launch> with_waits(std::vector<kernel::Launch> launches);

// `Backend::compile` for batches that may be collectives.
std::unique_ptr<kernel::Executable> compile_with_collectives(Device device, std::vector<kernel::Batch> batches,
                                                             int slots);

}  // namespace frit::plan
