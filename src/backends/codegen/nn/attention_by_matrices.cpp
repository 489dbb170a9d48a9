// Flash attention on cooperative matrices. The softmax works on the sums where they are, in registers.
#include <algorithm>
#include <numbers>

#include "backends/codegen/nn/attention.hpp"
#include "backends/codegen/nn/matrix_attention.hpp"

namespace frit::codegen {
namespace {

using kernel::Attention;
using kernel::Operand;
using Layout = AttentionLayout;
using Pass = AttentionPass;

// The largest tile whose sums fit the registers, and whose rows fit workgroup memory.
std::optional<Layout> choose_layout(const AttentionProblem& problem, const Target& target) {
  const Attention& op = problem.op;
  const bool is_narrow = std::max(op.size, op.value_size) <= 64;
  AttentionTile tile{4, is_narrow && problem.pass != Pass::Keys ? 2 : 1, 2, 2, 2};
  if (problem.pass == Pass::Forward && !is_narrow) tile = {4, 1, 4, 4, 1};
  if (problem.pass == Pass::Queries && !is_narrow) tile.stages = 1;
  if (target.is_software) tile = {2, 1, 2, 1, 1};
  for (; tile.block > 0; tile.block /= 2, tile.chunk = std::min(tile.chunk, tile.block)) {
    const Layout layout(tile, {op.size, op.value_size}, false, target);
    if (layout.fits(target)) return layout;
  }
  return std::nullopt;
}

class AttentionKernel {
 public:
  AttentionKernel(const AttentionProblem& problem, const Layout& layout, const Target& target)
      : problem_(problem), op_(problem.op), layout_(layout), module_(target) {
    // Scores are powers of two, unless a mask is added, whose lowest values would overflow.
    source_ = problem.declare(module_, op_.scale * (op_.masked ? 1 : std::numbers::log2e));
    source_.with(describe_matrix_attention(module_, layout, problem.anchor.inputs[0].dtype, target))
        .set("PLAIN_SCALE", module_.constant(op_.scale, float32));
  }

  Kernel generate() {
    const std::vector<Operand>& inputs = problem_.anchor.inputs;
    const std::vector<Operand>& outputs = problem_.anchor.outputs;
    const Operand* const query = &inputs[Attention::Query];
    const Operand* const key = &inputs[Attention::Key];
    const Operand* const value = &inputs[Attention::Value];
    if (problem_.pass == Pass::Forward) {
      add_side(0, query, key, nullptr);
      add_side(1, nullptr, value, outputs.data());
    } else if (problem_.pass == Pass::Queries) {
      add_side(0, query, key, outputs.data());
      add_side(1, &inputs[Attention::OutputGradient], value, nullptr);
    } else {
      add_side(0, key, query, &outputs[1]);
      add_side(1, value, &inputs[Attention::OutputGradient], &outputs[2]);
    }
    const std::int64_t tiles = ceil_div(problem_.own_rows(), layout_.own);
    module_.add(source_.set("TILES", module_.word(tiles)).expand("matrix_attention.wgsl"));
    return module_.finish("  attend(u32(group), thread);\n", layout_.threads, problem_.matrices() * tiles);
  }

 private:
  void add_side(std::size_t side, const Operand* own, const Operand* other, const Operand* result) {
    Template source = source_;
    const auto describe = [&](std::string_view name, const Operand* operand, bool written) {
      source.set(text("HAS_", name), operand != nullptr);
      if (operand == nullptr) return;
      source
          .set(text(name, "_ACCESS"),
               written ? module_.storer(*operand, narrow_lanes) : bits_loader(module_, *operand, true))
          .set(text(name, "_AT"),
               text(module_.offset(operand->offset), " + batch * ", module_.size(operand->strides[0]), " + head * ",
                    module_.size(operand->strides[1]), " + row * ", module_.size(operand->strides[2])));
    };
    describe("OWN", own, false);
    describe("OTHER", other, false);
    describe("RESULT", result, true);
    add_attention_side(module_, std::move(source), layout_, side);
  }

  const AttentionProblem& problem_;
  const Attention& op_;
  const Layout& layout_;
  Module module_;
  Template source_;
};

}  // namespace

std::optional<Kernel> attend_by_matrices(const AttentionProblem& problem, const Target& target) {
  const std::vector<Operand>& inputs = problem.anchor.inputs;
  const auto has_vectors = [](const Operand& operand) { return is_vectorizable(operand, 3, narrow_lanes); };
  const bool is_aligned = problem.op.size % narrow_lanes == 0 && problem.op.value_size % narrow_lanes == 0 &&
                          std::all_of(inputs.begin(), inputs.begin() + Attention::Output, has_vectors) &&
                          (!problem.op.gradient || (has_vectors(inputs[Attention::OutputGradient]) &&
                                                    std::ranges::all_of(problem.anchor.outputs, has_vectors)));
  constexpr std::int64_t fewest_keys = 16;  // Fewer would be mostly padding.
  if (!target.matrices.takes(inputs[0].dtype) || !target.matrices.layout.is_known || !is_aligned ||
      problem.op.keys < fewest_keys)
    return std::nullopt;
  const std::optional<Layout> layout = choose_layout(problem, target);
  return layout ? std::optional(AttentionKernel(problem, *layout, target).generate()) : std::nullopt;
}

}  // namespace frit::codegen
