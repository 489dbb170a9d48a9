// Flash attention on cooperative matrices. The softmax works on the sums where they are, in registers.
#include <algorithm>
#include <numbers>

#include "backends/codegen/matrices/declare.hpp"
#include "backends/codegen/nn/attention.hpp"

namespace frit::codegen {
namespace {

using kernel::Attention;
using kernel::Operand;
using Pass = AttentionPass;

// All but `stages` count cooperative matrices.
struct Tile {
  int subgroups;
  int rows;    // Own ones in each subgroup.
  int block;   // Other rows in workgroup memory.
  int chunk;   // Those of them whose scores are in registers at a time.
  int stages;  // With two, the next block is stored while this one is read.
};

// The lengths of a tile, in elements or in vectors of workgroup memory.
struct Layout {
  Layout(const Tile& chosen, const Attention& op, const Target& target)
      : tile(chosen),
        unit(std::max(target.matrices.n, target.matrices.k)),
        threads(std::int64_t{tile.subgroups} * target.subgroup_size),
        own(std::int64_t{tile.subgroups} * tile.rows * target.matrices.m),
        block(tile.block * unit),
        chunk(tile.chunk * unit),
        pitches{round_up(op.size, unit) / narrow_lanes + 1, round_up(op.value_size, unit) / narrow_lanes + 1},
        stage(block * (pitches[0] + pitches[1]) + block / 2),
        vectors(std::max({tile.stages * stage, own * std::ranges::max(pitches), own * (target.matrices.n / 4 + 2)})),
        bytes(16 * vectors + (target.matrices.layout.is_left_alike ? 0 : 2 * own * (chunk + narrow_lanes))) {}

  Tile tile;
  std::int64_t unit, threads, own, block, chunk;
  std::array<std::int64_t, 2> pitches;  // Of keys and queries, and of values and the output's gradient.
  std::int64_t stage, vectors, bytes;
};

// The largest tile whose sums fit the registers, and whose rows fit workgroup memory.
std::optional<Layout> choose_layout(const AttentionProblem& problem, const Target& target) {
  const Attention& op = problem.op;
  const bool is_narrow = std::max(op.size, op.value_size) <= 64;
  Tile tile{4, is_narrow && problem.pass != Pass::Keys ? 2 : 1, 2, 2, 2};
  if (problem.pass == Pass::Forward && !is_narrow) tile = {4, 1, 4, 4, 1};
  if (problem.pass == Pass::Queries && !is_narrow) tile.stages = 1;
  if (target.is_software) tile = {2, 1, 2, 1, 1};
  for (; tile.block > 0; tile.block /= 2, tile.chunk = std::min(tile.chunk, tile.block)) {
    const Layout layout(tile, op, target);
    if (layout.bytes <= target.workgroup_bytes && layout.threads <= target.workgroup_threads) return layout;
  }
  return std::nullopt;
}

// The sum of what the bits of `number` move along one axis. With `compact`, those that move at all count 1, 2, 4...
std::string moved_by(std::string_view number, std::span<const MatrixLayout::Move> bits, int MatrixLayout::Move::* axis,
                     bool compact = false) {
  std::string sum = "0u";
  int next = 1;
  for (std::size_t bit = 0; bit < bits.size(); ++bit) {
    if (bits[bit].*axis == 0) continue;
    sum += text(" + (", number, " >> ", bit, "u & 1u) * ", compact ? next : bits[bit].*axis, "u");
    next *= 2;
  }
  return sum;
}

// A thread's elements of a matrix lie in a few rows, its slots. The lanes that differ in `ROW_MATES` have the same
// ones.
void describe_layout(Template& source, const MatrixLayout& layout) {
  using Move = MatrixLayout::Move;
  std::vector<Move> slot_bits;
  std::ranges::copy_if(layout.element_bits, std::back_inserter(slot_bits),
                       [](const Move& move) { return move.down != 0; });
  int row_mates = 0;
  for (std::size_t bit = 0; bit < layout.lane_bits.size(); ++bit)
    row_mates |= static_cast<int>(layout.lane_bits[bit].across != 0) << bit;
  source.set("LANE_ROW", moved_by("thread", layout.lane_bits, &Move::down))
      .set("LANE_COLUMN", moved_by("thread", layout.lane_bits, &Move::across))
      .set("ELEMENT_COLUMN", moved_by("element", layout.element_bits, &Move::across))
      .set("ELEMENT_SLOT", moved_by("element", layout.element_bits, &Move::down, true))
      .set("SLOT_ROW", moved_by("slot", slot_bits, &Move::down))
      .set("SLOTS", 1 << slot_bits.size())
      .set("ROW_MATES", row_mates)
      .set("LEFT_ALIKE", layout.is_left_alike);
}

class AttentionKernel {
 public:
  AttentionKernel(const AttentionProblem& problem, const Layout& layout, const Target& target)
      : problem_(problem), op_(problem.op), layout_(layout), module_(target) {
    // Scores are powers of two, unless a mask is added, whose lowest values would overflow.
    source_ = problem.declare(module_, op_.scale * (op_.masked ? 1 : std::numbers::log2e));
    source_.with(declare_matrices(module_, target, problem.anchor.inputs[0].dtype, layout.vectors))
        .set("THREADS", layout.threads)
        .set("ROWS", layout.tile.rows)
        .set("OWN", layout.own)
        .set("BLOCK", layout.block)
        .set("CHUNK", layout.chunk)
        .set("STAGES", layout.tile.stages)
        .set("STAGE", layout.stage)
        .set("NOTES", layout.stage - layout.block / 2)
        .set("PLAIN_SCALE", module_.constant(op_.scale, float32));
    describe_layout(source_, target.matrices.layout);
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
  // Side 0 has the size of the keys, and side 1 that of the values.
  void add_side(std::size_t side, const Operand* own, const Operand* other, const Operand* result) {
    Template source = source_;
    const auto describe = [&](std::string_view name, const Operand* operand, bool written) {
      source.set(text("HAS_", name), operand != nullptr);
      if (operand == nullptr) return;
      source
          .set(text(name, "_ACCESS"),
               written ? module_.storer(*operand, narrow_lanes) : bits_loader(module_, *operand, true))
          .set(text(name, "_START"),
               text(module_.offset(operand->offset), " + batch * ", module_.size(operand->strides[0]), " + head * ",
                    module_.size(operand->strides[1])))
          .set(text(name, "_PITCH"), module_.size(operand->strides[2]));
    };
    describe("OWN", own, false);
    describe("OTHER", other, false);
    describe("RESULT", result, true);
    module_.add(source.set("I", side)
                    .set("SIZE", side == 0 ? op_.size : op_.value_size)
                    .set("PITCH", layout_.pitches[side])
                    .set("START", side == 0 ? 0 : layout_.block * layout_.pitches[0])
                    .expand("matrix_attention_side.wgsl"));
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
