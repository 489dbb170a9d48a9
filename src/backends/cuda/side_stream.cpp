#include "backends/cuda/side_stream.hpp"

namespace frit::cuda {
namespace {

constexpr std::string_view doing = "running a collective";

class Enqueued final : public kernel::SideStream::Work {
 public:
  Enqueued(Gpu& gpu, Owned<CUevent> done) : gpu_(gpu), done_(std::move(done)) {}

  // A failure shows on the main stream too, and is reported there.
  [[nodiscard]] bool is_done() const override {
    const Gpu::Scope scope(gpu_);
    return driver().cuEventQuery(done_.get()) != CUDA_ERROR_NOT_READY;
  }

  void join() override {
    const Gpu::Lock lock(gpu_);
    check(driver().cuStreamWaitEvent(gpu_.stream(), done_.get(), 0), doing);
  }

 private:
  Gpu& gpu_;
  Owned<CUevent> done_;
};

}  // namespace

std::array<char, 16> SideStream::identity() const {
  CUdevice device = 0;
  CUuuid uuid{};
  check(driver().cuDeviceGet(&device, gpu().device().index()), doing);
  check(driver().cuDeviceGetUuid(&uuid, device), doing);
  return std::to_array(uuid.bytes);
}

std::shared_ptr<SideStream::Work> SideStream::start_beside(const std::function<void(void* stream)>& enqueue) {
  const Driver& api = driver();
  const Gpu::Lock lock(gpu());
  if (stream_ == nullptr) check(api.cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), doing);
  Owned<CUevent> event = make_event(false);
  check(api.cuEventRecord(event.get(), gpu().stream()), doing);
  check(api.cuStreamWaitEvent(stream_, event.get(), 0), doing);
  enqueue(stream_);
  check(api.cuEventRecord(event.get(), stream_), doing);
  return std::make_shared<Enqueued>(gpu(), std::move(event));
}

}  // namespace frit::cuda
