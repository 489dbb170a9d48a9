#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/shape.hpp"
#include "kernel/memory.hpp"

// Copies of weights in host memory, in the order that a kernel reads them. A form lasts until its block is written or
// freed, so whoever does either calls `forget` first. They count as cached bytes.
namespace frit::kernel::packed_forms {

using Form = std::shared_ptr<const void>;

// The form of `block` that `key` describes. It is null, and the caller does without, until the block has been asked
// for twice: what is used once would gain nothing. It is also null for borrowed blocks, and beyond the budget.
Form find(const Block& block, const Shape& key, std::int64_t bytes, const std::function<void(void*)>& pack);

void forget(const Block& block);
// For a block whose address others know, and may write through. It has no forms until it is forgotten.
void exclude(const Block& block);

void release_all();
// Without a limit they may take an eighth of the machine's memory. With one there are none, so that tensors have it
// all.
void set_memory_is_limited(bool limited);

}  // namespace frit::kernel::packed_forms
