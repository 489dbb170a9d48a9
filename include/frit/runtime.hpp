#pragma once

#include <cstdint>
#include <vector>

#include "frit/tensor.hpp"

namespace frit {

/// Starts computing `tensors`, and all else that this thread has recorded and still refers to. Never needed for a right
/// result, and it does not wait for a GPU.
FRIT_API void eval(const std::vector<Tensor>& tensors = {});

/// `eval` of the arguments.
template <std::convertible_to<Tensor>... Rest>
void eval(const Tensor& first, const Rest&... rest) {
  eval(std::vector<Tensor>{first, rest...});
}

/// Runs this thread's recorded work and waits for every device. Raises `IndexError` if a kernel has met a bad index.
FRIT_API void synchronize();

/// Makes allocations on `device` raise `OutOfMemory` beyond `bytes` in use; 0 lifts the limit.
FRIT_API void set_memory_limit(Device device, std::int64_t bytes);

/// Gives the memory that is kept for reuse back to the devices.
FRIT_API void release_cached_memory();

}  // namespace frit
