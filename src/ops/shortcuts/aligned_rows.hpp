#pragma once

#include <memory>

#include "ops/shortcuts/reader.hpp"
#include "plan/shortcuts.hpp"

namespace frit::ops {

// Tensor cores and vector loads need rows of whole vectors, which a vocabulary of 50,257 does not give. So a large
// matmul with such rows is padded, and its cross-entropy and that gradient's matmuls work on the padded rows too.
class AlignedRows {
 public:
  explicit AlignedRows(const kernel::Capabilities& capabilities);

  // Whether the node is a matmul that may be padded.
  [[nodiscard]] bool concerns(const graph::Node& node) const;
  // Each entry is offered in turn. True if it has got a shortcut.
  bool align(TraceReader& reader, int entry, plan::Shortcuts& shortcuts);

 private:
  struct Padded;

  plan::Shortcut for_matmul(TraceReader& reader, int entry);
  plan::Shortcut for_reader(TraceReader& reader, int entry);

  const kernel::Capabilities& capabilities_;
  std::shared_ptr<Padded> padded_;
};

}  // namespace frit::ops
