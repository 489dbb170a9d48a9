#pragma once

#include "backends/vulkan/gpu.hpp"
#include "core/lru_cache.hpp"

namespace frit::vulkan {

using Pipeline = std::remove_pointer_t<VkPipeline>;

// Compiles a device's kernels, and keeps them in memory and in the kernel cache. Any thread may call it.
class Pipelines {
 public:
  Pipelines(const Gpu& gpu, VkPipelineLayout layout) : gpu_(gpu), layout_(layout) {}

  // One for each dispatch. The new ones are compiled on several threads.
  std::vector<std::shared_ptr<Pipeline>> load(std::span<const codegen::Dispatch* const> dispatches,
                                              const codegen::glsl::Extensions& extensions);

 private:
  [[nodiscard]] std::shared_ptr<Pipeline> create(const std::string& source, int subgroup_size) const;

  const Gpu& gpu_;
  VkPipelineLayout layout_;
  LruCache<Pipeline> known_{2048};
};

}  // namespace frit::vulkan
