#include "backends/webgpu/downloads.hpp"

#include <cstring>

#include "core/text.hpp"

namespace frit::webgpu {
namespace {

class Copy final : public kernel::Download {
 public:
  Copy(Gpu& gpu, WGPUBuffer source, std::int64_t bytes) : gpu_(gpu) {
    const std::scoped_lock lock(gpu.mutex());
    readback_->source = source;
    readback_->bytes = bytes;
    readback_->staging = gpu.create_buffer(bytes, Usage::Readback);
    if (readback_->staging == nullptr) fail<OutOfMemory>("out of memory on webgpu while copying from the device");
    gpu.read_later(*readback_);
  }

  // The driver writes to the readback when the copy arrives. If that cannot be waited for, the readback has to stay.
  ~Copy() override {
    try {
      if (readback_->status == 0) gpu_.wait_for(send());
      const std::scoped_lock lock(gpu_.mutex());
      if (!is_read_) gpu_.receive(*readback_, [](const std::byte*) {});
      Gpu::destroy_buffer(readback_->staging);
    } catch (const Error&) {
      [[maybe_unused]] const Readback* const kept = readback_.release();
    }
  }

  std::uint64_t send() {
    const std::scoped_lock lock(gpu_.mutex());
    return gpu_.send(*readback_);
  }

  void read(void* target) override {
    if (readback_->status == 0) gpu_.wait_for(send());
    const std::scoped_lock lock(gpu_.mutex());
    is_read_ = true;
    gpu_.receive(*readback_, [&](const std::byte* mapped) { std::memcpy(target, mapped, readback_->bytes); });
  }

 private:
  Gpu& gpu_;
  std::unique_ptr<Readback> readback_ = std::make_unique<Readback>();
  bool is_read_ = false;
};

}  // namespace

std::unique_ptr<kernel::Download> start_download(Gpu& gpu, WGPUBuffer source, std::int64_t bytes) {
  auto copy = std::make_unique<Copy>(gpu, source, bytes);
  copy->send();
  return copy;
}

}  // namespace frit::webgpu
