#pragma once

#include "backends/codegen/dispatch.hpp"

// The GLSL dialect, for Vulkan. A shader has one uniform buffer, an array of its members' blocks. A block holds the
// member's range of workgroups, the addresses of the fault log and of the buffers, and its arguments.
namespace frit::codegen::glsl {

inline constexpr Dialect dialect{.matmul_types = "matmul_types.wgsl",
                                 .quantized_tiles = "quantized_patch.wgsl",
                                 .custom_source = &kernel::Custom::Source::wgsl};

// The optional features that a shader may use. Without one it does the same work by slower means.
struct Extensions {
  bool storage8 = false, storage16 = false;
  bool int64 = false, float64 = false;
  bool float16 = false, bfloat16 = false;
  bool converts_float16 = false, converts_bfloat16 = false;  // The device's own conversions round to nearest even.
  bool int64_atomics = false, float32_atomics = false, float64_atomics = false;
  bool byte_products = false;
  bool loads_for_idle_threads = false;  // A defect of lavapipe.
};

// Where things are in a block, in 32-bit words.
struct Block {
  static constexpr std::int64_t first_workgroup = 0, end_workgroup = 1;
  static constexpr std::int64_t fault_flags = 2, fault_records = 4;

  explicit Block(const Kernel& kernel)
      : arguments(buffer(kernel.buffers.size())), words(round_up(arguments + std::ssize(kernel.arguments), 4)) {}

  static std::int64_t buffer(std::size_t index) { return 6 + 2 * static_cast<std::int64_t>(index); }

  std::int64_t arguments, words;
};

// How many kernels like this one fit a uniform buffer.
std::size_t most_members(const Kernel& kernel, std::int64_t uniform_bytes);

// All that its source depends on, besides the device.
std::string shader_key(const Dispatch& dispatch, const Extensions& extensions);
std::string write_source(const Dispatch& dispatch, const Extensions& extensions);

}  // namespace frit::codegen::glsl
