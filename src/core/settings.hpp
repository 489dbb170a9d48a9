#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "frit/settings.hpp"

namespace frit {

enum class CudaMatmul : std::uint8_t { Fastest, Cublas, Fused, FusedMma };

struct Settings {
  std::atomic<bool> eager;
  std::atomic<bool> detect_nan;
  std::atomic<bool> dump;
  std::atomic<bool> strict;
  std::atomic<bool> deterministic;
  std::atomic<bool> webgpu_default_limits;
  std::atomic<bool> webgpu_tuning;
  std::atomic<bool> vulkan_tuning;
  std::atomic<bool> tf32_matmul;
  std::atomic<bool> tf32_convolution;
  std::atomic<int> cuda_precompile;
  std::atomic<CudaMatmul> cuda_matmul;
};

Settings& settings();

std::string kernel_cache();
std::string vulkan_disabled_features();

struct Counters {
  std::atomic<std::int64_t> kernels_launched;
  std::atomic<std::int64_t> kernels_compiled;
  std::atomic<std::int64_t> plans_built;
  std::atomic<std::int64_t> plans_run;
  std::atomic<std::int64_t> graph_replays;
  std::atomic<std::int64_t> cpu_fallbacks;
  std::atomic<std::int64_t> allocations;
  std::atomic<std::int64_t> device_allocations;
  std::atomic<std::int64_t> bytes_in_use;
  std::atomic<std::int64_t> peak_bytes;
  std::atomic<std::int64_t> cached_bytes;
  std::atomic<std::int64_t> waits;

  void add_bytes(std::int64_t bytes);
};

Counters& counters();

void log_message(std::string_view message);

}  // namespace frit
