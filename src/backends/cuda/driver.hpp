#pragma once

#include <cuda.h>

#include <memory>

#include "backends/cuda/shared_library.hpp"

namespace frit::cuda {

inline constexpr int toolkit_major = CUDA_VERSION / 1000;

struct Driver {
  SharedLibrary library{"the NVIDIA driver", "libcuda.so.1", "nvcuda.dll"};
  FRIT_FUNCTION(cuInit);
  FRIT_FUNCTION(cuDriverGetVersion);
  FRIT_FUNCTION(cuGetErrorString);
  FRIT_FUNCTION(cuDeviceGet);
  FRIT_FUNCTION(cuDeviceGetAttribute);
  FRIT_FUNCTION(cuDeviceGetCount);
  FRIT_FUNCTION(cuDeviceGetName);
  FRIT_FUNCTION(cuDeviceGetUuid);
  FRIT_FUNCTION(cuDeviceTotalMem);
  FRIT_FUNCTION(cuDevicePrimaryCtxRetain);
  FRIT_FUNCTION(cuCtxPushCurrent);
  FRIT_FUNCTION(cuCtxPopCurrent);
  FRIT_FUNCTION(cuCtxSynchronize);
  FRIT_FUNCTION(cuStreamCreate);
  FRIT_FUNCTION(cuStreamQuery);
  FRIT_FUNCTION(cuStreamSynchronize);
  FRIT_FUNCTION(cuStreamWaitEvent);
  FRIT_FUNCTION(cuStreamBeginCapture);
  FRIT_FUNCTION(cuStreamEndCapture);
  FRIT_FUNCTION(cuEventCreate);
  FRIT_FUNCTION(cuEventDestroy);
  FRIT_FUNCTION(cuEventQuery);
  FRIT_FUNCTION(cuEventRecord);
  FRIT_FUNCTION(cuEventSynchronize);
  FRIT_FUNCTION(cuEventElapsedTime);
  FRIT_FUNCTION(cuMemAlloc);
  FRIT_FUNCTION(cuMemFree);
  FRIT_FUNCTION(cuMemHostAlloc);
  FRIT_FUNCTION(cuMemcpyHtoDAsync);
  FRIT_FUNCTION(cuMemcpyDtoHAsync);
  FRIT_FUNCTION(cuMemcpyDtoDAsync);
  FRIT_FUNCTION(cuMemsetD32Async);
  FRIT_FUNCTION(cuModuleLoadData);
  FRIT_FUNCTION(cuModuleUnload);
  FRIT_FUNCTION(cuModuleGetFunction);
  FRIT_FUNCTION(cuFuncSetAttribute);
  FRIT_FUNCTION(cuLaunchKernel);
  FRIT_FUNCTION(cuTensorMapEncodeTiled);
  FRIT_FUNCTION(cuGraphCreate);
  FRIT_FUNCTION(cuGraphDestroy);
  FRIT_FUNCTION(cuGraphAddKernelNode);
  FRIT_FUNCTION(cuGraphNodeGetType);
  // It came with CUDA 12.3, so neither the headers nor the driver need have it.
  using AddEdges = CUresult(CUgraph, const CUgraphNode* from, const CUgraphNode* to, const void* kinds, std::size_t);
  AddEdges* add_edges = reinterpret_cast<AddEdges*>(library.find_if_present("cuGraphAddDependencies_v2"));
  FRIT_FUNCTION(cuGraphAddChildGraphNode);
  FRIT_FUNCTION(cuGraphAddEventRecordNode);
  FRIT_FUNCTION(cuGraphInstantiateWithFlags);
  FRIT_FUNCTION(cuGraphExecDestroy);
  FRIT_FUNCTION(cuGraphExecKernelNodeSetParams);
  FRIT_FUNCTION(cuGraphExecChildGraphNodeSetParams);
  FRIT_FUNCTION(cuGraphLaunch);

  // Null before CUDA 12.5.
  using ContextEvent = CUresult (*)(CUcontext, CUevent);
  ContextEvent context_record_event = reinterpret_cast<ContextEvent>(library.find_if_present("cuCtxRecordEvent"));
  ContextEvent context_wait_event = reinterpret_cast<ContextEvent>(library.find_if_present("cuCtxWaitEvent"));
};

// Opens and starts the driver on first use. Raises if it is missing, too old, or finds no GPU.
const Driver& driver();

// Raises the kind of error that `result` stands for.
void check(CUresult result, std::string_view doing);

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

Owned<CUevent> make_event(bool timed);
Owned<CUgraphExec> instantiate(CUgraph graph);
double seconds_between(CUevent start, CUevent end);

}  // namespace frit::cuda
