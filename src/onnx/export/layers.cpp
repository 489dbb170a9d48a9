// Matmuls, convolutions, pooling, norms and recurrences.
#include <algorithm>
#include <limits>

#include "core/dtype.hpp"
#include "onnx/export/call.hpp"

namespace frit::onnx::exporting {
namespace {

Wire with_first_axis(Graph& graph, Wire x) { return x ? graph.add("Unsqueeze", {x, graph.list({0})}) : x; }

Wires matmul(const ExportContext& call) {
  const DType dtype = call.working_dtype();
  return {call.graph.add("MatMul", {call.input(0, dtype), call.input(1, dtype)})};
}

Wires linear(const ExportContext& call) {
  Graph& graph = call.graph;
  const DType dtype = call.working_dtype();
  const bool is_matrix = call.input_rank(0) == 2;
  const Size features = call.input_shape(0).back();
  if (features == Size(0)) throw Unsupported{"linear without input features"};
  const Wire x =
      is_matrix ? call.input(0, dtype) : graph.add("Reshape", {call.input(0, dtype), graph.list({-1, features})});
  const Wire rows = graph.add("Gemm", {x, call.input(1, dtype), call.input(2, dtype)}, {{"transB", 1}});
  return {is_matrix ? rows : graph.reshape(rows, call.shape())};
}

struct Window {
  Window(const ExportContext& call, const tracing::Slides& slides)
      : axes(std::ssize(slides)), is_batched(call.input_rank(0) == axes + 2) {
    for (const tracing::Slide& slide : slides) {
      size.push_back(slide.size);
      stride.push_back(slide.stride);
      dilation.push_back(slide.dilation);
      pads.push_back(slide.before);
    }
    for (const tracing::Slide& slide : slides) pads.push_back(std::max<std::int64_t>(slide.after, 0));
  }
  explicit Window(const ExportContext& call) : Window(call, call.attributes<tracing::PoolAttributes>().slides) {}

  [[nodiscard]] Attributes attributes() const {
    Attributes all{{"kernel_shape", size}, {"strides", stride}, {"pads", pads}};
    if (std::ranges::max(dilation) > 1) all.emplace_back("dilations", dilation);
    return all;
  }

  // Input 0, with a batch axis.
  [[nodiscard]] Wire input(const ExportContext& call) const {
    const Wire x = call.input(0, call.working_dtype());
    return is_batched ? x : with_first_axis(call.graph, x);
  }
  [[nodiscard]] Wire result(Graph& graph, Wire y) const {
    return is_batched ? y : graph.add("Squeeze", {y, graph.list({0})});
  }

  // Moves the padding into `x`.
  Wire padded(Graph& graph, Wire x, double fill) {
    if (std::ranges::max(pads) == 0) return x;
    Sizes widths(pads.begin(), pads.end());
    widths.insert(widths.begin() + axes, 2, Size(0));
    widths.insert(widths.begin(), 2, Size(0));
    std::ranges::fill(pads, 0);
    return graph.add("Pad", {x, graph.list(widths), graph.scalar(Scalar(fill), x.dtype)});
  }

