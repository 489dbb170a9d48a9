#pragma once

#include <cstddef>

#include "ops/recording/record.hpp"

// For readers, loaders and image transforms, which work on host memory between plans.
namespace frit::ops {

// What a read computes. More in one plan fuses better; less leaves the device less to do before the answer.
enum class Flush : std::uint8_t { Usual, Ancestors };

// The ready node that holds the elements of a tensor that is being read.
graph::NodeRef computed_base(const Tensor& tensor, Flush flush = Flush::Usual);

// The elements of a tensor in host memory, where they lie.
struct HostView {
  kernel::BufferRef buffer;
  const std::byte* first;
  Strides strides;  // In elements.
};

HostView host_view(const Tensor& tensor);

// A new CPU tensor, which its maker fills before anyone reads it.
struct Blank {
  Blank(const Shape& shape, DType dtype);

  Tensor tensor;
  std::byte* data;
};

}  // namespace frit::ops
