#pragma once

#include "backends/codegen/module.hpp"
#include "backends/codegen/template.hpp"

// What the two flash attention kernels share: one has a thread's own sums, and one cooperative matrices.
namespace frit::codegen {

// The forward pass and the gradient of the queries own a tile of queries and go over the keys; the gradients of keys
// and values do it the other way round. So nothing is summed across workgroups.
enum class AttentionPass : std::uint8_t { Forward, Queries, Keys };

struct AttentionProblem {
  AttentionPass pass;
  const kernel::Attention& op;
  const kernel::AnchorOp& anchor;
  kernel::Operand notes = {};  // For the gradient: four numbers of each query.

  // Declares what attention_weights.wgsl has, with products multiplied by `scale`, and returns its variables.
  Template declare(Module& module, double scale) const;
  [[nodiscard]] std::int64_t matrices() const {
    return op.batch * (pass == AttentionPass::Keys ? op.key_heads : op.heads);
  }
  [[nodiscard]] std::int64_t own_rows() const { return pass == AttentionPass::Keys ? op.keys : op.queries; }
};

Kernel attend_by_threads(const AttentionProblem& problem, const Target& target);
// None if the device's cooperative matrices do not take the problem.
std::optional<Kernel> attend_by_matrices(const AttentionProblem& problem, const Target& target);

}  // namespace frit::codegen
