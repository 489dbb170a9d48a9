#include "frit/onnx/export.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "nn/evaluation_mode.hpp"
#include "onnx/export/call.hpp"
#include "onnx/export/write.hpp"

namespace frit::onnx {
namespace {

using namespace exporting;

constexpr int oldest_opset = 14;
constexpr int newest_opset = 23;
constexpr std::int64_t most_folded_elements = 1 << 16;

// What a value depends on. It has the greatest of its operands'.
enum class Source : std::uint8_t { Numbers, Weights, Inputs };

std::vector<std::string> names_for(std::string_view kind, const std::vector<std::string>& given, std::size_t count) {
  if (!given.empty() && given.size() != count)
    fail<ValueError>("export: there are ", given.size(), " ", kind, " names for ", count, " ", kind, "s");
  std::vector<std::string> names = given;
  while (names.size() < count) names.push_back(count == 1 ? text(kind) : text(kind, "_", names.size()));
  return names;
}

class Translator {
 public:
  Translator(const Program& program, Graph& graph)
      : program_(program), graph_(graph), wires_(program.shapes.size()), sources_(wires_.size(), Source::Inputs) {}

  void add_inputs(const std::vector<std::string>& names) {
    for (std::size_t i = 0; i < names.size(); ++i)
      wires_[i] = graph_.input(names[i], program_.shapes[i], value(i).dtype());
  }

  void add_constants(const StateDict& weights) {
    for (const int constant : program_.trace.constants) {
      const auto named =
          std::ranges::find_if(weights, [&](const auto& entry) { return entry.second.is(value(constant)); });
      wires_[constant] = graph_.constant(value(constant), named == weights.end() ? "" : named->first);
      sources_[constant] = Source::Weights;
    }
  }

  void add_step(std::size_t index) {
    const ExportContext call(graph_, program_, index, wires_);
    const Source source = source_of(call);
    Wires results;
    std::string reason = "a further result of " + call.step.name;
    try {
      // Small tables are computed here. What comes from weights is not, so that each is stored once, and as it is.
      if (source != Source::Numbers || value(call.step.outputs[0]).numel() > most_folded_elements)
        results = write(call);
    } catch (const Unsupported& unsupported) {
      reason = unsupported.what;
    }
    for (std::size_t i = 0; i < call.step.outputs.size(); ++i) {
      const int output = call.step.outputs[i];
      const DType dtype = value(output).dtype();
      sources_[output] = source;
      if (i < results.size()) {
        wires_[output] = graph_.cast(results[i], dtype);
      } else {
        wires_[output] =
            source == Source::Inputs ? graph_.refusal(reason, operands_of(call), dtype) : folded(call.step, output);
      }
    }
  }

  void add_outputs(const std::vector<std::string>& names) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      const int output = program_.trace.outputs[i];
      graph_.output(names[i], program_.shapes[output], wires_[output]);
    }
  }

 private:
  [[nodiscard]] const Tensor& value(std::size_t number) const { return program_.trace.values[number]; }

  // A quantized matrix that is used twice is stored once.
  Wire folded(const tracing::TraceStep& step, int output) {
    if (step.kind != TracedAs::Dequantize) return graph_.constant(value(output));
    Wire& matrix = dequantized_[{step.inputs, value(output).size(0), value(output).size(1)}];
    return matrix ? matrix : matrix = graph_.constant(value(output));
  }

  static Wires operands_of(const ExportContext& call) {
    Wires operands;
    for (std::size_t i = 0; i < call.step.inputs.size(); ++i) operands.push_back(call.input(i));
    return operands;
  }

  [[nodiscard]] Source source_of(const ExportContext& call) const {
    const auto is_fixed = [](const Sizes& sizes) { return std::ranges::all_of(sizes, &Size::is_fixed); };
    Source source = call.has_fixed_attributes() && call.has_fixed_scalars() ? Source::Numbers : Source::Inputs;
    for (const int input : call.step.inputs) {
      if (input != tracing::absent) source = std::max(source, sources_[input]);
    }
    for (const int output : call.step.outputs) {
      if (!is_fixed(program_.shapes[output])) source = Source::Inputs;
    }
    return source;
  }

  static Wires write(const ExportContext& call) {
    const auto is_complex_wire = [](Wire wire) { return is_complex(wire.dtype); };
    if (is_complex(call.dtype()) || std::ranges::any_of(operands_of(call), is_complex_wire))
      throw Unsupported{"complex numbers"};
    if (!call.step.formula.empty()) return write_formula(call);
    for (const Rules* rules : {&layer_rules(), &array_rules()}) {
      if (const auto rule = rules->find(call.step.kind); rule != rules->end()) return rule->second(call);
    }
    throw Unsupported{call.step.name};
  }

  const Program& program_;
  Graph& graph_;
  Wires wires_;
  std::vector<Source> sources_;
  std::map<std::tuple<std::vector<int>, std::int64_t, std::int64_t>, Wire> dequantized_;
};

}  // namespace

void export_function(const Forward& forward, const StateDict& weights, const Tensors& example_inputs,
                     const std::filesystem::path& path, const ExportOptions& options) {
  if (options.opset_version < oldest_opset || options.opset_version > newest_opset)
    fail<ValueError>("export: opset ", options.opset_version, " is not between ", oldest_opset, " and ", newest_opset);
  const std::vector<std::string> input_names = names_for("input", options.input_names, example_inputs.size());
  const Program program = trace_program(forward, example_inputs, options);
  if (program.trace.outputs.empty()) fail<ValueError>("export: the model returns no tensor");
  Graph graph(options.opset_version);
  Translator translator(program, graph);
  translator.add_inputs(input_names);
  translator.add_constants(weights);
  for (std::size_t step = 0; step < program.trace.steps.size(); ++step) translator.add_step(step);
  translator.add_outputs(names_for("output", options.output_names, program.trace.outputs.size()));
  graph.finish();
  write_model(graph, path, options.external_data_threshold);
}

void export_model(nn::Module& module, const Forward& forward, const Tensors& example_inputs,
                  const std::filesystem::path& path, const ExportOptions& options) {
  const nn::EvaluationMode mode(module);
  export_function(forward, module.state_dict(), example_inputs, path, options);
}

}  // namespace frit::onnx
