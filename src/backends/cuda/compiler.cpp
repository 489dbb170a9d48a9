#include "backends/cuda/compiler.hpp"

#include <nvrtc.h>

#include <algorithm>
#include <array>

#include "backends/cuda/driver.hpp"
#include "core/disk_cache.hpp"
#include "core/in_parallel.hpp"
#include "core/settings.hpp"

namespace frit::cuda {
namespace {

struct Nvrtc {
  SharedLibrary library{"NVRTC", text("libnvrtc.so.", toolkit_major), text("nvrtc64_", toolkit_major, "0_0.dll")};
  FRIT_FUNCTION(nvrtcVersion);
  FRIT_FUNCTION(nvrtcGetErrorString);
  FRIT_FUNCTION(nvrtcGetNumSupportedArchs);
  FRIT_FUNCTION(nvrtcGetSupportedArchs);
  FRIT_FUNCTION(nvrtcCreateProgram);
  FRIT_FUNCTION(nvrtcDestroyProgram);
  FRIT_FUNCTION(nvrtcCompileProgram);
  FRIT_FUNCTION(nvrtcGetProgramLogSize);
  FRIT_FUNCTION(nvrtcGetProgramLog);
  FRIT_FUNCTION(nvrtcGetCUBINSize);
  FRIT_FUNCTION(nvrtcGetCUBIN);
  FRIT_FUNCTION(nvrtcGetPTXSize);
  FRIT_FUNCTION(nvrtcGetPTX);
};

const Nvrtc& nvrtc() {
  static const Nvrtc api;
  return api;
}

// The newest architecture that NVRTC knows and that a GPU of `architecture` can run.
int nearest_known(int architecture) {
  int count = 0;
  nvrtc().nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  nvrtc().nvrtcGetSupportedArchs(known.data());
  const auto newer = std::ranges::upper_bound(known, architecture);
  if (newer == known.begin()) {
    fail<DeviceError>("NVRTC ", toolkit_major, " cannot compile for architecture ", architecture, ", only for ",
                      known[0], " and later; use a build for an earlier CUDA, or vulkan");
  }
  return newer[-1];
}

// A GPU that is newer than NVRTC gets PTX, which its driver compiles.
std::string compile(const std::string& source, int architecture, bool as_ptx) {
  const Nvrtc& api = nvrtc();
  const char* const own_instructions = architecture == 90 && !as_ptx ? "a" : "";
  const std::string target = text("--gpu-architecture=", as_ptx ? "compute_" : "sm_", architecture, own_instructions);
  const std::array options{target.c_str(), "--std=c++17", "--disable-warnings"};
  int major = 0;
  int minor = 0;
  api.nvrtcVersion(&major, &minor);
  std::string key = text("nvrtc ", major, ".", minor);
  for (const char* option : options) append_item(key, option, " ");
  append_item(key, source, "\n");
  if (std::optional<std::string> cached = disk_cache::find(key)) return std::move(*cached);

  nvrtcProgram program = nullptr;
  nvrtcResult result = api.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  if (result == NVRTC_SUCCESS) result = api.nvrtcCompileProgram(program, options.size(), options.data());
  const bool compiled = result == NVRTC_SUCCESS;
  std::size_t size = 0;
  (compiled ? (as_ptx ? api.nvrtcGetPTXSize : api.nvrtcGetCUBINSize) : api.nvrtcGetProgramLogSize)(program, &size);
  std::string output(size, '\0');
  (compiled ? (as_ptx ? api.nvrtcGetPTX : api.nvrtcGetCUBIN) : api.nvrtcGetProgramLog)(program, output.data());
  api.nvrtcDestroyProgram(&program);
  if (!compiled)
    fail<DeviceError>("NVRTC failed to compile a kernel: ", api.nvrtcGetErrorString(result), "\n", output.c_str());
  ++counters().kernels_compiled;
  disk_cache::insert(key, output);
  return output;
}

}  // namespace

void require_nvrtc() { nvrtc(); }
void require_compilable(int architecture) { nearest_known(architecture); }

std::vector<std::string> compile_sources(std::span<const std::string> sources, int architecture) {
  if (sources.empty()) return {};
  const int target = nearest_known(architecture);
  std::vector<std::string> binaries(sources.size());
  in_parallel(sources.size(), sources.size(),
              [&](std::size_t i) { binaries[i] = compile(sources[i], target, target != architecture); });
  return binaries;
}

}  // namespace frit::cuda