  std::int64_t axes;
  bool is_batched;
  Integers size, stride, dilation, pads;
};

Wires convolution(const ExportContext& call) {
  const auto [slides, groups, output_padding] = call.attributes<tracing::ConvAttributes>();
  const Window window(call, slides);
  const DType dtype = call.working_dtype();
  Attributes attributes = window.attributes();
  attributes.emplace_back("group", groups);
  const Wires operands{window.input(call), call.input(1, dtype), call.input(2, dtype)};
  if (call.step.kind == TracedAs::Conv)
    return {window.result(call.graph, call.graph.add("Conv", operands, attributes))};
  Integers extra;
  for (std::int64_t axis = 0; axis < window.axes; ++axis) {
    if (extra.emplace_back(output_padding[axis]) >= window.stride[axis])
      throw Unsupported{"a transposed convolution whose output padding reaches its stride"};
  }
  attributes.emplace_back("output_padding", extra);
  return {window.result(call.graph, call.graph.add("ConvTranspose", operands, attributes))};
}

Wires max_pool(const ExportContext& call) {
  Graph& graph = call.graph;
  Window window(call);
  const Wire x = window.input(call);
  for (std::int64_t i = 0; i < 2 * window.axes; ++i) {
    if (window.pads[i] < window.size[i % window.axes]) continue;
    // Runtimes refuse so much padding, which ceil mode gives a dilated window.
    const Wire wide = window.padded(graph, x, -std::numeric_limits<double>::infinity());
    return {window.result(graph, graph.add("MaxPool", {wide}, window.attributes()))};
  }
  // Two nodes, since the positions are seldom used. ONNX counts them through all the planes.
  const Wire counted = graph.add_tuple("MaxPool", {x}, {x.dtype, int64}, window.attributes())[1];
  const Sizes plane(call.input_shape(0).end() - window.axes, call.input_shape(0).end());
  const Wire positions = graph.add("Mod", {counted, graph.reduce("ReduceProd", graph.list(plane), {0}, false)});
  return {window.result(graph, graph.add("MaxPool", {x}, window.attributes())), window.result(graph, positions)};
}

Wires average_pool(const ExportContext& call) {
  const Window window(call);
  const Sizes whole(window.size.begin(), window.size.end());
  const Wire x = window.input(call);
  if (std::ranges::max(window.pads) == 0 && std::equal(whole.rbegin(), whole.rend(), call.input_shape(0).rbegin()))
    return {window.result(call.graph, call.graph.add("GlobalAveragePool", {x}))};
  Attributes attributes = window.attributes();
  attributes.emplace_back("count_include_pad", call.attributes<tracing::PoolAttributes>().counts_padding);
  return {window.result(call.graph, call.graph.add("AveragePool", {x}, attributes))};
}

Wires sum_pool(const ExportContext& call) {
  Graph& graph = call.graph;
  Window window(call);
  const Wire x = window.padded(graph, window.input(call), 0);
  std::int64_t count = 1;
  for (const std::int64_t size : window.size) count *= size;
  const Wire means = graph.add("AveragePool", {x}, window.attributes());
  return {window.result(graph, graph.add("Mul", {means, graph.scalar(Size(count), x.dtype)}))};
}

Wires resize(const ExportContext& call) {
  const auto [is_linear, align_corners] = call.attributes<tracing::ResizeAttributes>();
  const char* const linear_positions = align_corners ? "align_corners" : "half_pixel";
  const Attributes attributes =
      is_linear ? Attributes{{"mode", "linear"}, {"coordinate_transformation_mode", linear_positions}}
                : Attributes{
                      {"mode", "nearest"}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}};
  return {call.graph.add("Resize", {call.input(0, widened(call.dtype())), {}, {}, call.graph.list(call.shape())},
                         attributes)};
}

Wires softmax(const ExportContext& call) {
  const Integers axes = call.axes_in(call.attributes<tracing::OverAxes>().axes);
  if (axes.empty()) throw Unsupported{call.step.name + " of a zero-rank tensor"};
  return {call.graph.add(call.step.kind == TracedAs::Softmax ? "Softmax" : "LogSoftmax",
                         {call.input(0, call.working_dtype())}, {{"axis", axes[0]}})};
}

// Wide, unless all of the inputs are float16.
DType norm_dtype(const ExportContext& call) {
  for (std::size_t i = 0; i < call.step.inputs.size(); ++i) {
    if (call.input(i) && call.input(i).dtype != float16) return widened(call.dtype());
  }
  return call.working_dtype();
}

Wire standardized(const ExportContext& call, const Integers& axes, bool centres) {
  Graph& graph = call.graph;
  Wire x = call.input(0, widened(call.dtype()));
  if (centres) x = graph.add("Sub", {x, graph.reduce("ReduceMean", x, axes, true)});
  const Wire variance = graph.reduce("ReduceMean", graph.add("Pow", {x, graph.scalar(Size(2), x.dtype)}), axes, true);
  return graph.add("Div", {x, graph.add("Sqrt", {graph.add("Add", {variance, call.scalar(0, x.dtype)})})});
}

Wire scaled_and_shifted(Graph& graph, Wire x, Wire weight, Wire bias) {
  if (weight) x = graph.add("Mul", {x, graph.cast(weight, x.dtype)});
  return bias ? graph.add("Add", {x, graph.cast(bias, x.dtype)}) : x;
}

Wires norm(const ExportContext& call) {
  Graph& graph = call.graph;
  const auto [mask, centres, has_weight] = call.attributes<tracing::NormAttributes>();
  const Integers axes = call.axes_in(mask);
  const Sizes& shape = call.shape();
  const DType dtype = norm_dtype(call);
  const Wire weight = has_weight ? call.input(1) : Wire();
  const Wire bias = call.input(weight ? 2 : 1);
  const Attribute epsilon("epsilon", call.real(0));
  if (call.step.kind == TracedAs::GroupNorm &&
      dtype != float64) {  // Its input is [N, groups, channels in each, pixels].
    const DType wide = widened(dtype);
    const Wires operands{call.input(0, wide), graph.full({shape[1]}, 1, wide), graph.full({shape[1]}, 0, wide)};
    return {scaled_and_shifted(graph, graph.add("InstanceNormalization", operands, {epsilon}), weight, bias)};
  }
  if (graph.opset < (centres ? 17 : 23) || dtype == float64)
    return {scaled_and_shifted(graph, standardized(call, axes, centres), weight, bias)};
  const Wire scale = weight ? graph.cast(weight, dtype) : graph.full({shape.begin() + axes[0], shape.end()}, 1, dtype);
  return {graph.add(centres ? "LayerNormalization" : "RMSNormalization",
                    {call.input(0, dtype), scale, graph.cast(bias, dtype)}, {{"axis", -std::ssize(axes)}, epsilon})};
}

// With the batch's own statistics.
Wires batch_norm(const ExportContext& call) {
  Integers axes{0};
  for (std::int64_t axis = 2; axis < call.input_rank(0); ++axis) axes.push_back(axis);
  return {scaled_and_shifted(call.graph, standardized(call, axes, true), call.input(1), call.input(2))};
}

Wires running_norm(const ExportContext& call) {
  const DType dtype = norm_dtype(call);
  Wires operands{call.input(0, dtype)};
  for (const auto& [i, otherwise] : {std::pair(1, 1), {2, 0}, {3, 0}, {4, 1}})
    operands.push_back(call.input(i) ? call.input(i, dtype) : call.graph.full({call.shape()[1]}, otherwise, dtype));
  return {call.graph.add("BatchNormalization", operands, {{"epsilon", call.real(0)}})};
}

Wires recurrence(const ExportContext& call) {
  enum Input : std::uint8_t { X, H, C, WeightIh, WeightHh, BiasIh, BiasHh };
  Graph& graph = call.graph;
  const DType dtype = call.working_dtype();
  const bool is_lstm = call.step.kind == TracedAs::Lstm;
  const std::int64_t hidden = call.fixed(call.shape()[2]);
  // ONNX has the gates in another order.
  Sizes rows;
  for (const std::int64_t gate : is_lstm ? Integers{0, 3, 1, 2} : Integers{1, 0, 2}) {
    for (std::int64_t row = 0; row < hidden; ++row) rows.emplace_back(gate * hidden + row);
  }
  const auto gates = [&](Input input) {
    const Wire given = call.input(input, dtype);
    return with_first_axis(
        graph, given ? graph.add("Gather", {given, graph.list(rows)}) : graph.full({std::ssize(rows)}, 0, dtype));
  };
  const Wires operands{call.input(X, dtype),
                       gates(WeightIh),
                       gates(WeightHh),
                       graph.add("Concat", {gates(BiasIh), gates(BiasHh)}, {{"axis", 1}}),
                       {},
                       with_first_axis(graph, call.input(H, dtype)),
                       with_first_axis(graph, call.input(C, dtype))};
  Attributes attributes{
      {"hidden_size", hidden},
      {"direction", call.attributes<tracing::RecurrenceAttributes>().reversed ? "reverse" : "forward"}};
  if (!is_lstm) attributes.emplace_back("linear_before_reset", 1);
  const Wires found =
      graph.add_tuple(is_lstm ? "LSTM" : "GRU", operands, std::vector(is_lstm ? 3 : 1, dtype), attributes);
  Wires results{graph.add("Squeeze", {found[0], graph.list({1})})};
  if (is_lstm) results.push_back(graph.add("Squeeze", {found[2], graph.list({0})}));
  return results;
}

}  // namespace

const Rules& layer_rules() {
  static const Rules rules{{TracedAs::Matmul, matmul},
                           {TracedAs::Linear, linear},
                           {TracedAs::Conv, convolution},
                           {TracedAs::ConvTranspose, convolution},
                           {TracedAs::MaxPool, max_pool},
                           {TracedAs::AveragePool, average_pool},
                           {TracedAs::SumPool, sum_pool},
                           {TracedAs::Resize, resize},
                           {TracedAs::Softmax, softmax},
                           {TracedAs::LogSoftmax, softmax},
                           {TracedAs::Norm, norm},

                           {TracedAs::GroupNorm, norm},
                           {TracedAs::BatchNorm, batch_norm},
                           {TracedAs::RunningNorm, running_norm},
                           {TracedAs::Lstm, recurrence},
                           {TracedAs::Gru, recurrence}};
  return rules;
}

}  // namespace frit::onnx::exporting
