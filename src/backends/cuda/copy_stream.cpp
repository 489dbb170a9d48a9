#include "backends/cuda/copy_stream.hpp"

#include <algorithm>
#include <cstring>

namespace frit::cuda {
namespace {

constexpr std::string_view doing = "copying to the device";

// Waiting for it sleeps, where the default would spin on a core that could load examples.
Owned<CUevent> make_sleeping_event() {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC), doing);
  return {event, driver().cuEventDestroy};
}

}  // namespace

CopyStream::CopyStream(Gpu& gpu) : gpu_(gpu) {
  const Gpu::Scope scope(gpu_);
  target_free_ = make_event(false);
  while (part_done_.size() < parts) part_done_.push_back(make_sleeping_event());
  check(driver().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), doing);
  void* pinned = nullptr;
  check(driver().cuMemHostAlloc(&pinned, parts * part_bytes, 0), "pinning memory");
  pinned_ = static_cast<std::byte*>(pinned);
}

void CopyStream::upload(void* target, const void* source, std::int64_t bytes) {
  const Driver& api = driver();
  const std::scoped_lock lock(mutex_);
  const Gpu::Scope scope(gpu_);
  {
    // The pool hands a block out again while plans that use it are still queued.
    const Gpu::Lock main_stream(gpu_);
    check(api.cuEventRecord(target_free_.get(), gpu_.stream()), doing);
  }
  check(api.cuStreamWaitEvent(stream_, target_free_.get(), 0), doing);
  for (std::int64_t done = 0; done < bytes; done += part_bytes) {
    const std::size_t part = done / part_bytes % parts;
    const std::int64_t count = std::min(part_bytes, bytes - done);
    std::byte* const staged = pinned_ + part * part_bytes;
    check(api.cuEventSynchronize(part_done_[part].get()), doing);
    std::memcpy(staged, static_cast<const std::byte*>(source) + done, count);
    check(api.cuMemcpyHtoDAsync(device_pointer(target) + done, staged, count, stream_), doing);
    check(api.cuEventRecord(part_done_[part].get(), stream_), doing);
  }
  for (const Owned<CUevent>& event : part_done_) check(api.cuEventSynchronize(event.get()), doing);
}

}  // namespace frit::cuda
