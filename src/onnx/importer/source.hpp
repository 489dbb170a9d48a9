#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "frit/onnx/model.hpp"
#include "onnx/importer/elements.hpp"

// A model as its file has it, in plain structs.
namespace frit::onnx::importer {

inline constexpr int most_nesting = 32;  // Of graphs and function calls.

struct SourceTensor {
  std::string name;
  int element = 0;
  Shape shape;
  bool is_external = false;
  Tensor values;  // On the CPU. Undefined for an element type that frit lacks, or if no values were asked for.
  std::optional<Scalar> number;  // Of an attribute that holds one real number, so that no run has to read it.
};

struct SourceValue {
  ValueInfo info;
  int element = 0;
  std::string other_kind;  // Such as "sequence", if it is not a tensor.
};

struct SourceGraph;

struct Attribute {
  enum class Kind : std::uint8_t { Other, Real, Integer, Text, Tensor, Graph, Reals, Integers, Texts };

  Kind kind = Kind::Other;
  std::vector<double> reals;
  Shape integers;
  std::vector<std::string> texts;
  SourceTensor tensor;
  std::shared_ptr<const SourceGraph> graph;
  std::string reference;  // In a function: the caller's attribute that stands for this one.
};

using Attributes = std::map<std::string, std::shared_ptr<const Attribute>>;
using Opsets = std::map<std::string, std::int64_t>;  // The default domain is "".

struct SourceNode {
  std::string name;
  std::string domain;
  std::string op;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;

  // The operator with its domain and overload.
  [[nodiscard]] std::string full_op() const {
    return (domain.empty() ? op : domain + "." + op) + (overload.empty() ? "" : ":" + overload);
  }
};

struct SourceGraph {
  std::vector<SourceNode> nodes;
  std::vector<SourceTensor> initializers;
  std::vector<SourceValue> inputs;
  std::vector<SourceValue> outputs;
};

struct SourceFunction {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<SourceNode> nodes;
  Attributes defaults;
  Opsets opsets;
};

struct Source {
  std::int64_t ir_version = 0;
  std::string producer;
  Opsets opsets;
  std::vector<std::pair<std::string, std::string>> metadata;
  SourceGraph graph;
  std::map<std::string, SourceFunction> functions;  // By `full_op`.
};

class ExternalData;

// Without `external` it reads no tensor's values. Raises `FileError`, with no word of which file it is.
Source read_source(std::span<const std::byte> bytes, ExternalData* external);

}  // namespace frit::onnx::importer
