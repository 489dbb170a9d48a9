#pragma once

#include "backends/codegen/dispatch.hpp"

// The WGSL dialect.
namespace frit::codegen::wgsl {

inline constexpr Dialect dialect{.matmul_types = "matmul_types.wgsl",
                                 .quantized_tiles = "quantized_patch.wgsl",
                                 .custom_source = &kernel::Custom::Source::wgsl};

struct Binding {
  static constexpr int fault_log = -1;

  int slot = fault_log;
  std::int64_t offset = 0;
  std::int64_t bytes = 4;
  bool written = true;
};

// The arguments are binding 0, and the buffers follow. A few more than `workgroups` may be started.
struct Shader {
  std::string key;  // All that its source depends on.
  std::vector<Binding> bindings;
  std::vector<Argument> arguments;
  std::int64_t workgroups = 0;
};

// How many kernels like this one can share a shader.
std::size_t most_members(const Kernel& kernel, std::int64_t binding_bytes, int max_bindings);

struct Features {
  std::int64_t binding_bytes;  // A power of two.
  bool float16;                // Buffers can hold WGSL's own `f16`.
};

Shader lay_out(const Dispatch& dispatch, const Features& features);
std::string write_source(const Dispatch& dispatch, const Features& features);

}  // namespace frit::codegen::wgsl
