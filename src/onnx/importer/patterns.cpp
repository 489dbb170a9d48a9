// A recognised step keeps the steps that it replaces, and runs those if its inputs turn out not to fit it. So no
// pattern depends on shapes that a file need not declare.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "onnx/importer/captures.hpp"
#include "onnx/importer/matching.hpp"
#include "onnx/importer/operator.hpp"
#include "onnx/importer/passes.hpp"

namespace frit::onnx::importer {
namespace {

using Kind = Pattern::Kind;

Pattern any(int capture) { return {Kind::Any, capture}; }
Pattern stored(int capture) { return {Kind::Stored, capture}; }
Pattern scale(int capture) { return {Kind::Scale, capture}; }
Pattern number(double value) { return {.kind = Kind::Number, .number = value}; }
Pattern either(std::vector<Pattern> parts) { return {.kind = Kind::Either, .parts = std::move(parts)}; }
Pattern op(std::string_view name, std::vector<Pattern> parts) {
  return {.kind = Kind::Instruction, .op = name, .parts = std::move(parts)};
}
Pattern as(int capture, Pattern pattern) {
  pattern.capture = capture;
  return pattern;
}
Pattern operator+(const Pattern& a, const Pattern& b) { return op("Add", {a, b}); }
Pattern operator*(const Pattern& a, const Pattern& b) { return op("Mul", {a, b}); }
Pattern operator/(const Pattern& a, const Pattern& b) { return op("Div", {a, b}); }
Pattern perhaps_times(const Pattern& x, const Pattern& factor) { return either({x * factor, x}); }
Pattern perhaps_plus(const Pattern& x, const Pattern& term) { return either({x + term, x}); }

Pattern attention() {
  using In = InAttention;
  const Pattern stacked = op("Reshape", {any(In::Keys), any(In::StackedShape)});
  const Pattern keys =
      either({op("Reshape", {op("Transpose", {stacked}), any(In::SwappedShape)}), any(In::SwappedKeys)});
  const Pattern product =
      op("MatMul", {perhaps_times(any(In::Queries), scale(In::QueryScale)), perhaps_times(keys, scale(In::KeyScale))});
  const Pattern scores = either({product * scale(In::Factor), product / scale(In::Divisor), product});
  const Pattern filled = either({op("Where", {any(In::Hidden), scale(In::Fill), scores}),
                                 op("Where", {any(In::Shown), scores, scale(In::Fill)}), scores});
  const Pattern weights = as(In::Weights, op("Softmax", {perhaps_plus(filled, any(In::Mask))}));
  // PyTorch gives zeros to a query that sees no key, as frit's attention does.
  const Pattern guarded = op("Where", {op("IsNaN", {weights}), number(0), any(In::Weights)});
  return op("MatMul", {either({guarded, weights}), any(In::Values)});
}

Pattern reduced(std::string_view name, const Pattern& x, int axes) {
  return either({op(name, {x}), op(name, {x, stored(axes)})});
}

// x / sqrt(mean(x^2) + epsilon) * weight
Pattern normalized(const Pattern& x) {
  using In = InNorm;
  const Pattern square = either({op("Pow", {x, number(2)}), x * x});
  const Pattern root = op("Sqrt", {reduced("ReduceMean", square, In::SquareAxes) + scale(In::Epsilon)});
  return perhaps_times(either({x / root, x * either({op("Reciprocal", {root}), number(1) / root})}),
                       stored(In::Weight));
}

Pattern layer_norm() {
  using In = InNorm;
  const Pattern centred = op("Sub", {any(In::Input), reduced("ReduceMean", any(In::Input), In::MeanAxes)});
  return perhaps_plus(normalized(as(In::Centred, centred)), stored(In::Bias));
}

Pattern log_softmax() {
  using In = InLogSoftmax;
  const Pattern shifted =
      as(In::Shifted, op("Sub", {any(In::Input), reduced("ReduceMax", any(In::Input), In::MaxAxes)}));
  return op("Sub", {shifted, op("Log", {reduced("ReduceSum", op("Exp", {shifted}), In::SumAxes)})});
}

// x * 0.5 * (1 + curve), with the factors in any order.
Pattern gelu_of(const Pattern& curve) {
  const Pattern x = any(0);
  const Pattern half = number(0.5);
  const Pattern rest = curve + number(1);
  return either({(x * rest) * half, (x * half) * rest, (rest * half) * x});
}

Pattern exact_gelu() {
  return gelu_of(op("Erf", {either({any(0) / number(std::numbers::sqrt2), any(0) * number(std::numbers::sqrt2 / 2)})}));
}

Pattern tanh_gelu() {
  const Pattern x = any(0);
  const Pattern cube = either({op("Pow", {x, number(3)}), x * (x * x)});
  return gelu_of(op("Tanh", {(x + cube * number(0.044715)) * number(std::sqrt(2 / std::numbers::pi))}));
}

struct Rule {
  std::string_view op;
  Pattern pattern;
  std::size_t inputs;
};

// The larger of two patterns that end in the same step comes first.
const std::vector<Rule>& rules() {
  static const std::vector<Rule> all{
      {"attention", attention(), InAttention::Weights},
      {"layer norm", layer_norm(), InNorm::Centred},
      {"RMS norm", normalized(any(InNorm::Input)), InNorm::Centred},
      {"log softmax", log_softmax(), InLogSoftmax::Shifted},
      {"GELU", exact_gelu(), 1},
      {"tanh GELU", tanh_gelu(), 1},
      {"linear", op("MatMul", {any(InLinear::Input), stored(InLinear::Weight)}) + stored(InLinear::Bias),
       InLinear::Count},
  };
  return all;
}

void recognise(Draft& draft, Graph& graph, const std::vector<int>& reads) {
  for (Instruction& step : graph.steps) {
    for (Graph& body : step.bodies) recognise(draft, body, reads);
  }
  const Matcher matcher(draft, graph, reads);
  for (std::size_t last = graph.steps.size(); last-- > 0;) {
    for (const Rule& rule : rules()) {
      const std::optional<Match> match = matcher.match(rule.pattern, last);
      if (!match) continue;
      const Slots inputs(match->captured.begin(), match->captured.begin() + static_cast<std::ptrdiff_t>(rule.inputs));
      // What is captured as an input must come from outside.
      if (std::ranges::any_of(match->steps, [&](std::size_t i) {
            return std::ranges::find(inputs, graph.steps[i].outputs[0]) != inputs.end();
          }))
        continue;
      Instruction fused{find_operator(rule.op), graph.steps[last].name, newest_opset, inputs,
                        graph.steps[last].outputs};
      Graph& original = fused.bodies.emplace_back(Graph{.outputs = fused.outputs});
      for (const std::size_t i : match->steps) original.steps.push_back(std::exchange(graph.steps[i], {}));
      graph.steps[last] = std::move(fused);
      break;
    }
  }
  std::erase_if(graph.steps, [](const Instruction& step) { return step.op == nullptr; });
}

}  // namespace

void recognise_patterns(Draft& draft) { recognise(draft, draft.program.graph, draft.count_reads()); }

}  // namespace frit::onnx::importer
