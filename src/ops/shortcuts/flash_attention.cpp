#include "ops/shortcuts/flash_attention.hpp"

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "ops/array/matmul.hpp"

namespace frit::ops {
namespace {

using kernel::Attention;
using kernel::Formula;
using kernel::Prim;
using Kind = ScoreChange::Kind;

// The gradient kernels share out the keys, so they need enough of them.
bool suits_kernels(const Attention& op) {
  constexpr std::int64_t fewest_keys = 16;
  constexpr std::int64_t most_queries_for_a_key = 16;
  constexpr std::int64_t most_rows = 1 << 29;
  return op.keys >= fewest_keys && op.queries <= most_queries_for_a_key * op.batch * op.key_heads * op.keys &&
         std::max(op.size, op.value_size) <= Attention::largest_size &&
         std::max(op.batch * op.heads * op.queries, op.keys) <= most_rows &&
         std::isnormal(static_cast<float>(op.scale)) && std::isfinite(static_cast<float>(op.softcap));
}

}  // namespace

// Lowers each pass when its first result is wanted.
class FlashAttention::Passes {
 public:
  Passes(SpelledAttention spelled, const kernel::AttentionSupport& support)
      : spelled_(std::move(spelled)), op_(spelled_.op), keeps_level_(adds_ && support.splits_log_sums) {
    const Attention& given = spelled_.op;
    op_.queries = std::max(op_.queries, support.padded_queries);
    op_.keys = std::max(op_.keys, support.padded_keys);
    op_.masked = given.masked || (op_.keys > given.keys && (!given.causal || given.queries > given.keys));
    op_.splits_log_sums = keeps_level_ && spelled_.output_gradient.entry >= 0;
  }

  // The layers of a network mostly have one mask.
  void share_mask(const Passes& other) {
    if (spelled_.masking == other.spelled_.masking && spelled_.dtype == other.spelled_.dtype && op_ == other.op_ &&
        spelled_.op == other.spelled_.op)
      mask_ = other.mask_;
  }

  // A gradient by its input's number, or the output.
  Value result(Builder& builder, std::span<const Values> values, std::size_t number) {
    if (inputs_.empty()) forward(builder, values);
    if (number != Attention::Output && results_[number].shape.empty()) backward(builder, values);
    return results_[number];
  }

 private:
  struct Mask {
    Value additive;
    std::optional<Value> uses_query;
  };

  static Value extended(Builder& builder, const Value& value, std::size_t axis, std::int64_t length,
                        double filling = 0) {
    Shape shape = value.shape;
    shape[axis] = length;
    return padded(builder, value, shape, value.dtype, filling);
  }

  Value unpadded(Builder& builder, Value value, std::int64_t length) const {
    value.shape[2] = length;
    return builder.cast(value, spelled_.dtype);
  }

  // What the changes make of scores of 0.
  Value joint_mask(Builder& builder, std::span<const Values> values) const {
    static const Formula scaled(Prim::Multiply);
    static const Formula added("mask, other, sign", "mask + other * sign");
    static const Formula chosen(Prim::Where);
    Value mask = builder.full({1, 1, 1, spelled_.op.keys}, 0, spelled_.dtype);
    for (const auto& [kind, number, region, dtype] : spelled_.masking) {
      const Value constant = builder.constant(number);
      if (kind == Kind::Scale) {
        mask = builder.map(scaled, dtype, {mask, constant});
        continue;
      }
      Region once = region;
      for (std::size_t axis = 0; axis < 4; ++axis) {
        if (once.layout.strides[axis] == 0) once.layout.shape[axis] = 1;
      }
      const Value other = once.value(builder, values);
      mask = kind == Kind::Add         ? builder.map(added, dtype, {mask, other, constant})
             : kind == Kind::KeepWhere ? builder.map(chosen, dtype, {other, mask, constant})
                                       : builder.map(chosen, dtype, {other, constant, mask});
    }
    return mask;
  }

  // Spelled out, a row that is all -inf gives NaN, and so its mask becomes NaN. One that is all a finite filling has
  // equal weights, and so its query becomes 0. The same goes for one whose scores an added mask swamps, if the kernel
  // needs each row's largest entry to be 0.
  Mask mask(Builder& builder, std::span<const Values> values) const {
    static const Formula selected("mask, top", "where(mask == top, mask - top, -inf)");
    static const Formula levelled(Prim::Subtract);
    static const Formula checked("mask, top", "where(top == -inf, mask - top, mask)");
    static const Formula is_above("top, least", "top > least");
    const Value joint = joint_mask(builder, values);
    const double swamping = item_size(joint.dtype) == 2 ? -6e4 : -9e8;  // Sums from there on are 32 or more apart.
    const Value top = builder.reduce(Prim::Maximum, axis_bit(3), joint);
    const Formula& formula = keeps_level_ ? checked : adds_ ? levelled : selected;
    Mask result{builder.map(formula, keeps_level_ ? joint.dtype : spelled_.dtype, {joint, top}, top.dtype)};
    if (fills_ || (adds_ && !keeps_level_))
      result.uses_query = builder.map(is_above, bool_, {top, builder.constant(fills_ ? -1 : swamping)}, top.dtype);
    return result;
  }

  Value for_used_queries(Builder& builder, const Value& value) const {
    static const Formula kept("is_used, x", "where(is_used, x, 0)");
    const std::optional<Mask>& mask = *mask_;
    return mask && mask->uses_query ? builder.map(kept, spelled_.dtype, {*mask->uses_query, value}) : value;
  }

