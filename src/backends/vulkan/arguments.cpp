#include "backends/vulkan/arguments.hpp"

namespace frit::vulkan {

ArgumentPool::ArgumentPool(const Gpu& gpu, Allocator& allocator) : gpu_(gpu), allocator_(allocator) {
  const VkDescriptorSetLayoutBinding binding{.descriptorType = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC,
                                             .descriptorCount = 1,
                                             .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
  const VkDescriptorSetLayoutCreateInfo set{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = 1, .pBindings = &binding};
  gpu.check(api().vkCreateDescriptorSetLayout(gpu.handle, &set, nullptr, &set_layout_), "opening it");
  const VkPipelineLayoutCreateInfo layout{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1, .pSetLayouts = &set_layout_};
  gpu.check(api().vkCreatePipelineLayout(gpu.handle, &layout, nullptr, &layout_), "opening it");
}

ArgumentRange ArgumentPool::take(std::int64_t bytes) {
  bytes = codegen::power_of_two_above(std::max<std::int64_t>(bytes, 256));
  std::vector<ArgumentRange>& ranges = idle_[bytes];
  if (ranges.empty()) grow(bytes);
  const ArgumentRange range = ranges.back();
  ranges.pop_back();
  return range;
}

// A descriptor has one length for every offset, so the buffer goes on for that long after its last range.
void ArgumentPool::grow(std::int64_t bytes) {
  const std::int64_t total = std::max<std::int64_t>(bytes, 128 << 10);
  const Allocation memory = allocator_.allocate(total + gpu_.uniform_bytes(), Usage::Arguments);
  const VkDescriptorPoolSize one{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1};
  const VkDescriptorPoolCreateInfo pool{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 1, .poolSizeCount = 1, .pPoolSizes = &one};
  VkDescriptorSetAllocateInfo wanted{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, .descriptorSetCount = 1, .pSetLayouts = &set_layout_};
  gpu_.check(api().vkCreateDescriptorPool(gpu_.handle, &pool, nullptr, &wanted.descriptorPool), "preparing a plan");
  VkDescriptorSet set = nullptr;
  gpu_.check(api().vkAllocateDescriptorSets(gpu_.handle, &wanted, &set), "preparing a plan");
  const VkDescriptorBufferInfo buffer{memory.buffer, 0, static_cast<VkDeviceSize>(gpu_.uniform_bytes())};
  const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = set,
                                   .descriptorCount = 1,
                                   .descriptorType = one.type,
                                   .pBufferInfo = &buffer};
  api().vkUpdateDescriptorSets(gpu_.handle, 1, &write, 0, nullptr);
  for (std::int64_t offset = 0; offset < total; offset += bytes)
    give_back({set, static_cast<std::uint32_t>(offset), bytes, memory.mapped + offset});
}

}  // namespace frit::vulkan
