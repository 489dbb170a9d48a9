#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "frit/export.hpp"

namespace frit {

/// Runs each operation alone as it is called, for debugging (`FRIT_EAGER=1`).
FRIT_API void set_eager(bool on);

/// Checks each operation as it is called, in backward passes too. The first one that yields NaN from operands without
/// one raises `ValueError` (`FRIT_DETECT_NAN=1`).
FRIT_API void set_detect_nan(bool on);

/// Logs each new plan and its generated source (`FRIT_DUMP=1`).
FRIT_API void set_dump(bool on);

/// Makes an operation that a GPU lacks an error, not a CPU fallback (`FRIT_STRICT=1`).
FRIT_API void set_strict(bool on);

/// Makes runs repeat bit for bit on one device, wherever values are read (`FRIT_DETERMINISTIC=1`).
FRIT_API void set_deterministic(bool on);

/// Holds WebGPU devices opened from now on to the standard's default limits (`FRIT_WEBGPU_DEFAULT_LIMITS=1`).
FRIT_API void set_webgpu_default_limits(bool on);

/// Lets WebGPU choose the tiles of its matmuls by measuring the adapter, once, before the first large one. It is on
/// unless `FRIT_WEBGPU_TUNING=0`. Plans that are already built keep their tiles.
FRIT_API void set_webgpu_tuning(bool on);

/// Turns optional features off for Vulkan devices that are opened from now on (`FRIT_VULKAN_DISABLE=matrices,int64`).
/// `names` is a list with commas, or "all". The manual's page on devices lists the names.
FRIT_API void set_vulkan_disabled_features(std::string names);

/// Lets Vulkan choose the tiles of its matmuls by measuring the device, once, before the first large one. It is on
/// unless `FRIT_VULKAN_TUNING=0`. Plans that are already built keep their tiles.
FRIT_API void set_vulkan_tuning(bool on);

struct Tf32Options {
  bool matmul = false;
  bool convolution = false;
};

/// Lets CUDA's tensor cores round float32 factors to 10 bits of mantissa, in operations that are called from now on.
FRIT_API void set_tf32(const Tf32Options& options);

/// Where compiled kernels and measured tiles are kept between runs (`FRIT_KERNEL_CACHE`), in UTF-8. By default it is
/// `frit/kernels` in the user's cache folder; an empty name keeps none.
FRIT_API void set_kernel_cache(std::string folder);

/// Compiles each new plan's kernels for a CUDA architecture, such as 90, into the kernel cache as well, whatever device
/// it runs on (`FRIT_CUDA_PRECOMPILE=90`). That needs NVRTC, but no GPU. 0 turns it off.
FRIT_API void set_cuda_precompile(int architecture);

/// Chooses what does a 16-bit matmul and the work that follows it on CUDA (`FRIT_CUDA_MATMUL`). With "fastest", the
/// default, a plan that repeats times both ways. "cublas" is cuBLASLt and a second kernel, "fused" is frit's own single
/// kernel, and "fused-mma" is the form of it that cards other than Hopper get.
FRIT_API void set_cuda_matmul(std::string_view way);

/// Names Python's package folders, in UTF-8. CUDA's libraries are looked for in NVIDIA's wheels there if they are not
/// on the library path, and then in the environment that `VIRTUAL_ENV` or `CONDA_PREFIX` names. The Python package
/// passes `sys.path`.
FRIT_API void set_python_path(std::vector<std::string> folders);

/// Sets how many threads run the CPU work that this thread starts; 0 restores the default of one for each core.
FRIT_API void set_num_threads(int count);

/// How many threads run the CPU work that this thread starts.
FRIT_API int num_threads();

/// Sends frit's messages to `callback`. An empty callback restores standard error.
FRIT_API void set_log_callback(std::function<void(std::string_view message)> callback);

/// Has threads call `check` every tenth of a second while they run or wait for a long plan. What it throws comes out of
/// the call that waits, and every tensor stays valid. It must not use frit itself. Null removes it.
FRIT_API void set_interrupt_check(void (*check)());

/// Counters over all threads and devices since the program started.
struct Stats {
  std::int64_t kernels_launched = 0;
  std::int64_t kernels_compiled = 0;
  std::int64_t plans_built = 0;
  std::int64_t plans_run = 0;
  std::int64_t graph_replays = 0;       ///< Runs of a GPU plan from a recording, such as a CUDA graph.
  std::int64_t cpu_fallbacks = 0;       ///< Operations on GPU tensors that ran on the CPU.
  std::int64_t allocations = 0;         ///< Buffers handed out, from the pool or new.
  std::int64_t device_allocations = 0;  ///< Buffers that the device itself had to provide.
  std::int64_t bytes_in_use = 0;
  std::int64_t peak_bytes = 0;
  std::int64_t cached_bytes = 0;  ///< Freed, and kept for reuse.
  std::int64_t waits = 0;         ///< Reads that copy a tensor's values to the host, and calls of `synchronize`.
};

/// The counters as they are now.
FRIT_API Stats stats();

/// Lowers `Stats::peak_bytes` to the bytes now in use.
FRIT_API void reset_peak_bytes();

}  // namespace frit
