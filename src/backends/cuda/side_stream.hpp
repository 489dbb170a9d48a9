#pragma once

#include "backends/cuda/gpu.hpp"
#include "kernel/collective.hpp"

namespace frit::cuda {

// A stream for another library's kernels, which run beside those of the plans.
class SideStream : public kernel::SideStream {
 public:
  [[nodiscard]] std::array<char, 16> identity() const final;
  std::shared_ptr<Work> start_beside(const std::function<void(void* stream)>& enqueue) final;

 protected:
  ~SideStream() = default;
  [[nodiscard]] virtual Gpu& gpu() const = 0;

 private:
  CUstream stream_ = nullptr;  // Made on first use.
};

}  // namespace frit::cuda
