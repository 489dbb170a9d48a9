#include "backends/codegen/nn/attention.hpp"

#include <array>
#include <limits>

#include "backends/codegen/fused/fused.hpp"
#include "backends/codegen/heavy.hpp"
#include "core/dtype.hpp"

namespace frit::codegen {
namespace {

using kernel::Attention;
using kernel::Operand;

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

Kernel attend(const AttentionProblem& problem, const Target& target) {
  std::optional<Kernel> kernel = attend_by_matrices(problem, target);
  return kernel ? std::move(*kernel) : attend_by_threads(problem, target);
}

}  // namespace

Template AttentionProblem::declare(Module& module, double scale) const {
  const DType dtype = widened(anchor.inputs[0].dtype);
  Template source;
  source.set("PASS", std::array{"forward", "queries", "keys"}[static_cast<std::size_t>(pass)])
      .set("OWNS_QUERIES", pass == AttentionPass::Keys ? "false" : "true")
      .set("T", type_name(dtype))
      .set("EXP", dtype == float64 ? "exp_f64" : "exp")
      .set("ZERO", literal(0, dtype))
      .set("LOWEST", literal(-std::numeric_limits<double>::infinity(), dtype))
      .set("QUERIES", module.word(op.queries))
      .set("KEYS", module.word(op.keys))
      .set("HEADS", module.word(op.heads))
      .set("SHARING", module.word(op.heads / op.key_heads))
      .set("MATRICES", module.word(matrices()))
      .set("SCALE", module.constant(scale, dtype))
      .set("CAUSAL", op.causal)
      .set("MASKED", op.masked)
      .set("PACKED", op.packed)
      .set("WINDOWED", op.window > 0)
      .set("LOCAL", op.is_local())
      .set("CAPPED", op.softcap > 0)
      .set("SPLITS", op.splits_log_sums)
      .set("DROPOUT", op.dropout > 0);
  if (op.masked) {
    const Operand& mask = anchor.inputs[op.mask_input()];
    source.set("LOAD_MASK", module.loader(mask, 1)).set("MASK_START", module.offset(mask.offset));
    for (std::size_t axis = 0; axis < 4; ++axis) source.set(text("MASK_", axis), module.size(mask.strides[axis]));
  }
  if (op.packed) {
    const Operand& bounds = anchor.inputs[op.sequences_input()];
    source.set("LOAD_BOUND", module.loader(bounds, 1)).set("BOUNDS_START", module.offset(bounds.offset));
  }
  if (op.window > 0) source.set("WINDOW", module.word(op.window));
  if (op.softcap > 0)
    source.set("PER_CAP", module.constant(op.scale / op.softcap, dtype))
        .set("CAP", module.constant(op.softcap * scale / op.scale, dtype));
  if (op.dropout > 0)
    source.set("THRESHOLD", module.word(op.dropout_threshold()))
        .set("KEPT_SCALE", module.constant(op.dropout_scale(), dtype));
  if (pass == AttentionPass::Forward) {
    for (int i = 0; i < 2 && op.dropout > 0; ++i)
      source.set(text("SEED_", i), text(module.loader(anchor.inputs.back(), 1), "(", i, "u)"));
    source.set("STORE_LOG_SUM", module.storer(anchor.outputs[1], 1));
  } else {
    const std::string note = module.loader(notes, 1);
    source.set("LOAD_NOTE", note);
    for (int i = 0; i < 2; ++i)
      source.set(text("SEED_", i), text("i64_from_", type_suffix(dtype), "(", note, "(", 2 + i, "u))"));
  }
  module.add(source.expand("attention_weights.wgsl"));
  return source;
}

Kernels generate(const Attention& op, const kernel::AnchorOp& anchor, const kernel::Launch&, const Target& target) {
  if (!op.gradient) return {.list = {attend({AttentionPass::Forward, op, anchor}, target)}};
  const DType dtype = widened(anchor.inputs[0].dtype);
  const std::int64_t count = 4 * op.batch * op.heads * op.queries;
  const Operand notes{
      .buffer = target.workspace_slot, .dtype = dtype, .bytes = count * static_cast<std::int64_t>(item_size(dtype))};
  Kernels result = generate_fused(write_notes(op, anchor, notes), target);
  for (const AttentionPass pass : {AttentionPass::Queries, AttentionPass::Keys})
    result.list.push_back(attend({pass, op, anchor, notes}, target));
  result.workspace_bytes = round_up(notes.bytes, 32);
  return result;
}

}  // namespace frit::codegen
