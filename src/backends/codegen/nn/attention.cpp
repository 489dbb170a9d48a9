#include <array>
#include <limits>

#include "backends/codegen/fused/fused.hpp"
#include "backends/codegen/heavy.hpp"
#include "backends/codegen/template.hpp"
#include "core/dtype.hpp"

namespace frit::codegen {
namespace {

using kernel::Attention;
using kernel::Operand;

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
  constexpr std::int64_t enough_workgroups = 256;
  const bool tall = target.thread_registers > 128 && std::max(op.size, op.value_size) <= 64;
  const Tile large = tall ? Tile{8, 16, 8} : Tile{16, 16, 4};
  const auto bytes = 4 * static_cast<std::int64_t>(item_size(dtype)) * (large.staged() + large.weights());
  const bool fills_device = op.batch * op.heads * ceil_div(op.queries, large.own()) >= enough_workgroups;
  return bytes <= target.workgroup_bytes && (fills_device || op.size > 64) ? large : Tile{8, 8, 4};
}

// The forward pass and the gradient of the queries own a tile of queries and go over the keys; the gradients of keys
// and values do it the other way round. So nothing is summed across workgroups.
enum class Pass : std::uint8_t { Forward, Queries, Keys };

class AttentionKernel {
 public:
  AttentionKernel(Pass pass, const Attention& op, const kernel::AnchorOp& anchor, const Target& target)
      : pass_(pass),
        op_(op),
        anchor_(anchor),
        dtype_(widened(anchor.inputs[0].dtype)),
        tile_(choose_tile(op, dtype_, target)),
        module_(target),
        unrolls_(target.dialect->unroll_hint.empty() && !target.is_software),
        is_software_(target.is_software) {
    source_.set("PASS", std::array{"forward", "queries", "keys"}[static_cast<std::size_t>(pass)])
        .set("T", type_name(dtype_))
        .set("ZERO", literal(0, dtype_))
        .set("LOWEST", literal(-std::numeric_limits<double>::infinity(), dtype_))
        .set("FOUR", 4)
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
        .set("QUERIES", module_.word(op.queries))
        .set("KEYS", module_.word(op.keys))
        .set("HEADS", module_.word(op.heads))
        .set("SHARING", module_.word(op.heads / op.key_heads))
        .set("SCALE", module_.constant(op.scale, dtype_))
        .set("CAUSAL", op.causal)
        .set("MASKED", op.masked)
        .set("SPLITS", op.splits_log_sums)
        .set("DROPOUT", op.dropout > 0)
        .set("CHUNKS", chunks(op.size))
        .set("VALUE_CHUNKS", chunks(op.value_size));
  }

  // The gradient's passes take what `write_notes` has written.
  Kernel generate(const Operand& notes) {
    add_inputs();
    if (pass_ == Pass::Forward) {
      add_matrix("output", anchor_.outputs[0], op_.queries, op_.value_size, true);
      for (int i = 0; i < 2 && op_.dropout > 0; ++i)
        source_.set(text("SEED_", i), text(module_.loader(anchor_.inputs.back(), 1), "(", i, "u)"));
      source_.set("STORE_LOG_SUM", module_.storer(anchor_.outputs[1], 1))
          .set("SCORE", scores("score", "query", "key", op_.size))
          .set("ADD_VALUES", weighted_sum("sum", "score", "value", op_.value_size));
    } else {
      add_gradient(notes);
    }
    const std::int64_t matrices = op_.batch * (pass_ == Pass::Keys ? op_.key_heads : op_.heads);
    const std::int64_t tiles = ceil_div(pass_ == Pass::Keys ? op_.keys : op_.queries, tile_.own());
    module_.add(
        source_.set("MATRICES", module_.word(matrices)).set("TILES", module_.word(tiles)).expand("attention.wgsl"));
    return module_.finish("  attend(u32(group), thread);\n", tile_.high * tile_.wide, matrices * tiles);
  }

 private:
  [[nodiscard]] std::int64_t chunks(std::int64_t size) const { return ceil_div(size, 4 * tile_.wide); }

  // A software GPU would take seconds over the loops that it can unroll.
  std::string bound(std::int64_t count) { return is_software_ ? module_.word(count) : fixed(count); }

