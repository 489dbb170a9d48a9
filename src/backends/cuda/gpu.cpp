#include "backends/cuda/gpu.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/shape.hpp"

namespace frit::cuda {
namespace {

CUdevice handle_of(int index) {
  CUdevice handle = 0;
  check(driver().cuDeviceGet(&handle, index), "finding the device");
  return handle;
}

int attribute(CUdevice handle, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, handle), "examining the device");
  return value;
}

}  // namespace

std::string device_name(int index) {
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size() - 1, handle_of(index)), "examining the device");
  return name.data();
}

int device_architecture(int index) {
  return 10 * attribute(handle_of(index), CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(handle_of(index), CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

Gpu::Gpu(Device device) : device_(device) {
  const Driver& api = driver();
  const CUdevice handle = handle_of(device.index());
  architecture_ = device_architecture(device.index());
  processors_ = attribute(handle, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  std::size_t total = 0;
  check(api.cuDeviceTotalMem(&total, handle), "examining the device");
  total_memory_ = static_cast<std::int64_t>(total);
  check(api.cuDevicePrimaryCtxRetain(&context_, handle), "opening the device");
  const Scope scope(*this);
  for (CUstream* stream : {&stream_, &capture_stream_})
    check(api.cuStreamCreate(stream, CU_STREAM_NON_BLOCKING), "opening the device");
  void* pinned = nullptr;
  check(api.cuMemHostAlloc(&pinned, parts * part_bytes, 0), "pinning memory");
  pinned_ = static_cast<std::byte*>(pinned);
  while (part_done_.size() < parts) part_done_.push_back(make_event(false));
}

void* Gpu::allocate(std::int64_t bytes) {
  CUdeviceptr address = 0;
  const CUresult result = driver().cuMemAlloc(&address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
  check(result, "allocating");
  return std::bit_cast<void*>(address);
}

void Gpu::release(void* memory) {
  driver().cuStreamSynchronize(stream_);
  driver().cuMemFree(device_pointer(memory));
}

std::byte* Gpu::next_part() {
  check(driver().cuEventRecord(part_done_[part_].get(), stream_), "copying");
  part_ = (part_ + 1) % parts;
  part_used_ = 0;
  check(driver().cuEventSynchronize(part_done_[part_].get()), "copying");
  return pinned_ + part_ * part_bytes;
}

void Gpu::upload(void* target, const void* source, std::int64_t bytes) {
  for (std::int64_t done = 0; done < bytes; done += part_bytes) {
    const std::int64_t count = std::min(part_bytes, bytes - done);
    std::byte* staged = part_used_ + count > part_bytes ? next_part() : pinned_ + part_ * part_bytes + part_used_;
    part_used_ += round_up(count, 256);
    std::memcpy(staged, static_cast<const std::byte*>(source) + done, count);
    check(driver().cuMemcpyHtoDAsync(device_pointer(target) + done, staged, count, stream_), "copying to the device");
  }
}

// The device fills one part while the host empties the one before.
void Gpu::download(void* target, const void* source, std::int64_t bytes) {
  const std::byte* filled = nullptr;
  for (std::int64_t done = 0; done < bytes + part_bytes; done += part_bytes) {
    CUevent arrived = part_done_[part_].get();
    std::byte* staged = next_part();
    part_used_ = part_bytes;
    if (done < bytes) {
      check(driver().cuMemcpyDtoHAsync(staged, device_pointer(source) + done, std::min(part_bytes, bytes - done),
                                       stream_),
            "copying from the device");
    }
    if (filled != nullptr) {
      check(driver().cuEventSynchronize(arrived), "copying from the device");
      std::memcpy(static_cast<std::byte*>(target) + done - part_bytes, filled,
                  std::min(part_bytes, bytes - done + part_bytes));
    }
    filled = staged;
  }
}

void Gpu::synchronize() { check(driver().cuStreamSynchronize(stream_), "waiting"); }

Owned<CUgraph> Gpu::capture(const std::function<void(CUstream)>& work) {
  const Driver& api = driver();
  CUgraph graph = nullptr;
  check(api.cuStreamBeginCapture(capture_stream_, CU_STREAM_CAPTURE_MODE_RELAXED), "capturing a graph");
  try {
    work(capture_stream_);
  } catch (...) {
    if (api.cuStreamEndCapture(capture_stream_, &graph) == CUDA_SUCCESS) api.cuGraphDestroy(graph);
    throw;
  }
  check(api.cuStreamEndCapture(capture_stream_, &graph), "capturing a graph");
  return {graph, api.cuGraphDestroy};
}

// A graph leaves out the host's time, which would hide that of short kernels.
double Gpu::seconds_for(const std::function<void(CUstream)>& work) {
  constexpr int repeats = 4;
  work(stream_);  // The first call loads code.
  const Owned<CUgraph> graph = capture([&](CUstream stream) {
    for (int i = 0; i < repeats; ++i) work(stream);
  });
  const Owned<CUgraphExec> ready = instantiate(graph.get());
  const std::array events{make_event(true), make_event(true)};
  for (const Owned<CUevent>& event : events) {
    check(driver().cuGraphLaunch(ready.get(), stream_), "timing");
    check(driver().cuEventRecord(event.get(), stream_), "timing");
  }
  return seconds_between(events[0].get(), events[1].get()) / repeats;
}

void* Gpu::scratch(std::int64_t bytes) {
  constexpr std::int64_t size = 64 << 20;
  if (bytes > size) return nullptr;
  if (scratch_ == nullptr) scratch_ = allocate(size);
  return scratch_;
}

}  // namespace frit::cuda
