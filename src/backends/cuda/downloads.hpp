#pragma once

#include <map>

#include "backends/cuda/gpu.hpp"
#include "kernel/backend.hpp"

namespace frit::cuda {

// Copies to the host that are read later. Their pinned memory is kept for further ones.
class Downloads {
 public:
  explicit Downloads(Gpu& gpu) : gpu_(gpu) {}

  std::unique_ptr<kernel::Download> start(const void* source, std::int64_t bytes);

 private:
  class Copy;

  struct Memory {
    std::size_t capacity;
    Owned<CUevent> arrived;
    void* pinned = nullptr;
  };

  Gpu& gpu_;
  std::mutex mutex_;
  std::multimap<std::size_t, Memory> idle_;
};

}  // namespace frit::cuda
