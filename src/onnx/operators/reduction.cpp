// Reductions, running totals, softmax and losses.
#include "onnx/operators/normalization.hpp"

namespace frit::onnx::importer {
namespace {

struct Over {
  Axes axes;
  bool keep;
  std::int64_t count;  // Of the elements behind each result.
};

Tensor sum_of(const Tensor& x, const Over& over) { return sum(x, over.axes, {over.keep}); }
Tensor product_of(const Tensor& x, const Over& over) { return prod(x, over.axes, {over.keep}); }
Tensor l1_of(const Tensor& x, const Over& over) { return sum_of(abs(x), over); }
Tensor squares_of(const Tensor& x, const Over& over) { return sum_of(square(x), over); }

Tensor as_real(const Tensor& x) { return is_floating(x.dtype()) ? x : x.to(widest_float()); }

Tensor l2_of(const Tensor& x, const Over& over) { return sqrt(squares_of(as_real(x), over)); }
Tensor log_sum_of(const Tensor& x, const Over& over) { return log(sum_of(as_real(x), over)); }

Tensor mean_of(const Tensor& x, const Over& over) {
  if (is_floating(x.dtype())) return mean(x, over.axes, {over.keep});
  const Tensor total = sum_of(x, over);
  return sign(total) * floor_divide(abs(total), over.count);
}

Tensor max_of(const Tensor& x, const Over& over) {
  return over.count > 0 ? max(x, over.axes, {over.keep})
                        : full(sum_of(x, over).shape(), lowest(x.dtype()), {x.dtype()});
}

Tensor min_of(const Tensor& x, const Over& over) {
  return over.count > 0 ? min(x, over.axes, {over.keep})
                        : full(sum_of(x, over).shape(), highest(x.dtype()), {x.dtype()});
}

Tensor log_sum_exp_of(const Tensor& x, const Over& over) {
  return over.count > 0 ? logsumexp(as_real(x), over.axes, {over.keep}) : log_sum_of(x, over);
}

template <Tensor (*reduce)(const Tensor&, const Over&)>
Value reduction(NodeContext& c) {
  const Tensor x = c[0];
  const Shape given = c.read_integers(1, "axes");
  // What comes before and after the reduction still happens, such as the squares.
  if (x.ndim() == 0 || (given.empty() && c.flag("noop_with_empty_axes")))
    return reduce(expand_dims(wide(x), -1), {-1, false, 1}).to(x.dtype());
  const Shape axes = axes_in(given, x.ndim());
  std::int64_t count = 1;
  for (const std::int64_t axis : axes) count *= x.size(axis);
  return reduce(wide(x), {as_axes(axes), c.flag("keepdims", true), count}).to(x.dtype());
}

// The number of elements, from a shape.
Value run_reduce_prod(NodeContext& c) {
  if (!c.on_host() || c.rank(0) != 1 || c.value(0).dtype() != int64 || c.flag("noop_with_empty_axes"))
    return reduction<product_of>(c);
  const Shape axes = axes_in(c.read_integers(1, "axes"), 1);
  std::uint64_t total = 1;
  for (const Scalar item : c.value(0).known->items) total *= item.as<std::uint64_t>();
  return {int64, c.flag("keepdims", true) ? Shape(axes.size(), 1) : Shape(), {static_cast<std::int64_t>(total)}};
}

template <Tensor (*find)(const Tensor&, std::optional<std::int64_t>, const ReduceOptions&)>
Value position(NodeContext& c) {
  const Tensor x = c[0];
  const std::int64_t axis = c.integer("axis");
  const ReduceOptions options{c.flag("keepdims", true)};
  return c.flag("select_last_index") ? x.size(axis) - 1 - find(flip(x, axis), axis, options) : find(x, axis, options);
}

template <Tensor (*scan)(const Tensor&, std::int64_t, const CumulativeOptions&)>
Value running_total(NodeContext& c) {
  const std::int64_t axis = axis_in(c.read_integer(1), c.rank(0));
  const auto ordered = [&](const Tensor& x) { return c.flag("reverse") ? flip(x, axis) : x; };
  const Tensor totals = scan(ordered(c[0]), axis, {c.value(0).dtype(), c.flag("exclusive")});
  return ordered(sliced(totals, axis, Slice{0, c.shape(0)[axis]}));
}

// Each round joins totals that lie twice as far apart, so no term is scaled by a far larger one that follows it.
Value run_log_cum_sum_exp(NodeContext& c) {
  const std::int64_t axis = axis_in(c.integer("axis"), c.rank(0));
  Tensor totals = wide(c[0]);
  for (std::int64_t gap = 1; gap < totals.size(axis); gap *= 2) {
    const Tensor later = logaddexp(sliced(totals, axis, Slice{gap}), sliced(totals, axis, Slice{0, -gap}));
    totals = concat({sliced(totals, axis, Slice{0, gap}), later}, axis);
  }
  return totals.to(c.value(0).dtype());
}

Tensor hardmax(const Tensor& x, std::int64_t axis) {
  if (x.numel() == 0) return x;
  return (argmax(x, axis, {true}) == along(arange(x.size(axis)), axis, x.ndim())).to(x.dtype());
}

// Before opset 13, all axes from the given one on count as one.
template <Tensor (*function)(const Tensor&, std::int64_t)>
Value over_rows(NodeContext& c) {
  const Tensor x = c[0];
  const std::int64_t axis = axis_in(c.integer("axis", c.opset() < 13 ? 1 : -1), x.ndim());
  return c.opset() < 13 ? reshape(function(flatten(x, axis), axis), x.shape()) : function(x, axis);
}

Tensor likelihood_loss(const NodeContext& c, const Tensor& log_probabilities) {
  const std::string_view name = c.word("reduction", "mean");
  const Reduction reduction = name == "mean" ? Reduction::Mean : name == "sum" ? Reduction::Sum : Reduction::None;
  return nll_loss(log_probabilities, c[1].to(int64), {c.optional(2), c.integer("ignore_index", INT64_MIN), reduction});
}

Value run_softmax_loss(NodeContext& c) {
  const Tensor log_probabilities = exact_log_softmax(wide(c[0]), 1);
  c.set(1, log_probabilities.to(c.value(0).dtype()));
  return likelihood_loss(c, log_probabilities).to(c.value(0).dtype());
}

constexpr std::string_view reducing = "axes keepdims noop_with_empty_axes";
constexpr std::string_view finding = "axis keepdims select_last_index";
constexpr std::string_view losing = "ignore_index reduction=none|sum|mean";

constexpr Operator table[]{
    {"ArgMax", position<argmax>, 1, 1, finding, Folds},
    {"ArgMin", position<argmin>, 1, 1, finding, Folds},
    {"CumProd", running_total<cumprod>, 2, 2, "exclusive reverse", Folds, 0b10},
    {"CumSum", running_total<cumsum>, 2, 2, "exclusive reverse", Folds, 0b10},
    {"Hardmax", over_rows<hardmax>, 1, 1, "axis", Folds},
    {"LogCumSumExp", run_log_cum_sum_exp, 1, 1, "axis"},
    {"LogSoftmax", over_rows<exact_log_softmax>, 1, 1, "axis", Folds},
    {"NegativeLogLikelihoodLoss", [](NodeContext& c) -> Value { return likelihood_loss(c, c[0]); }, 2, 3, losing,
     WideIntegers},
    {"ReduceL1", reduction<l1_of>, 1, 2, reducing, Folds, 0b10},
    {"ReduceL2", reduction<l2_of>, 1, 2, reducing, Folds, 0b10},
    {"ReduceLogSum", reduction<log_sum_of>, 1, 2, reducing, Folds, 0b10},
    {"ReduceLogSumExp", reduction<log_sum_exp_of>, 1, 2, reducing, Folds, 0b10},
    {"ReduceMax", reduction<max_of>, 1, 2, reducing, Folds, 0b10},
    {"ReduceMean", reduction<mean_of>, 1, 2, reducing, Folds, 0b10},
    {"ReduceMin", reduction<min_of>, 1, 2, reducing, Folds, 0b10},
    {"ReduceProd", run_reduce_prod, 1, 2, reducing, Host, 0b10},
    {"ReduceSum", reduction<sum_of>, 1, 2, reducing, Folds, 0b10},
    {"ReduceSumSquare", reduction<squares_of>, 1, 2, reducing, Folds, 0b10},
    {"Softmax", over_rows<softmax>, 1, 1, "axis", Folds},
    {"SoftmaxCrossEntropyLoss", run_softmax_loss, 2, 3, losing, WideIntegers},
};

}  // namespace

Operators reduction_operators() { return table; }

}  // namespace frit::onnx::importer
