#include "backends/vulkan/adapter.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "core/settings.hpp"
#include "core/text.hpp"

namespace frit::vulkan {
namespace {

// Vulkan's structures for an adapter's features and properties, linked as far as it has their extensions.
class Inquiry {
 public:
  explicit Inquiry(VkPhysicalDevice adapter) {
    const auto offered = listed<VkExtensionProperties>(
        [&](auto* count, auto* items) { api().vkEnumerateDeviceExtensionProperties(adapter, nullptr, count, items); });
    const auto add = [&](const char* name) {
      const bool has =
          std::ranges::any_of(offered, [&](const auto& each) { return std::string_view(each.extensionName) == name; });
      if (has) extensions.push_back(name);
      return has;
    };
    link(features, features11);
    link(features, features12);
    link(properties, properties11);
    link(properties, properties12);
    if (add(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
      link(features, size_control);
      link(properties, sizes);
    }
    if (add(VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME)) link(features, float_atomics);
    if (add(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) link(features, matrices);
    if (add(VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME)) link(features, bfloat16);
    if (add(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) link(features, dot_products);
    if (add(VK_KHR_MAINTENANCE_4_EXTENSION_NAME)) link(properties, buffer_limits);
    has_memory_budget = add(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    api().vkGetPhysicalDeviceFeatures2(adapter, &features);
    api().vkGetPhysicalDeviceProperties2(adapter, &properties);
  }
  Inquiry(const Inquiry&) = delete;
  Inquiry& operator=(const Inquiry&) = delete;
  ~Inquiry() = default;

  std::vector<const char*> extensions;
  bool has_memory_budget = false;
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features features11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features features12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures size_control{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT float_atomics{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot_products{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceVulkan11Properties properties11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the driver fills it in.
  VkPhysicalDeviceVulkan12Properties properties12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceMaintenance4Properties buffer_limits{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES};

 private:
  template <class Head, class Next>
  static void link(Head& head, Next& next) {
    next.pNext = std::exchange(head.pNext, &next);
  }
};

std::optional<Adapter> usable(VkPhysicalDevice handle) {
  VkPhysicalDeviceProperties2 basic{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  api().vkGetPhysicalDeviceProperties2(handle, &basic);
  const VkPhysicalDeviceLimits& limits = basic.properties.limits;
  if (basic.properties.apiVersion < VK_API_VERSION_1_2 ||
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) < codegen::usual_threads ||
      Inquiry(handle).features12.bufferDeviceAddress == 0)
    return std::nullopt;
  const auto families = listed<VkQueueFamilyProperties>(
      [&](auto* count, auto* items) { api().vkGetPhysicalDeviceQueueFamilyProperties(handle, count, items); });
  // A queue that cannot draw leaves the desktop its own.
  for (const VkQueueFlags looked_at :
       std::array<VkQueueFlags, 2>{VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT, VK_QUEUE_COMPUTE_BIT}) {
    for (std::uint32_t i = 0; i < families.size(); ++i) {
      if ((families[i].queueFlags & looked_at) == VK_QUEUE_COMPUTE_BIT)
        return Adapter{handle, basic.properties, i, families[i].timestampValidBits};
    }
  }
  return std::nullopt;
}

std::vector<Adapter> find_adapters() {
  const auto handles = listed<VkPhysicalDevice>(
      [](auto* count, auto* items) { api().vkEnumeratePhysicalDevices(api().instance, count, items); });
  std::vector<Adapter> found;
  for (VkPhysicalDevice handle : handles) {
    if (const std::optional<Adapter> adapter = usable(handle)) found.push_back(*adapter);
  }
  if (handles.empty()) fail<DeviceError>("no Vulkan driver was found; install the GPU's driver");
  if (found.empty())
    fail<DeviceError>("no GPU has Vulkan 1.2 with buffer device addresses; update its driver, or use webgpu");
  std::ranges::stable_sort(found, {}, [](const Adapter& adapter) {
    return std::pair(adapter.is_software(), adapter.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU);
  });
  return found;
}

// Tells which optional features the settings leave on.
class Switches {
 public:
  explicit Switches(const std::string& disabled) {
    constexpr auto known = std::to_array<std::string_view>({"all", "matrices", "matrix_registers", "subgroups",
                                                            "bfloat16", "float16", "float64", "int8", "int16", "int64",
                                                            "atomics", "unified_memory", "timestamps"});
    for (const auto part : std::views::split(disabled, ',')) {
      const std::string& name = off_.emplace_back(part.begin(), part.end());
      if (std::ranges::count(known, name) > 0) continue;
      std::string names;
      for (const std::string_view each : known) append_item(names, each);
      fail<ValueError>("'", name, "' is no Vulkan feature that can be disabled; those are ", names);
    }
  }

  [[nodiscard]] bool allows(std::string_view name) const {
    return std::ranges::count(off_, name) + std::ranges::count(off_, "all") == 0;
  }

 private:
  std::vector<std::string> off_;
};

codegen::glsl::Extensions extensions_of(const Inquiry& has, const Switches& on) {
  const VkPhysicalDeviceVulkan12Properties& modes = has.properties12;
  codegen::glsl::Extensions chosen{
      .storage8 = on.allows("int8") && has.features12.storageBuffer8BitAccess != 0,
      .storage16 = on.allows("int16") && has.features11.storageBuffer16BitAccess != 0,
      .int64 = on.allows("int64") && has.features.features.shaderInt64 != 0,
      .float16 = on.allows("float16") && has.features12.shaderFloat16 != 0,
      .bfloat16 =
          on.allows("bfloat16") && has.bfloat16.shaderBFloat16Type != 0 && has.features.features.shaderInt16 != 0,
      .float32_atomics = on.allows("atomics") && has.float_atomics.shaderBufferFloat32AtomicAdd != 0};
  chosen.int64_atomics = on.allows("atomics") && chosen.int64 && has.features12.shaderBufferInt64Atomics != 0;
  // Scatters of float64 swap all 64 bits at once.
  chosen.float64 = on.allows("float64") && chosen.int64_atomics && has.features.features.shaderFloat64 != 0;
  chosen.float64_atomics = chosen.float64 && has.float_atomics.shaderBufferFloat64AtomicAdd != 0;
  chosen.converts_float16 = chosen.float16 && modes.shaderRoundingModeRTEFloat16 != 0 &&
                            modes.shaderDenormPreserveFloat16 != 0 && modes.shaderSignedZeroInfNanPreserveFloat16 != 0;
  chosen.converts_bfloat16 = chosen.bfloat16;
  chosen.byte_products = on.allows("int8") && has.dot_products.shaderIntegerDotProduct != 0;
  chosen.loads_for_idle_threads = has.properties12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
  return chosen;
}

// 32 where the device lets it be chosen. A size that may vary is of no use.
int subgroup_size_of(const Inquiry& has) {
  const bool shuffles = (has.properties11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0;
  if (!shuffles || has.size_control.computeFullSubgroups == 0 || has.properties11.subgroupSize < 4) return 0;
  const bool can_choose = (has.sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  if (!can_choose && has.sizes.minSubgroupSize != has.sizes.maxSubgroupSize) return 0;
  // Intel's matrix units are at most 16 lanes wide.
  constexpr std::uint32_t intel = 0x8086;
  const std::uint32_t wanted =
      has.properties.properties.vendorID == intel && has.matrices.cooperativeMatrix != 0 ? 16 : 32;
  return static_cast<int>(std::clamp(wanted, has.sizes.minSubgroupSize, has.sizes.maxSubgroupSize));
}

// The largest shape up to 16 x 16 x 16.
codegen::Matrices matrices_of(const Adapter& adapter, const Inquiry& has, const Features& features) {
  const auto offered = listed<VkCooperativeMatrixPropertiesKHR>(
      [&](auto* count, auto* items) {
        api().vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(adapter.handle, count, items);
      },
      {.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR, .scope = VK_SCOPE_SUBGROUP_KHR});
  const auto takes = [&](const codegen::Matrices& shape, VkComponentTypeKHR factors) {
    return std::ranges::any_of(offered, [&](const VkCooperativeMatrixPropertiesKHR& each) {
      return std::cmp_equal(each.MSize, shape.m) && std::cmp_equal(each.NSize, shape.n) &&
             std::cmp_equal(each.KSize, shape.k) && each.AType == factors && each.BType == factors &&
             each.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && each.ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
             each.scope == VK_SCOPE_SUBGROUP_KHR && each.saturatingAccumulation == 0;
    });
  };
  for (codegen::Matrices shape :
       std::to_array<codegen::Matrices>({{16, 16, 16}, {8, 16, 16}, {16, 8, 16}, {8, 8, 16}, {8, 8, 8}})) {
    shape.has_float16 = features.extensions.float16 && takes(shape, VK_COMPONENT_TYPE_FLOAT16_KHR);
    shape.has_bfloat16 = features.extensions.bfloat16 && has.bfloat16.shaderBFloat16CooperativeMatrix != 0 &&
                         takes(shape, VK_COMPONENT_TYPE_BFLOAT16_KHR);
    if ((shape.has_float16 || shape.has_bfloat16) && shape.m * shape.n >= features.subgroup_size) return shape;
  }
  return {};
}

Features features_of(const Adapter& adapter, const Inquiry& has) {
  const std::string disabled = vulkan_disabled_features();
  const Switches on(disabled);
  // NVIDIA's driver names 4 GiB as its largest allocation, and grants more. Another may answer that it is out of
  // memory.
  const VkDeviceSize named = has.buffer_limits.maxBufferSize;
  const VkDeviceSize largest =
      std::min(named != 0 ? named : has.properties11.maxMemoryAllocationSize, VkDeviceSize{1} << 40);
  Features features{
      .extensions = extensions_of(has, on),
      .subgroup_size = on.allows("subgroups") ? subgroup_size_of(has) : 0,
      .can_choose_subgroup_size = (has.sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0,
      .keeps_sums_in_registers = on.allows("matrix_registers"),
      .has_unified_memory =
          on.allows("unified_memory") &&
          (adapter.is_software() || adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU),
      .has_memory_budget = has.has_memory_budget,
      .has_timestamps = on.allows("timestamps") && adapter.timestamp_bits > 0,
      .largest_buffer = static_cast<std::int64_t>(largest / 256 * 256),
      .disabled = disabled};
  if (on.allows("matrices") && features.subgroup_size > 0 && has.matrices.cooperativeMatrix != 0 &&
      has.features12.vulkanMemoryModel != 0)
    features.matrices = matrices_of(adapter, has, features);
  return features;
}

// Leaves only those that are used, so that the validation layers see a shader that uses one unasked.
void keep_only(const Features& features, Inquiry& wanted) {
  const codegen::glsl::Extensions& used = features.extensions;
  const auto flag = [](bool on) { return on ? VK_TRUE : VK_FALSE; };
  const VkBool32 has_matrices = flag(features.matrices.m > 0);
  wanted.features.features = {
      .shaderFloat64 = flag(used.float64), .shaderInt64 = flag(used.int64), .shaderInt16 = flag(used.bfloat16)};
  wanted.features11 = {.sType = wanted.features11.sType,
                       .pNext = wanted.features11.pNext,
                       .storageBuffer16BitAccess = flag(used.storage16)};
  wanted.features12 = {.sType = wanted.features12.sType,
                       .pNext = wanted.features12.pNext,
                       .storageBuffer8BitAccess = flag(used.storage8),
                       .shaderBufferInt64Atomics = flag(used.int64_atomics),
                       .shaderFloat16 = flag(used.float16),
                       .timelineSemaphore = VK_TRUE,
                       .bufferDeviceAddress = VK_TRUE,
                       .vulkanMemoryModel = has_matrices,
                       .vulkanMemoryModelDeviceScope = has_matrices & wanted.features12.vulkanMemoryModelDeviceScope};
  wanted.float_atomics = {.sType = wanted.float_atomics.sType,
                          .pNext = wanted.float_atomics.pNext,
                          .shaderBufferFloat32AtomicAdd = flag(used.float32_atomics),
                          .shaderBufferFloat64AtomicAdd = flag(used.float64_atomics)};
  wanted.dot_products.shaderIntegerDotProduct = flag(used.byte_products);
  wanted.matrices.cooperativeMatrix = has_matrices;
  wanted.matrices.cooperativeMatrixRobustBufferAccess = VK_FALSE;
}

}  // namespace

const std::vector<Adapter>& adapters() {
  static const auto* const found = new std::vector<Adapter>(find_adapters());
  return *found;
}

OpenDevice open_adapter(const Adapter& adapter, Device device) {
  Inquiry inquiry(adapter.handle);
  OpenDevice opened{nullptr, features_of(adapter, inquiry)};
  keep_only(opened.features, inquiry);
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &inquiry.features,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = static_cast<std::uint32_t>(inquiry.extensions.size()),
                                .ppEnabledExtensionNames = inquiry.extensions.data()};
  check(api().vkCreateDevice(adapter.handle, &info, nullptr, &opened.handle), device, "opening it");
  return opened;
}

}  // namespace frit::vulkan
