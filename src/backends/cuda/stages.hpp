#pragma once

#include <atomic>
#include "backends/cuda/command.hpp"
#include "backends/cuda/fault_log.hpp"
#include "core/lru_cache.hpp"

namespace frit::cuda {

// What the plans of one device share.
struct Context {
  static constexpr std::size_t cached = 2048;

  explicit Context(Device device) : gpu(device) {}

  Gpu gpu;
  LruCache<Function> functions{cached};                  // By the key of their code.
  LruCache<std::shared_ptr<LibraryCall>> calls{cached};  // By problem; null where the library has no kernel.
  std::int64_t runs = 0;                                 // Of all plans.
  FaultLogs fault_logs{gpu};
  std::atomic<double> unawaited_work = 0;  // Started since the host last waited.
};

// The commands of one batch, which run in turn.
struct Stage {
  std::vector<std::unique_ptr<Command>> commands;
  std::int64_t workspace_bytes = 0;
  bool has_costly_choice = false;
  std::optional<kernel::Launch> joined;  // A library call and a kernel, for which one kernel is to be tried.
};

std::vector<Stage> compile_stages(Context& context, const std::vector<kernel::Batch>& batches, int slots);

// Compiles the single kernels for `Stage::joined`, all at once.
void load_joined(Context& context, const std::vector<kernel::Launch>& joined, int slots);

// Compiles what `compile_stages` might, into the disk cache.
void precompile(const std::vector<kernel::Batch>& batches, int slots, int architecture);

}  // namespace frit::cuda
