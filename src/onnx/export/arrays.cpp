// Views, indexing, joins, reductions and new tensors.
#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "frit/ops/manipulation.hpp"
#include "onnx/export/call.hpp"

namespace frit::onnx::exporting {
namespace {

using tracing::IndexKind;

constexpr std::size_t integers_per_index = 4;

// Runtimes move the standard dtypes, and few of them any others.
DType movable(DType dtype) { return is_floating(dtype) && dtype != float16 ? widened(dtype) : dtype; }

Wire positions(const Call& call, std::size_t input) {
  return call.input(input).dtype == int32 ? call.input(input) : call.input(input, int64);
}

Wire count_up(Graph& graph, Wire end) {
  return graph.add("Range", {graph.scalar(Size(0), int64), end, graph.scalar(Size(1), int64)});
}

Wires same(const Call& call) { return {call.input(0)}; }

Wires reshape(const Call& call) {
  return {call.shape() == call.input_shape(0) ? call.input(0) : call.graph.reshape(call.input(0), call.shape())};
}

Wires permute(const Call& call) {
  if (std::ranges::is_sorted(call.step.integers)) return same(call);
  Integers order;
  for (const Size axis : call.sizes()) order.push_back(call.fixed(axis));
  return {call.graph.add("Transpose", {call.input(0)}, {{"perm", order}})};
}

Wires broadcast(const Call& call) {
  if (call.shape() == call.input_shape(0)) return same(call);
  return {call.graph.add("Expand", {call.input(0, movable(call.dtype())), call.graph.list(call.shape())})};
}

// Applies the step's index to `x`, which has the shape of input 0. The result has the shape `result`.
Wire indexed(const Call& call, Wire x, const Sizes& result) {
  Graph& graph = call.graph;
  Sizes starts, stops, axes, steps, added;
  std::vector<std::pair<std::int64_t, Size>> picked;
  std::int64_t axis = 0;
  std::int64_t place = 0;
  for (std::size_t i = 0; i < call.sizes().size(); i += integers_per_index) {
    const auto kind = static_cast<IndexKind>(call.integer(i));
    const Size start = call.sizes()[i + 1];
    if (kind == IndexKind::NewAxis) {
      added.emplace_back(place++);
    } else if (kind == IndexKind::Position) {
      picked.emplace_back(axis - std::ssize(picked), start);
      ++axis;
    } else {
      const Size stop = call.sizes()[i + 2];
      const Size length = call.input_shape(0)[axis];
      // Going backwards, ONNX clamps a start that lies before the axis to its first element.
      const bool is_empty = result[place] == Size(0);
      const bool reaches_end =
          stop == Size(INT64_MAX) || stop == length || (length.is_fixed() && result[place] == length);
      if (is_empty || start != Size(0) || !reaches_end || call.sizes()[i + 3] != Size(1)) {
        starts.push_back(is_empty ? 0 : start);
        stops.push_back(is_empty ? 0 : stop);
        steps.push_back(is_empty ? 1 : call.sizes()[i + 3]);
        axes.emplace_back(axis);
      }
      ++axis;
      ++place;
    }
  }
  if (!axes.empty())
    x = graph.add("Slice", {x, graph.list(starts), graph.list(stops), graph.list(axes), graph.list(steps)});
  for (const auto& [along, position] : picked)
    x = graph.add("Gather", {x, graph.scalar(position, int64)}, {{"axis", along}});
  return added.empty() ? x : graph.add("Unsqueeze", {x, graph.list(added)});
}

Wires index(const Call& call) { return {indexed(call, call.input(0), call.shape())}; }

// The same index of the elements' positions tells where the new values go.
Wires set(const Call& call) {
  Graph& graph = call.graph;
  const Wire all = graph.reshape(count_up(graph, graph.add_tuple("Size", {call.input(0)}, {int64})[0]), call.shape());
  const Wire chosen = indexed(call, all, call.input_shape(1));
  if (chosen.id == all.id) return {call.input(1)};
  const auto flat = [&](Wire wire) {
    return graph.add("Reshape", {graph.cast(wire, movable(wire.dtype)), graph.list({-1})});
  };
  return {graph.reshape(graph.add("ScatterElements", {flat(call.input(0)), flat(chosen), flat(call.input(1))}),
                        call.shape())};
}

Wires concat(const Call& call) {
  Wires parts;
  for (std::size_t i = 0; i < call.step.inputs.size(); ++i) parts.push_back(call.input(i, call.dtype()));
  return {call.graph.add("Concat", parts, {{"axis", call.integer(0)}})};
}

Wires pad(const Call& call) {
  if (call.shape() == call.input_shape(0)) return same(call);
  Sizes widths;
  for (const std::int64_t side : {1, 2}) {
    for (std::int64_t axis = 0; axis < call.input_rank(0); ++axis) widths.push_back(call.sizes()[2 * axis + side]);
  }
  const auto mode = static_cast<PadMode>(call.integer(0));
  const DType dtype = call.working_dtype();
  const Wire fill = mode == PadMode::Constant ? call.graph.cast(call.scalar(0, call.dtype()), dtype) : Wire();
  const char* const other = mode == PadMode::Edge ? "edge" : "reflect";
  return {call.graph.add("Pad", {call.input(0, dtype), call.graph.list(widths), fill},
                         {{"mode", fill ? "constant" : other}})};
}

Wires take(const Call& call) {
  return {call.graph.add("Gather", {call.input(0), positions(call, 1)}, {{"axis", call.integer(0)}})};
}

Wires gather(const Call& call) {
  return {call.graph.add("GatherElements", {call.input(0), positions(call, 1)}, {{"axis", call.integer(0)}})};
}

Wires scatter(const Call& call) {
  Attributes attributes{{"axis", call.integer(0)}};
  DType dtype = movable(call.dtype());
  if (call.integer(1) >= 0) {
    const std::string_view combine = tracing::primitive_name(call.integer(1));
    const bool is_extreme = combine == "maximum" || combine == "minimum";
    call.graph.require(is_extreme ? 18 : 16, "a scatter with " + std::string(combine));
    static const std::map<std::string_view, const char*> names{
        {"add", "add"}, {"multiply", "mul"}, {"maximum", "max"}, {"minimum", "min"}};
    attributes.emplace_back("reduction", names.at(combine));
    dtype = widened(dtype);
  }
  return {
      call.graph.add("ScatterElements", {call.input(0, dtype), positions(call, 1), call.input(2, dtype)}, attributes)};
}

// Runtimes have no sums or products of uint64, and those of int64 have the same bits.
DType accumulator(DType dtype) { return dtype == uint64 ? int64 : widened(dtype); }

bool keeps_axes(const Call& call) { return call.shape().size() == call.input_shape(0).size(); }

Wires reduce(const Call& call) {
  static const std::map<std::string_view, std::string_view> names{
      {"sum", "ReduceSum"}, {"prod", "ReduceProd"}, {"mean", "ReduceMean"}, {"max", "ReduceMax"},
      {"min", "ReduceMin"}, {"any", "ReduceMax"},   {"all", "ReduceMin"}};
  const Integers axes = call.axes();
  const std::string& op = call.step.op;
  const DType dtype = op == "sum" || op == "prod" ? accumulator(call.dtype()) : widened(call.dtype());
  // Runtimes disagree on what an empty axis yields.
  if (std::ranges::any_of(axes, [&](std::int64_t axis) { return call.input_shape(0)[axis] == Size(0); })) {
    const Scalar neutral = op == "prod" || op == "all" ? 1 : 0;
    return {call.graph.full(call.shape(), op == "mean" ? Scalar(std::nan("")) : neutral, dtype)};
  }
  const Wire x = call.graph.cast(call.dtype() == bool_ ? call.input(0, bool_) : call.input(0), dtype);
  return {call.graph.reduce(names.at(op), x, axes, keeps_axes(call))};
}

Wires position(const Call& call) {
  Graph& graph = call.graph;
  const Integers axes = call.axes();
  const char* const op = call.step.op == "argmax" ? "ArgMax" : "ArgMin";
  const Wire x = call.input(0, widened(call.input(0).dtype));
  if (axes.size() == 1) return graph.add_tuple(op, {x}, {int64}, {{"axis", axes[0]}, {"keepdims", keeps_axes(call)}});
  return {graph.reshape(graph.add_tuple(op, {graph.add("Reshape", {x, graph.list({-1})})}, {int64})[0], call.shape())};
}

Wires cumsum(const Call& call) {
  return {
      call.graph.add("CumSum", {call.input(0, accumulator(call.dtype())), call.graph.scalar(call.sizes()[1], int64)})};
}

Wires topk(const Call& call) {
  const Wire x = call.input(0, widened(call.dtype()));
  return call.graph.add_tuple("TopK", {x, call.graph.list({call.shape()[call.integer(0)]})}, {x.dtype, int64},
                              {{"axis", call.integer(0)}, {"largest", call.integer(1)}});
}

Wires full(const Call& call) {
  return {call.graph.add("Expand", {call.scalar(0, movable(call.dtype())), call.graph.list(call.shape())})};
}

Wires arange(const Call& call) {
  Graph& graph = call.graph;
  const DType dtype = widened(call.dtype());
  const Wire counted = graph.cast(count_up(graph, graph.scalar(call.shape()[0], int64)), dtype);
  if (call.has_fixed_scalars() && call.real(0) == 0 && call.real(1) == 1) return {counted};
  return {graph.add("Add", {graph.add("Mul", {counted, call.scalar(1, dtype)}), call.scalar(0, dtype)})};
}

}  // namespace

const Rules& array_rules() {
  static const Rules rules{{"to", same},
                           {"contiguous", same},
                           {"reshape", reshape},
                           {"permute_dims", permute},
                           {"broadcast_to", broadcast},
                           {"index", index},
                           {"set", set},
                           {"concat", concat},
                           {"pad", pad},
                           {"take", take},
                           {"gather", gather},
                           {"scatter", scatter},
                           {"sum", reduce},
                           {"prod", reduce},
                           {"mean", reduce},
                           {"max", reduce},
                           {"min", reduce},
                           {"any", reduce},
                           {"all", reduce},
                           {"argmax", position},
                           {"argmin", position},
                           {"cumsum", cumsum},
                           {"topk", topk},
                           {"full", full},
                           {"arange", arange}};
  return rules;
}

}  // namespace frit::onnx::exporting
