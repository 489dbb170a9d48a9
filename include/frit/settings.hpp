#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "frit/export.hpp"

namespace frit {

/// Runs each operation alone as it is called, for debugging (`FRIT_EAGER=1`).
FRIT_API void set_eager(bool on);

/// Logs each new plan and its generated source (`FRIT_DUMP=1`).
FRIT_API void set_dump(bool on);

/// Makes an operation that a GPU lacks an error, not a detour over the CPU (`FRIT_STRICT=1`).
FRIT_API void set_strict(bool on);

/// Makes runs repeat bit for bit on one device, wherever values are read (`FRIT_DETERMINISTIC=1`).
FRIT_API void set_deterministic(bool on);

/// Holds WebGPU devices opened from now on to the standard's default limits (`FRIT_WEBGPU_DEFAULT_LIMITS=1`).
FRIT_API void set_webgpu_default_limits(bool on);

/// Sets how many threads run the CPU work that this thread starts; 0 restores the default of one for each core.
FRIT_API void set_num_threads(int count);

/// How many threads run the CPU work that this thread starts.
FRIT_API int num_threads();

/// Sends frit's messages to `callback`. An empty callback restores standard error.
FRIT_API void set_log_callback(std::function<void(std::string_view message)> callback);

/// Counters over all threads and devices since the program started.
struct Stats {
  std::int64_t kernels_launched = 0;
  std::int64_t kernels_compiled = 0;
  std::int64_t plans_built = 0;
  std::int64_t plans_run = 0;
  std::int64_t graph_replays = 0;       ///< Runs of a GPU plan that bound nothing anew.
  std::int64_t cpu_fallbacks = 0;       ///< Operations on GPU tensors that ran on the CPU.
  std::int64_t allocations = 0;         ///< Buffers handed out, from the pool or new.
  std::int64_t device_allocations = 0;  ///< Buffers that the device itself had to provide.
  std::int64_t bytes_in_use = 0;
  std::int64_t peak_bytes = 0;
};

/// The counters as they are now.
FRIT_API Stats stats();

/// Lowers `Stats::peak_bytes` to the bytes now in use.
FRIT_API void reset_peak_bytes();

}  // namespace frit
