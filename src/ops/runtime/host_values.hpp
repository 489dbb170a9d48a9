#pragma once

#include <span>

#include "ops/recording/record.hpp"

// Programs branch on masks and positions, and shapes depend on them. A read on the GPU would wait for all that it has
// been given, and the host could not record while it runs. Integers are exact on every device, so the host keeps copies
// of small ones, and does a little arithmetic on them itself.
namespace frit::ops {

bool is_small_and_exact(const graph::Node& node);

// Whether a little integer arithmetic on small values that have been computed gives `node`.
bool is_nearly_computed(graph::Node& node);

// Remembers the elements of a ready node on a GPU, if it is small and exact.
void keep_host_copy(const graph::Node& node, const void* elements);
// For a ready node whose memory others may write to.
void distrust_host_copy(const graph::Node& node);

// A small and exact `x` on the CPU. Where `x` follows from a few computed values, this downloads those instead, once
// for all that follows from them. It computes nothing that `x` does not depend on, if that can be helped.
Tensor fetched(const Tensor& x);

}  // namespace frit::ops
