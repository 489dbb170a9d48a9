#pragma once

#include "kernel/heavy.hpp"

namespace frit::cuda {

// Whether cuDNN's attention is known to go wrong. NVIDIA's front end guards against these cases, and the C interface
// does not. A version is 10000 * major + 100 * minor + patch.
constexpr bool cudnn_has_defect(const kernel::Attention& op, std::size_t version, int architecture) {
  const bool is_hopper = architecture / 10 == 9;
  const bool sees_padding = op.masked || !op.causal || op.queries > op.keys;
  // The query's gradient is NaN where a row's log sum is below -88.7.
  if (version < 92600 && is_hopper && op.gradient && sees_padding && op.keys % 128 == 64) return true;
  // NaN, or an illegal address in a replayed graph.
  if (version <= 91500 && op.keys % 128 != 0) return true;
  if (version == 91000 || version == 91001) return true;
  // The workspace for the query's gradient is not zeroed.
  return version < 90600 && op.gradient;
}

}  // namespace frit::cuda
