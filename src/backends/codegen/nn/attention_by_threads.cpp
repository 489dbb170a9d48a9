// Flash attention for any device and dtype.
#include <algorithm>

#include "backends/codegen/nn/attention.hpp"
#include "core/dtype.hpp"

namespace frit::codegen {
namespace {

using kernel::Attention;
using kernel::Operand;
using Pass = AttentionPass;

// A workgroup has `high` x `wide` threads, each with `rows` x 4 scores. Together those make a square.
struct Tile {
  std::int64_t high, wide, rows;

  static constexpr std::int64_t depth = 8;  // The vectors of each row that are staged at a time.

  [[nodiscard]] std::int64_t own() const { return high * rows; }
  [[nodiscard]] std::int64_t other() const { return 4 * wide; }
  [[nodiscard]] std::int64_t staged() const { return std::max((own() + other()) * (depth + 1), other() * wide); }
  [[nodiscard]] std::int64_t weights() const { return own() * (wide + 1); }
};

Tile choose_tile(const Attention& op, DType dtype, const Target& target) {
  constexpr std::int64_t enough_threads = 32768;
  const bool tall = target.thread_registers > 128 && std::max(op.size, op.value_size) <= 64;
  const Tile large = tall ? Tile{8, 16, 8} : Tile{16, 16, 4};
  const auto bytes = 4 * static_cast<std::int64_t>(item_size(dtype)) * (large.staged() + large.weights());
  const bool fills_device =
      op.batch * op.heads * ceil_div(op.queries, large.own()) * large.high * large.wide >= enough_threads;
  return bytes <= target.workgroup_bytes && (fills_device || op.size > 64) ? large : Tile{8, 8, 4};
}

class AttentionKernel {
 public:
  AttentionKernel(const AttentionProblem& problem, const Target& target)
      : problem_(problem),
        op_(problem.op),
        anchor_(problem.anchor),
        tile_(choose_tile(op_, widened(anchor_.inputs[0].dtype), target)),
        module_(target),
        unrolls_(target.dialect->unroll_hint.empty() && !target.is_software),
        is_software_(target.is_software),
        source_(problem.declare(module_, op_.scale)) {
    source_.set("FOUR", 4)
        .set("UNROLL_HINT", target.dialect->unroll_hint)
        .set("WIDE_BOUND", bound(tile_.wide))
        .set("WIDE_STEP", unrolls_ ? tile_.wide : 1)
        .set("HIGH", tile_.high)
        .set("WIDE", tile_.wide)
        .set("ROWS", tile_.rows)
        .set("QUADS", tile_.rows / 4)
        .set("THREADS", tile_.high * tile_.wide)
        .set("OWN", tile_.own())
        .set("OTHER", tile_.other())
        .set("STAGED", tile_.staged())
        .set("WEIGHTS", tile_.weights())
        .set("CHUNKS", chunks(op_.size))
        .set("VALUE_CHUNKS", chunks(op_.value_size));
  }

  Kernel generate() {
    add_matrix("query", anchor_.inputs[Attention::Query], op_.queries, op_.size);
    add_matrix("key", anchor_.inputs[Attention::Key], op_.keys, op_.size);
    add_matrix("value", anchor_.inputs[Attention::Value], op_.keys, op_.value_size);
    if (problem_.pass == Pass::Forward) {
      add_matrix("output", anchor_.outputs[0], op_.queries, op_.value_size, true);
      source_.set("SCORE", scores("score", "query", "key", op_.size))
          .set("ADD_VALUES", weighted_sum("sum", "score", "value", op_.value_size));
    } else {
      add_gradient();
    }
    const std::int64_t tiles = ceil_div(problem_.own_rows(), tile_.own());
    module_.add(source_.set("TILES", module_.word(tiles)).expand("attention.wgsl"));
    return module_.finish("  attend(u32(group), thread);\n", tile_.high * tile_.wide, problem_.matrices() * tiles);
  }

