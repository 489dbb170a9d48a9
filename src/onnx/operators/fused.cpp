// The steps that patterns become. Each runs the steps that it replaced if it cannot be sure to do the same.
#include <algorithm>
#include <cmath>

#include "onnx/importer/captures.hpp"
#include "onnx/operators/normalization.hpp"

namespace frit::onnx::importer {
namespace {

const std::vector<Instruction>& originals(const NodeContext& c) { return c.step().bodies[0].steps; }

Value run_originals(const NodeContext& c) { return c.run(c.step().bodies[0], {})[0]; }

// The input's one number, if the host knows it and it broadcasts to `rank` axes; `usual` if it is left out.
std::optional<double> number_at(const NodeContext& c, std::size_t input, std::int64_t rank, double usual) {
  if (!c.has(input)) return usual;
  if (!c.value(input).is_number() || c.rank(input) > rank) return {};
  return c.value(input).known->items[0].as<double>();
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() && std::equal(from.begin(), from.end(), to.end() - from.size(),
                                                [](std::int64_t a, std::int64_t b) { return a == 1 || a == b; });
}

// PyTorch's newer exporter swaps the keys' last axes between two reshapes, which would copy them.
Tensor keys_of(const NodeContext& c) {
  using In = InAttention;
  if (c.has(In::SwappedKeys)) return c.rank(In::SwappedKeys) < 2 ? Tensor() : transpose(c[In::SwappedKeys]);
  const Tensor keys = c[In::Keys];
  const auto swap = std::ranges::find_if(originals(c), [](const Instruction& step) { return step.is("Transpose"); });
  const Setting* const order = swap->find("perm");
  if (keys.ndim() < 2 || order == nullptr || !order->attribute || order->attribute->integers != Shape{0, 2, 1})
    return {};
  const Shape stacked = c.read_integers(In::StackedShape);
  const bool fits = stacked.size() == 3 && part_of(stacked, 1) == part_of(keys.shape(), keys.ndim() - 2) &&
                    c.read_integers(In::SwappedShape) == transpose(keys).shape();
  return fits ? keys : Tensor();
}

bool softmax_is_over_keys(const NodeContext& c, std::int64_t rank) {
  const Instruction& step =
      *std::ranges::find_if(originals(c), [](const Instruction& one) { return one.is("Softmax"); });
  const std::int64_t axis = c.inner(step).integer("axis", step.opset < 13 ? 1 : -1);
  return axis == -1 || axis == rank - 1;
}

Value run_attention(NodeContext& c) {
  using In = InAttention;
  const Tensor queries = c[In::Queries];
  const Tensor keys = keys_of(c);
  const Tensor values = c[In::Values];
  const std::int64_t rank = queries.ndim();
  if (!keys.defined() || rank < 2 || !is_floating(queries.dtype()) || !softmax_is_over_keys(c, rank))
    return run_originals(c);
  const Shape heads = part_of(queries.shape(), 0, rank - 2);
  for (const Tensor& other : {keys, values}) {
    if (other.ndim() != rank || part_of(other.shape(), 0, rank - 2) != heads) return run_originals(c);
  }
  double scale = 1;
  for (const std::size_t input : {In::QueryScale, In::KeyScale, In::Factor, In::Divisor}) {
    const double number = number_at(c, input, rank, 1).value_or(NAN);
    scale *= input == In::Divisor ? 1 / number : number;
  }
  // Only a filling that swallows any score may be added in its place.
  const double fill = number_at(c, In::Fill, rank, -infinity).value_or(0);
  if (!std::isfinite(scale) || scale <= 0 || !(fill < -1e30)) return run_originals(c);
  const Shape scores = joined(heads, {queries.size(-2), keys.size(-2)});
  for (const std::size_t input : {In::Hidden, In::Shown, In::Mask}) {
    if (c.has(input) && !broadcasts_to(c.shape(input), scores)) return run_originals(c);
  }
  Tensor mask = c.optional(In::Mask);
  if (c.has(In::Fill)) {
    const Tensor filling = c[In::Fill];
    const Tensor filled = c.has(In::Hidden) ? where(c[In::Hidden], filling, 0) : where(c[In::Shown], 0, filling);
    mask = mask.defined() ? filled + mask : filled;
  }
  return scaled_dot_product_attention(queries, keys, values, {.attn_mask = mask, .scale = scale});
}

// The axes that all its reductions are over and keep, in order. Empty if they differ.
Shape reduced_axes(const NodeContext& c, std::int64_t rank) {
  Shape common;
  for (const Instruction& step : originals(c)) {
    if (!step.op->name.starts_with("Reduce")) continue;
    const NodeContext reduction = c.inner(step);
    const Shape given = reduction.read_integers(1, "axes");
    if (rank == 0 || given.empty() || !reduction.flag("keepdims", true)) return {};
    Shape axes = axes_in(given, rank);
    std::ranges::sort(axes);
    if (!common.empty() && axes != common) return {};
    common = axes;
  }
  return common;
}

Value run_log_softmax(NodeContext& c) {
  const Shape axes = reduced_axes(c, c.rank(0));
  return axes.size() == 1 && is_floating(c.value(0).dtype()) ? exact_log_softmax(c[0], axes[0]) : run_originals(c);
}

template <bool centres>
Value run_norm(NodeContext& c) {
  using In = InNorm;
  const Tensor x = c[In::Input];
  const std::optional<double> epsilon = number_at(c, In::Epsilon, x.ndim(), 0);
  if (!is_floating(x.dtype()) || x.numel() == 0 || !epsilon || !(*epsilon >= 0)) return run_originals(c);
  const Shape axes = reduced_axes(c, x.ndim());
  if (axes.empty() || axes[0] != x.ndim() - std::ssize(axes)) return run_originals(c);
  return normalized(x, axes[0], centres, c.optional(In::Weight), c.optional(In::Bias), *epsilon);
}

template <Approximate approximate>
Value run_gelu(NodeContext& c) {
  return c.rank(0) > 0 && is_floating(c.value(0).dtype()) ? gelu(c[0], {approximate}) : run_originals(c);
}

Value run_linear(NodeContext& c) {
  using In = InLinear;
  const Tensor weight = c[In::Weight];
  if (weight.ndim() != 2 || !is_floating(weight.dtype()) || c.shape(In::Bias) != Shape{weight.size(1)})
    return run_originals(c);
  return linear(c[In::Input], transpose(weight), c[In::Bias]);
}

constexpr Operator table[]{
    {"attention", run_attention, 0, 0, "", Synthetic, 1 << InAttention::StackedShape | 1 << InAttention::SwappedShape},
    {"GELU", run_gelu<Approximate::None>, 0, 0, "", Synthetic},
    {"layer norm", run_norm<true>, 0, 0, "", Synthetic},
    {"linear", run_linear, 0, 0, "", Synthetic},
    {"log softmax", run_log_softmax, 0, 0, "", Synthetic},
    {"RMS norm", run_norm<false>, 0, 0, "", Synthetic},
    {"tanh GELU", run_gelu<Approximate::Tanh>, 0, 0, "", Synthetic},
};

}  // namespace

Operators fused_operators() { return table; }

}  // namespace frit::onnx::importer
