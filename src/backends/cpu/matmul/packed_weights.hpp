#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/shape.hpp"
#include "kernel/memory.hpp"

// Copies of weights in host memory, in the order that a kernel reads them. A form lasts until its block is written or
// freed, so whoever does either calls `forget` first. They count as cached bytes.
namespace frit::cpu::packed_weights {

using kernel::Block;
using Form = std::shared_ptr<const void>;

// The form of `block` that `key` describes. It is null, and the caller does without, until the block has been asked
// for twice: what is used once would gain nothing. It is also null for borrowed blocks, and beyond the budget.
Form find(const Block& block, const Shape& key, std::int64_t bytes, const std::function<void(void*)>& pack);

void forget(const Block& block);

// For the memory pool. Without a limit the forms may take an eighth of the machine's memory. With one there are none,
// so that tensors have it all.
kernel::DerivedCopies& as_derived_copies();

}  // namespace frit::cpu::packed_weights
