#include "backends/codegen/nn/matrix_attention.hpp"

#include <algorithm>

namespace frit::codegen {
namespace {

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

}  // namespace

AttentionLayout::AttentionLayout(const AttentionTile& chosen, std::array<std::int64_t, 2> head_sizes, bool is_paged,
                                 const Target& target)
    : tile(chosen),
      sizes(head_sizes),
      has_pages(is_paged),
      unit(std::max(target.matrices.n, target.matrices.k)),
      threads(std::int64_t{tile.subgroups} * target.subgroup_size),
      own(std::int64_t{tile.subgroups} * tile.rows * target.matrices.m),
      block(tile.block * unit),
      chunk(tile.chunk * unit),
      pitches{round_up(sizes[0], unit) / narrow_lanes + 1, round_up(sizes[1], unit) / narrow_lanes + 1},
      key_vectors(has_pages ? sizes[0] * (block / narrow_lanes + 1) : block * pitches[0]),
      stage(key_vectors + block * pitches[1] + block / 2),
      vectors(std::max({tile.stages * stage, own * std::ranges::max(pitches), own * (target.matrices.n / 4 + 2)})),
      bytes(16 * vectors + (target.matrices.layout.is_left_alike ? 0 : 2 * own * (chunk + narrow_lanes))) {}

Template describe_matrix_attention(Module& module, const AttentionLayout& layout, DType dtype, const Target& target) {
  Template source = declare_matrices(module, target, dtype, layout.vectors);
  describe_layout(source, target.matrices.layout);
  return source.set("THREADS", layout.threads)
      .set("ROWS", layout.tile.rows)
      .set("OWN", layout.own)
      .set("BLOCK", layout.block)
      .set("CHUNK", layout.chunk)
      .set("STAGES", layout.tile.stages)
      .set("STAGE", layout.stage)
      .set("NOTES", layout.stage - layout.block / 2)
      .set("PAGED", layout.has_pages);
}

void add_attention_side(Module& module, Template source, const AttentionLayout& layout, std::size_t side) {
  module.add(source.set("I", side)
                 .set("SIZE", layout.sizes[side])
                 .set("PITCH", layout.pitches[side])
                 .set("START", side == 0 ? 0 : layout.key_vectors)
                 .set("TRANSPOSED", side == 0 && layout.has_pages)
                 .expand("matrix_attention_side.wgsl"));
}

}  // namespace frit::codegen
