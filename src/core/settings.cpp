#include "core/settings.hpp"

#include <omp.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "core/os.hpp"
#include "core/text.hpp"

namespace frit {
namespace {

bool flag_from_environment(const char* name, bool unset = false) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? unset : std::string_view(value) != "0";
}

int number_from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? 0 : static_cast<int>(std::strtol(value, nullptr, 10));
}

std::optional<CudaMatmul> cuda_matmul_named(std::string_view name) {
  constexpr std::array<std::string_view, 4> names{"fastest", "cublas", "fused", "fused-mma"};
  const auto* const found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(static_cast<CudaMatmul>(found - names.begin()));
}

CudaMatmul cuda_matmul_from_environment() {
  const char* value = std::getenv("FRIT_CUDA_MATMUL");
  return cuda_matmul_named(value == nullptr ? "" : value).value_or(CudaMatmul::Fastest);
}

std::mutex text_mutex;  // For the settings that are strings.

std::string& kernel_cache_folder() {
  static auto* const folder = [] {
    if (const char* chosen = std::getenv("FRIT_KERNEL_CACHE")) return new std::string(chosen);
    const std::string home = os::user_cache_folder();
    return new std::string(home.empty() ? "" : home + "/frit/kernels");
  }();
  return *folder;
}

std::string& disabled_features() {
  static auto* const names = [] {
    const char* chosen = std::getenv("FRIT_VULKAN_DISABLE");
    return new std::string(chosen == nullptr ? "" : chosen);
  }();
  return *names;
}

std::mutex log_mutex;
thread_local int thread_count = 0;

std::function<void(std::string_view)>& log_callback() {
  static auto* callback = new std::function<void(std::string_view)>;  // Outlives every static that may log.
  return *callback;
}

}  // namespace

Settings& settings() {
  static Settings instance{.eager = flag_from_environment("FRIT_EAGER"),
                           .detect_nan = flag_from_environment("FRIT_DETECT_NAN"),
                           .dump = flag_from_environment("FRIT_DUMP"),
                           .strict = flag_from_environment("FRIT_STRICT"),
                           .deterministic = flag_from_environment("FRIT_DETERMINISTIC"),
                           .webgpu_default_limits = flag_from_environment("FRIT_WEBGPU_DEFAULT_LIMITS"),
                           .webgpu_tuning = flag_from_environment("FRIT_WEBGPU_TUNING", true),
                           .vulkan_tuning = flag_from_environment("FRIT_VULKAN_TUNING", true),
                           .cuda_precompile = number_from_environment("FRIT_CUDA_PRECOMPILE"),
                           .cuda_matmul = cuda_matmul_from_environment()};
  return instance;
}

void set_eager(bool on) { settings().eager = on; }
void set_detect_nan(bool on) { settings().detect_nan = on; }
void set_dump(bool on) { settings().dump = on; }
void set_strict(bool on) { settings().strict = on; }
void set_deterministic(bool on) { settings().deterministic = on; }
void set_webgpu_default_limits(bool on) { settings().webgpu_default_limits = on; }
void set_webgpu_tuning(bool on) { settings().webgpu_tuning = on; }
void set_vulkan_tuning(bool on) { settings().vulkan_tuning = on; }

void set_vulkan_disabled_features(std::string names) {
  const std::scoped_lock lock(text_mutex);
  disabled_features() = std::move(names);
}

std::string vulkan_disabled_features() {
  const std::scoped_lock lock(text_mutex);
  return disabled_features();
}

void set_tf32(const Tf32Options& options) {
  settings().tf32_matmul = options.matmul;
  settings().tf32_convolution = options.convolution;
}

void set_cuda_precompile(int architecture) {
  if (architecture < 0) fail<ValueError>("set_cuda_precompile: ", architecture, " is not an architecture such as 90");
  settings().cuda_precompile = architecture;
}

void set_cuda_matmul(std::string_view way) {
  const std::optional<CudaMatmul> known = cuda_matmul_named(way);
  if (!known) fail<ValueError>("set_cuda_matmul: '", way, "' is not fastest, cublas, fused or fused-mma");
  settings().cuda_matmul = *known;
}

void set_kernel_cache(std::string folder) {
  const std::scoped_lock lock(text_mutex);
  kernel_cache_folder() = std::move(folder);
}

std::string kernel_cache() {
  const std::scoped_lock lock(text_mutex);
  return kernel_cache_folder();
}

void set_num_threads(int count) {
  constexpr int most = 1024;
  if (count < 0 || count > most) fail<ValueError>("set_num_threads: ", count, " is not between 0 and ", most);
  thread_count = count;
}

int num_threads() { return thread_count > 0 ? thread_count : omp_get_max_threads(); }

void set_log_callback(std::function<void(std::string_view)> callback) {
  const std::scoped_lock lock(log_mutex);
  std::swap(log_callback(), callback);
}

void log_message(std::string_view message) {
  std::unique_lock lock(log_mutex);
  const auto callback = log_callback();
  lock.unlock();
  if (callback) {
    callback(message);
  } else {
    std::fputs(text(message, "\n").c_str(), stderr);
  }
}

Counters& counters() {
  static Counters instance;
  return instance;
}

void Counters::add_bytes(std::int64_t bytes) {
  const std::int64_t now = bytes_in_use += bytes;
  std::int64_t peak = peak_bytes;
  while (now > peak && !peak_bytes.compare_exchange_weak(peak, now)) {
  }
}

Stats stats() {
  const Counters& now = counters();
  return {.kernels_launched = now.kernels_launched,
          .kernels_compiled = now.kernels_compiled,
          .plans_built = now.plans_built,
          .plans_run = now.plans_run,
          .graph_replays = now.graph_replays,
          .cpu_fallbacks = now.cpu_fallbacks,
          .allocations = now.allocations,
          .device_allocations = now.device_allocations,
          .bytes_in_use = now.bytes_in_use,
          .peak_bytes = now.peak_bytes,
          .cached_bytes = now.cached_bytes,
          .waits = now.waits};
}

void reset_peak_bytes() { counters().peak_bytes = counters().bytes_in_use.load(); }

}  // namespace frit
