#pragma once

#include <map>

#include "backends/vulkan/allocator.hpp"

namespace frit::vulkan {

// A part of a uniform buffer that the host writes. A dispatch binds `set` with the offset of its own arguments.
struct ArgumentRange {
  VkDescriptorSet set = nullptr;
  std::uint32_t offset = 0;
  std::int64_t bytes = 0;
  std::byte* mapped = nullptr;
};

// Keeps such ranges for reuse, in sizes that are powers of two. Callers hold the queue's lock.
class ArgumentPool {
 public:
  ArgumentPool(const Gpu& gpu, Allocator& allocator);

  // All pipelines have this one.
  [[nodiscard]] VkPipelineLayout layout() const { return layout_; }
  ArgumentRange take(std::int64_t bytes);
  void give_back(const ArgumentRange& range) { idle_[range.bytes].push_back(range); }

 private:
  void grow(std::int64_t bytes);

  const Gpu& gpu_;
  Allocator& allocator_;
  VkDescriptorSetLayout set_layout_ = nullptr;
  VkPipelineLayout layout_ = nullptr;
  std::map<std::int64_t, std::vector<ArgumentRange>> idle_;
};

}  // namespace frit::vulkan
