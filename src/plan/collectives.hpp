#pragma once

#include "kernel/backend.hpp"
#include "kernel/collective.hpp"

// Exchanges in plans. Each is two launches that no back end sees, between stretches that a back end compiles.
namespace frit::plan {

// A start has the ticket as its scalar, and as options whether it has an input and an output. These come before the
// tokens that chain it to its neighbours.
enum class ExchangeKind : std::uint8_t { Start, Wait };

// Keeps `exchange` until a plan starts it, and returns its ticket.
std::int64_t deposit(std::unique_ptr<kernel::Exchange> exchange);

bool is_exchange(const kernel::Batch& batch);

// Adds a wait for each start, before the first use of its result.
std::vector<kernel::Launch> with_waits(std::vector<kernel::Launch> launches);

// `Backend::compile` for batches that may be exchanges.
std::unique_ptr<kernel::Executable> compile_with_exchanges(Device device, std::vector<kernel::Batch> batches,
                                                           int slots);

}  // namespace frit::plan
