#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "core/text.hpp"

namespace frit::cpu {

inline const dnnl::engine& dnnl_engine() {
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

inline dnnl::stream& dnnl_stream() {
  thread_local dnnl::stream stream(dnnl_engine());
  return stream;
}

// The caller brings the scratch memory, so that it is reserved with the plan's and threads can share a primitive.
inline dnnl::primitive_attr dnnl_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

inline dnnl::memory dnnl_memory(const dnnl::memory::desc& layout, const std::byte* address) {
  return {layout, dnnl_engine(), const_cast<std::byte*>(address)};
}

inline std::int64_t dnnl_bytes(const dnnl::memory::desc& layout) {
  return (static_cast<std::int64_t>(layout.get_size()) + 4095) / 4096 * 4096;
}

template <class Work>
auto translating_errors(std::string_view op, Work work) {
  try {
    return work();
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_out_of_memory) fail<OutOfMemory>(op, ": out of memory on cpu");
    fail<DeviceError>(op, ": oneDNN refused: ", error.what());
  }
}

}  // namespace frit::cpu
