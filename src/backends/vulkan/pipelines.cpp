#include "backends/vulkan/pipelines.hpp"

#include <cstring>
#include <unordered_map>

#include "backends/vulkan/compiler.hpp"
#include "core/disk_cache.hpp"
#include "core/in_parallel.hpp"
#include "core/settings.hpp"

namespace frit::vulkan {
namespace {

template <class Handle, class Destroy>
auto owned(VkDevice device, Handle handle, Destroy destroy) {
  return std::shared_ptr<std::remove_pointer_t<Handle>>(
      handle, [device, destroy](Handle own) { destroy(device, own, nullptr); });
}

}  // namespace

// Each kernel has a pipeline cache of its own, so that processes share the folder without merging anything.
std::shared_ptr<Pipeline> Pipelines::create(const std::string& source, int subgroup_size) const {
  constexpr std::string_view doing = "compiling a kernel";
  const std::string bytes = compile_glsl(source);
  std::vector<std::uint32_t> code(bytes.size() / 4);
  std::memcpy(code.data(), bytes.data(), bytes.size());
  const VkShaderModuleCreateInfo module_info{
      .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = bytes.size(), .pCode = code.data()};
  VkShaderModule module = nullptr;
  gpu_.check(api().vkCreateShaderModule(gpu_.handle, &module_info, nullptr, &module), doing);
  const auto module_owner = owned(gpu_.handle, module, api().vkDestroyShaderModule);

  const std::string key = text("pipeline for ", gpu_.identity(), "\n", source);
  const std::string cached = disk_cache::find(key).value_or("");
  const VkPipelineCacheCreateInfo cache_info{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                             .initialDataSize = cached.size(),
                                             .pInitialData = cached.data()};
  VkPipelineCache cache = nullptr;
  gpu_.check(api().vkCreatePipelineCache(gpu_.handle, &cache_info, nullptr, &cache), doing);
  const auto cache_owner = owned(gpu_.handle, cache, api().vkDestroyPipelineCache);

  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<std::uint32_t>(subgroup_size)};
  VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                   .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                             .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                             .module = module,
                                             .pName = "main"},
                                   .layout = layout_};
  if (subgroup_size > 0) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    if (gpu_.features.can_choose_subgroup_size) info.stage.pNext = &size;
  }
  VkPipeline pipeline = nullptr;
  gpu_.check(api().vkCreateComputePipelines(gpu_.handle, cache, 1, &info, nullptr, &pipeline), doing);
  std::shared_ptr<Pipeline> made = owned(gpu_.handle, pipeline, api().vkDestroyPipeline);
  std::size_t length = 0;
  if (cached.empty() && api().vkGetPipelineCacheData(gpu_.handle, cache, &length, nullptr) == VK_SUCCESS &&
      length > sizeof(VkPipelineCacheHeaderVersionOne)) {
    std::string data(length, '\0');
    if (api().vkGetPipelineCacheData(gpu_.handle, cache, &length, data.data()) == VK_SUCCESS)
      disk_cache::insert(key, data);
  }
  return made;
}

std::vector<std::shared_ptr<Pipeline>> Pipelines::load(std::span<const codegen::Dispatch* const> dispatches,
                                                       const codegen::glsl::Extensions& extensions) {
  using Entry = std::pair<const std::string, std::shared_ptr<Pipeline>>;
  std::unordered_map<std::string, std::shared_ptr<Pipeline>> distinct;
  std::vector<const Entry*> entries;
  std::vector<std::pair<Entry*, const codegen::Dispatch*>> missing;
  for (const codegen::Dispatch* dispatch : dispatches) {
    const auto [entry, is_new] = distinct.try_emplace(shader_key(*dispatch, extensions));
    entries.push_back(&*entry);
    if (!is_new) continue;
    if (settings().dump) log_message(write_source(*dispatch, extensions));
    entry->second = known_.find(entry->first);
    if (!entry->second) missing.emplace_back(&*entry, dispatch);
  }
  in_parallel(missing.size(), missing.size(), [&](std::size_t i) {
    const auto [entry, dispatch] = missing[i];
    entry->second = create(write_source(*dispatch, extensions), dispatch->front().subgroup_size);
    known_.insert(entry->first, entry->second);
  });
  std::vector<std::shared_ptr<Pipeline>> pipelines;
  pipelines.reserve(entries.size());
  for (const Entry* entry : entries) pipelines.push_back(entry->second);
  return pipelines;
}

}  // namespace frit::vulkan
