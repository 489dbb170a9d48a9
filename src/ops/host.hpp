#pragma once

#include <cstddef>

#include "ops/record.hpp"

// For readers, loaders and image transforms, which work on host memory between plans.
namespace frit::ops {

// The elements of a tensor in host memory, where they lie.
struct HostView {
  kernel::BufferRef buffer;
  const std::byte* first;
  Strides strides;  // In elements.
};

// Unlike `host_data`, it leaves the CPU's bad-index flag for the training thread, whose steps it guards.
HostView host_view(const Tensor& tensor);

// A new CPU tensor, which its maker fills before anyone reads it.
struct Blank {
  Blank(const Shape& shape, DType dtype);

  Tensor tensor;
  std::byte* data;
};

}  // namespace frit::ops