  void forward(Builder& builder, std::span<const Values> values) {
    const Attention& given = spelled_.op;
    std::optional<Mask>& made = *mask_;
    if (op_.masked && !made) {
      made = given.masked ? mask(builder, values) : Mask{builder.full({1, 1, 1, given.keys}, 0, spelled_.dtype)};
      Value& additive = made->additive;
      if (additive.shape[2] > 1) additive = extended(builder, additive, 2, op_.queries);
      additive = builder.settle(extended(builder, additive, 3, op_.keys, -INFINITY));
    }
    const auto operand = [&](const Value& value, std::int64_t length) {
      return extended(builder, builder.cast(value, spelled_.dtype), 2, length);
    };
    inputs_ = {operand(for_used_queries(builder, spelled_.query.value(builder, values)), op_.queries),
               operand(spelled_.key.value(builder, values), op_.keys),
               operand(spelled_.value.value(builder, values), op_.keys)};
    if (made) inputs_.push_back(broadcast(made->additive, {op_.batch, op_.heads, op_.queries, op_.keys}));
    const Values outputs = builder.attention(op_, inputs_);
    inputs_.insert(inputs_.begin() + Attention::Output, outputs.begin(), outputs.end());
    results_[Attention::Output] = unpadded(builder, outputs[0], given.queries);
  }

  // See `LogSums` in `ops/nn/attention.cpp` for the correction.
  void backward(Builder& builder, std::span<const Values> values) {
    static const Formula sum(Prim::Add);
    static const Formula corrected("g, top, rest, rounded", "g * exp((rounded - top) - rest)");
    const DType dtype = spelled_.dtype;
    Value incoming =
        extended(builder, builder.cast(spelled_.output_gradient.value(builder, values), dtype), 2, op_.queries);
    Attention op = op_;
    op.gradient = true;
    if (std::exchange(op.splits_log_sums, false)) {
      Value& log_sums = inputs_[Attention::LogSum];
      Value top = log_sums;
      top.shape[0] = op.batch;
      Value rest = top;
      rest.offset.constant = numel(top.shape);
      log_sums = builder.map(sum, top.dtype, {top, rest});
      builder.close_kernel(log_sums);  // A compiler must not see through the rounding.
      incoming = builder.map(corrected, dtype, {incoming, top, rest, log_sums});
    }
    inputs_.insert(inputs_.begin() + Attention::OutputGradient, incoming);
    const Values outputs = builder.attention(op, inputs_);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      results_[i] = unpadded(builder, outputs[i], i == Attention::Query ? spelled_.op.queries : spelled_.op.keys);
    static const Formula scaled(Prim::Multiply);
    for (Value& result : std::span(results_).first(static_cast<float>(spelled_.gradient_scale) == 1 ? 0 : 2))
      result = builder.map(scaled, dtype, {result, builder.constant(spelled_.gradient_scale)});
    if (fills_) results_[Attention::Query] = for_used_queries(builder, results_[Attention::Query]);
  }

  SpelledAttention spelled_;
  Attention op_;
  bool adds_ = std::ranges::count(spelled_.masking, Kind::Add, &ScoreChange::kind) > 0;
  bool fills_ = std::ranges::any_of(spelled_.masking, &ScoreChange::fills_finitely);
  bool keeps_level_;
  std::shared_ptr<std::optional<Mask>> mask_ = std::make_shared<std::optional<Mask>>();
  Values inputs_;
  std::array<Value, 4> results_;
};

bool FlashAttention::replace(TraceReader& reader, int scores, plan::Shortcuts& shortcuts) {
  std::optional<SpelledAttention> found = SpelledAttention::at(reader, scores);
  if (!found || !suits_kernels(found->op)) return false;
  Attention& op = found->op;
  const auto is_scale = [](const ScoreChange& each) { return each.kind == Kind::Scale; };
  op.causal = !found->masking.empty() && std::all_of(found->masking.begin() + 1, found->masking.end(), is_scale) &&
              is_causal(reader, found->masking[0]);
  if (op.causal) found->masking.clear();
  op.masked = !found->masking.empty();
  const kernel::AttentionSupport support = capabilities_.attention(op, found->dtype, false);
  constexpr std::int64_t fewest_queries_for_tiles = 16;
  const bool has_fast_matmuls =
      capabilities_.multiplies_fast(found->dtype) ||
      (found->dtype == float32 && matmul_form(reader.node(scores)).value_or(MatmulForm()).tf32);
  if (support.lacks_tensor_cores && has_fast_matmuls && op.queries >= fewest_queries_for_tiles) return false;
  const auto passes = std::make_shared<Passes>(*found, support);
  for (const std::shared_ptr<Passes>& other : earlier_) passes->share_mask(*other);
  earlier_.push_back(passes);
  const auto take_over = [&](const SpelledAttention::Product& product, std::size_t number) {
    if (product.entry < 0) return;
    const auto value = [passes, number, transposes = product.is_transposed](Builder& builder, auto values) {
      const Value result = passes->result(builder, values, number);
      return transposes ? permute(result, {0, 1, 3, 2}) : result;
    };
    const auto show = [&](int entry, const graph::Layout& layout) {
      shortcuts.by_entry[entry] = [value, layout](Builder& builder, std::span<const Values> values) {
        return Values{builder.strided(value(builder, values), layout.shape, layout.strides)};
      };
    };
    if (product.sum) return show(product.sum->entry, product.sum->layout);
    show(product.entry, layout_of(reader.node(product.entry)));
    // The matmul's own shape may join batch and heads, which would take a copy.
    for (const int user : reader.users(product.entry)) {
      const graph::Node& node = reader.node(user);
      if (node.is(graph::State::View) && !layout_of(node).partial) show(user, layout_of(node));
    }
  };
  take_over(found->output, Attention::Output);
  for (std::size_t i = 0; i < found->gradients.size(); ++i) take_over(found->gradients[i], i);
  return true;
}

}  // namespace frit::ops
