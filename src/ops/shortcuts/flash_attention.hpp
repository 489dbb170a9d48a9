#pragma once

#include <memory>

#include "ops/shortcuts/spelled_attention.hpp"

namespace frit::ops {

// Has flash attention take the place of attention that is spelled out, where the device gains by that.
class FlashAttention {
 public:
  explicit FlashAttention(const kernel::Capabilities& capabilities) : capabilities_(capabilities) {}

  // False unless the entry is the matmul that makes such scores.
  bool replace(TraceReader& reader, int scores, plan::Shortcuts& shortcuts);

 private:
  class Passes;

  const kernel::Capabilities& capabilities_;
  std::vector<std::shared_ptr<Passes>> earlier_;
};

}  // namespace frit::ops
