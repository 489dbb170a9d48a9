#include "backends/vulkan/compilation.hpp"

#include "core/in_parallel.hpp"

namespace frit::vulkan {

// With 512 threads on a long row, several workgroups fit a multiprocessor, and one computes while another waits.
Profile profile_of(const Gpu& gpu) {
  const VkPhysicalDeviceLimits& limits = gpu.limits();
  const Features& features = gpu.features;
  const std::uint32_t threads =
      std::bit_floor(std::min({limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0], 1024U}));
  return {{.dialect = &codegen::glsl::dialect,
           .workgroup_bytes = limits.maxComputeSharedMemorySize,
           .workgroup_threads = std::min(threads, 512U),
           .long_row_threads = threads,
           .subgroup_size = features.subgroup_size,
           .vector_lanes = 8,
           .matrices = features.matrices,
           .has_byte_products = features.extensions.byte_products,
           .has_long_positions = features.extensions.int64,
           .has_64_bit_atomics = features.extensions.int64_atomics,
           .is_software = gpu.adapter.is_software()},
          features.extensions};
}

std::unique_ptr<kernel::Executable> compile(Context& context, const Profile& profile,
                                            const std::vector<kernel::Batch>& batches, int slots) {
  codegen::Target device = profile.target;
  device.workspace_slot = slots;
  const auto kernels_for = [](const kernel::Launch& launch, const codegen::Target& target) {
    if (!target.has_long_positions) require_short_positions(launch, target);
    return generate_any(launch, target);
  };
  const auto most_members = [&](const codegen::Kernel& kernel) {
    return codegen::glsl::most_members(kernel, context.gpu.uniform_bytes());
  };
  std::vector<Stage> stages(batches.size());
  in_parallel(batches.size(), threads_for_plan(batches.size()), [&](std::size_t i) {
    stages[i].dispatches = dispatch(batches[i], device, kernels_for, most_members);
    for (const kernel::Launch& launch : batches[i]) stages[i].work += estimated_work(launch);
  });
  const VkPhysicalDeviceLimits& limits = context.gpu.limits();
  for (const Stage& stage : stages) {
    for (const codegen::Dispatch& dispatch : stage.dispatches.list) {
      const codegen::Kernel& kernel = dispatch[0];
      if (kernel.threads > limits.maxComputeWorkGroupInvocations)
        fail<DeviceError>("a group of ", kernel.threads, " threads is too large for ", context.gpu.name,
                          "; the most is ", limits.maxComputeWorkGroupInvocations);
      if (4 * codegen::glsl::Block(kernel).words > context.gpu.uniform_bytes())
        fail<DeviceError>("a kernel has more arguments than ", context.gpu.name,
                          " allows; call eval() within long chains of operations");
    }
  }
  const bool is_measured = device.tile_speeds.peak != codegen::TileSpeeds().peak;
  return make_executable(context, stages, profile.extensions, is_measured ? device.tile_speeds.peak : 0);
}

}  // namespace frit::vulkan
