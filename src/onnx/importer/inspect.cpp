#include <set>

#include "core/mapped_file.hpp"
#include "core/text.hpp"
#include "onnx/importer/names.hpp"
#include "onnx/importer/passes.hpp"

namespace frit::onnx {
namespace {

using namespace importer;

struct Census {
  void add(const SourceGraph& graph) {
    for (const SourceTensor& tensor : graph.initializers) {
      ++tensors;
      external += tensor.is_external ? 1 : 0;
      std::int64_t& count = elements[element_name(tensor.element)];
      count = std::min(count + numel(tensor.shape), std::int64_t{1} << 62);
    }
    add(graph.nodes);
  }

  void add(const std::vector<SourceNode>& list) {
    for (const SourceNode& node : list) {
      ++nodes;
      ++operators[shown(node.full_op())];
      for (const auto& [name, attribute] : node.attributes) {
        if (attribute->graph) add(*attribute->graph);
      }
    }
  }

  std::int64_t nodes = 0;
  std::int64_t tensors = 0;
  std::int64_t external = 0;
  std::map<std::string, std::int64_t> operators;
  std::map<std::string, std::int64_t> elements;
};

std::string line_for(const SourceValue& value) {
  std::string kind = value.other_kind.empty() ? to_string(value.info) : value.other_kind;
  const ElementType* const type = find_element(value.element);
  if (value.element != 0 && (type == nullptr || type->widened)) kind += text(", for ", element_name(value.element));
  return text("  ", shown(value.info.name), ": ", kind, "\n");
}

std::string describe(const Source& source) {
  std::string lines = text("ONNX model, IR version ", source.ir_version);
  for (const auto& [domain, version] : source.opsets)
    lines += text(", ", domain.empty() ? "opset" : shown(domain), " ", version);
  lines += source.producer.empty() ? "\n" : text(", from ", shown(source.producer), "\n");
  if (!source.metadata.empty()) lines += "metadata\n";
  for (const auto& [key, value] : source.metadata) lines += text("  ", shown(key), ": ", shown(value), "\n");

  std::set<std::string_view> initialized;
  for (const SourceTensor& tensor : source.graph.initializers) initialized.insert(tensor.name);
  lines += "inputs\n";
  for (const SourceValue& input : source.graph.inputs)
    lines += initialized.contains(input.info.name) ? "" : line_for(input);
  lines += "outputs\n";
  for (const SourceValue& output : source.graph.outputs) lines += line_for(output);

  Census census;
  census.add(source.graph);
  for (const auto& [name, function] : source.functions) census.add(function.nodes);
  lines += text("initializers: ", census.tensors,
                census.external > 0 ? text(", ", census.external, " in external data") : "", "\n");
  for (const auto& [name, count] : census.elements) lines += text("  ", name, " elements: ", count, "\n");
  lines += text("nodes: ", census.nodes, "\n");
  for (const auto& [name, count] : census.operators) lines += text("  ", name, ": ", count, "\n");
  const std::vector<std::string> lacking = unsupported(source);
  if (!lacking.empty()) lines += "not supported\n";
  for (const std::string& item : lacking) lines += text("  ", item, "\n");
  return lines;
}

}  // namespace

std::string inspect_file(const std::filesystem::path& path) {
  const std::string context = text("inspect: ", path_in_quotes(path), ": ");
  const os::MappedFile file(context, path);
  try {
    return describe(read_source(file.bytes(), nullptr));
  } catch (const FileError& error) {
    fail<FileError>(context, error.what());
  }
}

}  // namespace frit::onnx
