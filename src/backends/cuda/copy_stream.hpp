#pragma once

#include "backends/cuda/gpu.hpp"

namespace frit::cuda {

// A second stream with pinned memory of its own, whose copies run beside the kernels of the first.
class CopyStream {
 public:
  explicit CopyStream(Gpu& gpu);

  // Returns when the device has the data, so later work on any stream sees it. Any thread may call it, without a lock.
  void upload(void* target, const void* source, std::int64_t bytes);

 private:
  // The host fills one part while the device empties the other.
  static constexpr std::int64_t part_bytes = 4 << 20;
  static constexpr std::size_t parts = 2;

  Gpu& gpu_;
  std::mutex mutex_;
  CUstream stream_ = nullptr;
  std::byte* pinned_ = nullptr;
  Owned<CUevent> target_free_{nullptr, nullptr};
  std::vector<Owned<CUevent>> part_done_;
};

}  // namespace frit::cuda
