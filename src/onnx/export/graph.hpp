#pragma once

#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "onnx/export/program.hpp"

// An ONNX graph in the making.
namespace frit::onnx::exporting {

using Integers = std::vector<std::int64_t>;

// A value of the graph.
struct Wire {
  int id = -1;  // Negative for an optional input that is left out.
  DType dtype = float32;

  explicit operator bool() const { return id >= 0; }
};
using Wires = std::vector<Wire>;

struct Attribute {
  using Value = std::variant<std::int64_t, float, std::string, Integers>;
  Attribute(std::string_view key, std::integral auto integer) : name(key), value(static_cast<std::int64_t>(integer)) {}
  Attribute(std::string_view key, double real) : name(key), value(static_cast<float>(real)) {}
  Attribute(std::string_view key, const char* word) : name(key), value(word) {}
  Attribute(std::string_view key, Integers integers) : name(key), value(std::move(integers)) {}

  std::string_view name;
  Value value;
};
using Attributes = std::vector<Attribute>;

// Thrown for a step that cannot be written. It is an error only if an output needs the step.
struct Unsupported {
  std::string what;
};

// ONNX's number for a dtype.
int element_type(DType dtype);

class Graph {
 public:
  struct Node {
    std::string op;  // For a refusal, its reason.
    Wires inputs, outputs;
    Attributes attributes;
    bool is_refusal = false;
  };
  struct Port {
    std::string name;
    Wire wire;
    Sizes shape;
  };
  struct Initializer {
    Wire wire;
    Tensor value;
  };

  explicit Graph(int version) : opset(version) {}

  Wire input(const std::string& name, const Sizes& shape, DType dtype);
  void output(const std::string& name, const Sizes& shape, Wire wire);
  // `name` is a wish.
  Wire constant(const Tensor& value, const std::string& name = {});
  // Stands for a value that cannot be made.
  Wire refusal(const std::string& reason, const Wires& inputs, DType dtype);

  Wires add_tuple(std::string_view op, const Wires& inputs, const std::vector<DType>& results,
                  Attributes attributes = {});
  // The result has the dtype of the last input if `op` is Where, is bool for a comparison, and otherwise is like the
  // first input.
  Wire add(std::string_view op, const Wires& inputs, Attributes attributes = {});

  Wire cast(Wire wire, DType dtype);
  Wire scalar(Scalar value, DType dtype);
  Wire scalar(Size size, DType dtype);
  // An int64 vector.
  Wire list(const Sizes& sizes);
  Wire full(const Sizes& shape, Scalar value, DType dtype);
  Wire reshape(Wire wire, const Sizes& shape);
  Wire reduce(std::string_view op, Wire wire, const Integers& axes, bool keepdims);

  // Throws `Unsupported` if the opset is older.
  void require(int version, std::string_view feature) const;

  // Drops what no output needs, raises for the refusals that remain, and names the wires.
  void finish();

  int opset;
  std::vector<Port> inputs, outputs;
  std::vector<Initializer> initializers;
  std::vector<Node> nodes;
  std::vector<std::string> names;  // For each wire.

 private:
  Wire new_wire(DType dtype, std::string wish);
  Wire vector_of(Size size);
  void drop_unused();

  std::map<std::string, Wires> known_;  // By a description, so that nothing is made twice.
  std::set<int> ports_;
};

}  // namespace frit::onnx::exporting
