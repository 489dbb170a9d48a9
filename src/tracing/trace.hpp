#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "frit/tensor.hpp"

// The operations that a function performs, for components that write them in another format.
namespace frit::tracing {

// Stands for an optional input that was not given.
inline constexpr int absent = -1;

// A part of an element-wise formula. The last one is its result.
struct Term {
  static constexpr std::string_view input = "input";      // The step's input args[0].
  static constexpr std::string_view scalar = "scalar";    // The step's scalar args[0].
  static constexpr std::string_view literal = "literal";  // `number`.

  std::string_view kind;  // One of those, or a primitive that is applied to the earlier terms `args`.
  std::array<int, 3> args{};
  double number = 0;

  friend bool operator==(const Term&, const Term&) = default;
};

// One call. Its integers are described where the operation is defined; a formula's first is the dtype it computes in.
struct Step {
  std::string op;
  std::vector<int> inputs, outputs;
  std::vector<std::int64_t> integers;
  std::vector<Scalar> scalars;
  std::vector<Term> formula;  // Only for an element-wise operation.
};

// The step "index" has four integers for each axis of its input and each new axis: this kind, start, stop and step.
enum class IndexKind : std::uint8_t { Position, Slice, NewAxis };

// The name of a primitive that a step's integer stands for.
FRIT_API std::string_view primitive_name(std::int64_t number);

struct Trace {
  // The inputs come first. Reading one of them, or what depends on one, raises.
  std::vector<Tensor> values;
  std::vector<int> constants;  // The values that came from elsewhere, such as weights.
  std::vector<Step> steps;
  std::vector<int> outputs;
};

struct Input {
  Shape shape;
  DType dtype;
  Device device;
};

using Function = std::function<Tensors(const Tensors&)>;

// Calls `function` on inputs that have no elements. Nothing is computed, so their sizes cost nothing.
FRIT_API Trace trace(const Function& function, const std::vector<Input>& inputs);

}  // namespace frit::tracing
