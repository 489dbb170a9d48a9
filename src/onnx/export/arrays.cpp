// Views, indexing, joins, reductions and new tensors.
#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "frit/ops/manipulation.hpp"
#include "onnx/export/call.hpp"

namespace frit::onnx::exporting {
namespace {

using kernel::Prim;
using tracing::AlongAxis;
using tracing::IndexKind;
using tracing::OverAxes;

// Runtimes move the standard dtypes, and few of them any others.
DType movable(DType dtype) { return is_floating(dtype) && dtype != float16 ? widened(dtype) : dtype; }

Wire positions(const ExportContext& call, std::size_t input) {
  return call.input(input).dtype == int32 ? call.input(input) : call.input(input, int64);
}

Wire count_up(Graph& graph, Wire end) {
  return graph.add("Range", {graph.scalar(Size(0), int64), end, graph.scalar(Size(1), int64)});
}

Wires same(const ExportContext& call) { return {call.input(0)}; }

Wires reshape(const ExportContext& call) {
  return {call.shape() == call.input_shape(0) ? call.input(0) : call.graph.reshape(call.input(0), call.shape())};
}

Wires permute(const ExportContext& call) {
  const Shape axes = call.attributes<tracing::PermuteAttributes>().order;
  if (std::ranges::is_sorted(axes)) return same(call);
  const Integers order(axes.begin(), axes.end());
  return {call.graph.add("Transpose", {call.input(0)}, {{"perm", order}})};
}

Wires broadcast(const ExportContext& call) {
  if (call.shape() == call.input_shape(0)) return same(call);
  return {call.graph.add("Expand", {call.input(0, movable(call.dtype())), call.graph.list(call.shape())})};
}

// Applies the step's index to `x`, which has the shape of input 0. The result has the shape `result`.
Wire indexed(const ExportContext& call, Wire x, const Sizes& result) {
  Graph& graph = call.graph;
  Sizes starts, stops, axes, steps, added;
  std::vector<std::pair<std::int64_t, Size>> picked;
  std::int64_t axis = 0;
  std::int64_t place = 0;
  for (const auto& [kind, start, stop, step] : call.attributes<std::vector<tracing::IndexItem<Size>>>()) {
    if (kind == IndexKind::NewAxis) {
      added.emplace_back(place++);
    } else if (kind == IndexKind::Position) {
      picked.emplace_back(axis - std::ssize(picked), start);
      ++axis;
    } else {
      const Size length = call.input_shape(0)[axis];
      // Going backwards, ONNX clamps a start that lies before the axis to its first element.
      const bool is_empty = result[place] == Size(0);
      const bool reaches_end =
          stop == Size(INT64_MAX) || stop == length || (length.is_fixed() && result[place] == length);
      if (is_empty || start != Size(0) || !reaches_end || step != Size(1)) {
        starts.push_back(is_empty ? 0 : start);
        stops.push_back(is_empty ? 0 : stop);
        steps.push_back(is_empty ? 1 : step);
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

Wires index(const ExportContext& call) { return {indexed(call, call.input(0), call.shape())}; }

// The same index of the elements' positions tells where the new values go.
Wires set(const ExportContext& call) {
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

Wires concat(const ExportContext& call) {
  Wires parts;
  for (std::size_t i = 0; i < call.step.inputs.size(); ++i) parts.push_back(call.input(i, call.dtype()));
  return {call.graph.add("Concat", parts, {{"axis", call.attributes<AlongAxis>().axis}})};
}

Wires pad(const ExportContext& call) {
  if (call.shape() == call.input_shape(0)) return same(call);
  auto [mode, widths, after] = call.attributes<tracing::PadAttributes<Size>>();
  widths.insert(widths.end(), after.begin(), after.end());
  const DType dtype = call.working_dtype();
  const Wire fill = mode == PadMode::Constant ? call.graph.cast(call.scalar(0, call.dtype()), dtype) : Wire();
  const char* const other = mode == PadMode::Edge ? "edge" : "reflect";
  return {call.graph.add("Pad", {call.input(0, dtype), call.graph.list(widths), fill},
                         {{"mode", fill ? "constant" : other}})};
}

Wires take(const ExportContext& call) {
  return {call.graph.add("Gather", {call.input(0), positions(call, 1)}, {{"axis", call.attributes<AlongAxis>().axis}})};
}

Wires gather(const ExportContext& call) {
  return {call.graph.add("GatherElements", {call.input(0), positions(call, 1)},
                         {{"axis", call.attributes<tracing::GatherAttributes<int>>().axis}})};
}

Wires scatter(const ExportContext& call) {
  const auto [axis, combine, wraps] = call.attributes<tracing::ScatterAttributes>();
  Attributes attributes{{"axis", axis}};
  DType dtype = movable(call.dtype());
  if (combine) {
    const bool is_extreme = combine == Prim::Maximum || combine == Prim::Minimum;
    call.graph.require(is_extreme ? 18 : 16, "a scatter with " + std::string(info(*combine).name));
    static const std::map<Prim, const char*> names{
        {Prim::Add, "add"}, {Prim::Multiply, "mul"}, {Prim::Maximum, "max"}, {Prim::Minimum, "min"}};
    attributes.emplace_back("reduction", names.at(*combine));
    dtype = widened(dtype);
  }
  return {
      call.graph.add("ScatterElements", {call.input(0, dtype), positions(call, 1), call.input(2, dtype)}, attributes)};
}

// Runtimes have no sums or products of uint64, and those of int64 have the same bits.
DType accumulator(DType dtype) { return dtype == uint64 ? int64 : widened(dtype); }

bool keeps_axes(const ExportContext& call) { return call.shape().size() == call.input_shape(0).size(); }

Wires reduce(const ExportContext& call) {
  static const std::map<TracedAs, std::string_view> names{
      {TracedAs::Sum, "ReduceSum"}, {TracedAs::Prod, "ReduceProd"}, {TracedAs::Mean, "ReduceMean"},
      {TracedAs::Max, "ReduceMax"}, {TracedAs::Min, "ReduceMin"},   {TracedAs::Any, "ReduceMax"},
      {TracedAs::All, "ReduceMin"}};
  const Integers axes = call.axes_in(call.attributes<OverAxes>().axes);
  const TracedAs op = call.step.kind;
  const DType dtype = op == TracedAs::Sum || op == TracedAs::Prod ? accumulator(call.dtype()) : widened(call.dtype());
  // Runtimes disagree on what an empty axis yields.
  if (std::ranges::any_of(axes, [&](std::int64_t axis) { return call.input_shape(0)[axis] == Size(0); })) {
    const Scalar neutral = op == TracedAs::Prod || op == TracedAs::All ? 1 : 0;
    return {call.graph.full(call.shape(), op == TracedAs::Mean ? Scalar(std::nan("")) : neutral, dtype)};
  }
  const Wire x = call.graph.cast(call.dtype() == bool_ ? call.input(0, bool_) : call.input(0), dtype);
  return {call.graph.reduce(names.at(op), x, axes, keeps_axes(call))};
}

Wires position(const ExportContext& call) {
  Graph& graph = call.graph;
  const Integers axes = call.axes_in(call.attributes<OverAxes>().axes);
  const char* const op = call.step.kind == TracedAs::ArgMax ? "ArgMax" : "ArgMin";
  const Wire x = call.input(0, widened(call.input(0).dtype));
  if (axes.size() == 1) return graph.add_tuple(op, {x}, {int64}, {{"axis", axes[0]}, {"keepdims", keeps_axes(call)}});
  return {graph.reshape(graph.add_tuple(op, {graph.add("Reshape", {x, graph.list({-1})})}, {int64})[0], call.shape())};
}

Wires cumsum(const ExportContext& call) {
  return {call.graph.add("CumSum", {call.input(0, accumulator(call.dtype())),
                                    call.graph.scalar(Size(call.attributes<tracing::ScanAttributes>().axis), int64)})};
}

Wires topk(const ExportContext& call) {
  const auto [axis, largest] = call.attributes<tracing::TopKAttributes>();
  const Wire x = call.input(0, widened(call.dtype()));
  return call.graph.add_tuple("TopK", {x, call.graph.list({call.shape()[axis]})}, {x.dtype, int64},
                              {{"axis", axis}, {"largest", largest}});
}

Wires full(const ExportContext& call) {
  return {call.graph.add("Expand", {call.scalar(0, movable(call.dtype())), call.graph.list(call.shape())})};
}

Wires arange(const ExportContext& call) {
  Graph& graph = call.graph;
  const DType dtype = widened(call.dtype());
  const Wire counted = graph.cast(count_up(graph, graph.scalar(call.shape()[0], int64)), dtype);
  if (call.has_fixed_scalars() && call.real(0) == 0 && call.real(1) == 1) return {counted};
  return {graph.add("Add", {graph.add("Mul", {counted, call.scalar(1, dtype)}), call.scalar(0, dtype)})};
}

}  // namespace

const Rules& array_rules() {
  static const Rules rules{{TracedAs::Copy, same},

                           {TracedAs::Reshape, reshape}, {TracedAs::Permute, permute}, {TracedAs::Broadcast, broadcast},
                           {TracedAs::Index, index},     {TracedAs::Set, set},         {TracedAs::Concat, concat},
                           {TracedAs::Pad, pad},         {TracedAs::Take, take},       {TracedAs::Gather, gather},
                           {TracedAs::Scatter, scatter}, {TracedAs::Sum, reduce},      {TracedAs::Prod, reduce},
                           {TracedAs::Mean, reduce},     {TracedAs::Max, reduce},      {TracedAs::Min, reduce},
                           {TracedAs::Any, reduce},      {TracedAs::All, reduce},      {TracedAs::ArgMax, position},
                           {TracedAs::ArgMin, position}, {TracedAs::Cumsum, cumsum},   {TracedAs::TopK, topk},
                           {TracedAs::Full, full},       {TracedAs::Arange, arange}};
  return rules;
}

}  // namespace frit::onnx::exporting
