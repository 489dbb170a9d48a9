#pragma once

#include <mutex>
#include <optional>

#include "backends/webgpu/executable.hpp"

namespace frit::webgpu {

// Knows how fast an adapter is with each tile. That is measured for the first plan with a large matmul, and is
// remembered in the kernel cache.
class Tuner {
 public:
  Tuner(Context& context, kernel::MemoryPool& memory, const Adapter& adapter);

  // The defaults until there is a measurement, and for a deterministic plan.
  codegen::TileSpeeds speeds_for(const std::vector<kernel::Batch>& plan);

 private:
  Context& context_;
  kernel::MemoryPool& memory_;
  std::string key_;
  std::mutex mutex_;
  bool has_looked_ = false;
  std::optional<codegen::TileSpeeds> known_;
};

}  // namespace frit::webgpu