 private:
  [[nodiscard]] std::int64_t chunks(std::int64_t size) const { return ceil_div(size, 4 * tile_.wide); }

  // A software GPU would take seconds over the loops that it can unroll.
  std::string bound(std::int64_t count) { return is_software_ ? module_.word(count) : fixed(count); }

  void add_gradient() {
    add_matrix("incoming", anchor_.inputs[Attention::OutputGradient], op_.queries, op_.value_size);
    if (problem_.pass == Pass::Queries) {
      add_matrix("result", anchor_.outputs[0], op_.queries, op_.size, true);
      source_
          .set("SCORE",
               scores("score", "query", "key", op_.size) + scores("slope", "incoming", "value", op_.value_size))
          .set("ADD_SLOPES", weighted_sum("change", "slope", "key", op_.size));
      return;
    }
    add_matrix("result", anchor_.outputs[1], op_.keys, op_.size, true);
    add_matrix("output", anchor_.outputs[2], op_.keys, op_.value_size, true);
    source_
        .set("SCORE", scores("score", "key", "query", op_.size) + scores("slope", "value", "incoming", op_.value_size))
        .set("ADD_VALUES", weighted_sum("sum", "score", "incoming", op_.value_size))
        .set("ADD_SLOPES", weighted_sum("change", "slope", "query", op_.size));
  }

  // Its columns are contiguous.
  void add_matrix(std::string_view name, const Operand& operand, std::int64_t rows, std::int64_t columns,
                  bool written = false) {
    const int lanes = columns % 4 == 0 && is_vectorizable(operand, 3, 4) ? 4 : 1;
    Template matrix = source_;
    for (std::size_t axis = 0; axis < 3; ++axis) matrix.set(text("STRIDE_", axis), module_.size(operand.strides[axis]));
    module_.add(matrix.set("NAME", name)
                    .set("START", module_.offset(operand.offset))
                    .set("LENGTH", module_.word(rows))
                    .set("SIZE", bound(columns))
                    .set("VECTOR", lanes > 1)
                    .set("WRITTEN", written)
                    .set("ACCESS", written ? module_.storer(operand, lanes) : module_.loader(operand, lanes))
                    .expand("attention_matrix.wgsl"));
  }

  std::string scores(std::string_view name, std::string_view own, std::string_view other, std::int64_t size) {
    const std::int64_t loads = tile_.own() * Tile::depth / (tile_.high * tile_.wide);
    const std::int64_t depth = std::min(Tile::depth, ceil_div(size, 4));
    return Template(source_)
        .set("NAME", name)
        .set("A", own)
        .set("B", other)
        .set("SIZE", bound(size))
        .set("DEPTH", bound(depth))
        .set("DEPTH_STEP", unrolls_ ? depth : 1)
        .set("LOADS", bound(loads))
        .set("LOAD_STEP", is_software_ ? 1 : loads)
        .expand("attention_scores.wgsl");
  }

  std::string weighted_sum(std::string_view name, std::string_view weights, std::string_view other, std::int64_t size) {
    return Template(source_)
        .set("NAME", name)
        .set("W", weights)
        .set("B", other)
        .set("COUNT", chunks(size))
        .set("LOADS", bound(tile_.other() / tile_.high))
        .set("LOAD_STEP", is_software_ ? 1 : tile_.other() / tile_.high)
        .expand("attention_sum.wgsl");
  }

  const AttentionProblem& problem_;
  const Attention& op_;
  const kernel::AnchorOp& anchor_;
  Tile tile_;
  Module module_;
  bool unrolls_;  // WGSL's loops carry a counter that cannot be turned off.
  bool is_software_;
  Template source_;
};

}  // namespace

Kernel attend_by_threads(const AttentionProblem& problem, const Target& target) {
  return AttentionKernel(problem, target).generate();
}

}  // namespace frit::codegen
