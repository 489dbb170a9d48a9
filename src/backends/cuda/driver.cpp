#include "backends/cuda/driver.hpp"

namespace frit::cuda {
namespace {

std::string_view reason_for(const Driver& api, CUresult result) {
  const char* reason = nullptr;
  api.cuGetErrorString(result, &reason);
  return reason != nullptr ? reason : "unknown error";
}

Driver start_driver() {
  os::watch_for_fork();
  const Driver api;
  int version = 0;
  api.cuDriverGetVersion(&version);
  if (version / 1000 < toolkit_major)
    fail<DeviceError>("the NVIDIA driver is for CUDA ", version / 1000, ", and this build needs ", toolkit_major);
  if (const CUresult result = api.cuInit(0); result != CUDA_SUCCESS)
    fail<DeviceError>("the NVIDIA driver does not start: ", reason_for(api, result));
  return api;
}

// After these the context refuses every call.
bool is_fatal(CUresult result) {
  return result == CUDA_ERROR_ECC_UNCORRECTABLE || result == CUDA_ERROR_ILLEGAL_ADDRESS ||
         result == CUDA_ERROR_LAUNCH_TIMEOUT || result == CUDA_ERROR_CONTEXT_IS_DESTROYED ||
         (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED) ||
         result == CUDA_ERROR_UNKNOWN;
}

}  // namespace

const Driver& driver() {
  static const Driver api = start_driver();
  return api;
}

void check(CUresult result, std::string_view doing) {
  if (result == CUDA_SUCCESS) return;
  const std::string_view reason = reason_for(driver(), result);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail<OutOfMemory>("out of memory on cuda while ", doing);
  if (is_fatal(result))
    fail<DeviceLost>("cuda was lost while ", doing, " (", reason, "), and its tensors with it; restart the program");
  fail<DeviceError>("cuda failed while ", doing, ": ", reason);
}

Owned<CUevent> make_event(bool timed) {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING), "making an event");
  return {event, driver().cuEventDestroy};
}

Owned<CUgraphExec> instantiate(CUgraph graph) {
  CUgraphExec ready = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&ready, graph, 0), "making a graph");
  return {ready, driver().cuGraphExecDestroy};
}

double seconds_between(CUevent start, CUevent end) {
  float milliseconds = 0;
  check(driver().cuEventSynchronize(end), "waiting");
  check(driver().cuEventElapsedTime(&milliseconds, start, end), "timing");
  return 1e-3 * milliseconds;
}

}  // namespace frit::cuda