  void add_inputs() {
    add_matrix("query", anchor_.inputs[Attention::Query], op_.queries, op_.size);
    add_matrix("key", anchor_.inputs[Attention::Key], op_.keys, op_.size);
    add_matrix("value", anchor_.inputs[Attention::Value], op_.keys, op_.value_size);
    if (op_.masked) {
      const Operand& mask = anchor_.inputs[op_.mask_input()];
      source_.set("LOAD_MASK", module_.loader(mask, 1)).set("MASK_START", module_.offset(mask.offset));
      for (std::size_t axis = 0; axis < 4; ++axis) source_.set(text("MASK_", axis), module_.size(mask.strides[axis]));
    }
    if (op_.dropout > 0) {
      source_.set("THRESHOLD", module_.word(op_.dropout_threshold()))
          .set("KEPT_SCALE", module_.constant(op_.dropout_scale(), dtype_));
    }
  }

  void add_gradient(const Operand& notes) {
    add_matrix("incoming", anchor_.inputs[Attention::OutputGradient], op_.queries, op_.value_size);
    const std::string note = module_.loader(notes, 1);
    source_.set("LOAD_NOTE", note);
    for (int i = 0; i < 2; ++i)
      source_.set(text("SEED_", i), text("i64_from_", type_suffix(dtype_), "(", note, "(", 2 + i, "u))"));
    if (pass_ == Pass::Queries) {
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

  Pass pass_;
  const Attention& op_;
  const kernel::AnchorOp& anchor_;
  DType dtype_;
  Tile tile_;
  Module module_;
  bool unrolls_;  // WGSL's loops carry a counter that cannot be turned off.
  bool is_software_;
  Template source_;
};

// Writes four numbers for each query: its logarithmic sum, the product of its output and the output's gradient, and the
// dropout's seeds. In one buffer, they leave the gradient within WebGPU's default of eight bindings.
kernel::Launch write_notes(const Attention& op, const kernel::AnchorOp& anchor, Operand notes) {
  using kernel::Code;
  kernel::Launch launch{.domain = {op.batch, op.heads, op.queries, op.value_size}};
  notes.strides = dense_strides({op.batch, op.heads, op.queries, 4});
  notes.strides.back() = 0;
  const auto note = [&](int value) {
    launch.add(Code::Store, notes, {value, -1, -1});
    ++notes.offset.constant;
  };
  Operand log_sums = anchor.inputs[Attention::LogSum];
  log_sums.strides.back() = 0;
  note(launch.add(Code::Load, log_sums));
  const std::array factors{launch.add(Code::Load, anchor.inputs[Attention::Output]),
                           launch.add(Code::Load, anchor.inputs[Attention::OutputGradient]), -1};
  const int product =
      launch.add({.code = Code::Apply, .dtype = notes.dtype, .prim = kernel::Prim::Multiply, .args = factors});
  note(op.value_size == 1 ? product
                          : launch.add({.code = Code::Reduce, .dtype = notes.dtype, .args = {product, -1, -1}}));
  for (std::int64_t i = 0; i < 2 && op.dropout > 0; ++i) {
    Operand seed = anchor.inputs.back();
    seed.strides = {0, 0, 0, 0};
    seed.offset.constant += i;
    note(launch.add({.code = Code::Cast, .dtype = notes.dtype, .args = {launch.add(Code::Load, seed), -1, -1}}));
  }
  launch.arrange(axis_bit(3));
  return launch;
}

}  // namespace

Kernels generate(const Attention& op, const kernel::AnchorOp& anchor, const kernel::Launch&, const Target& target) {
  if (!op.gradient) return {.list = {AttentionKernel(Pass::Forward, op, anchor, target).generate({})}};
  const DType dtype = widened(anchor.inputs[0].dtype);
  const std::int64_t count = 4 * op.batch * op.heads * op.queries;
  const Operand notes{
      .buffer = target.workspace_slot, .dtype = dtype, .bytes = count * static_cast<std::int64_t>(item_size(dtype))};
  Kernels result = generate_fused(write_notes(op, anchor, notes), target);
  for (const Pass pass : {Pass::Queries, Pass::Keys})
    result.list.push_back(AttentionKernel(pass, op, anchor, target).generate(notes));
  result.workspace_bytes = round_up(notes.bytes, 32);
  return result;
}

}  // namespace frit::codegen
