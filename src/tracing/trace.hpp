#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "core/op.hpp"
#include "frit/tensor.hpp"
#include "kernel/primitive.hpp"

// The operations that a function performs, for components that write them in another format.
namespace frit::tracing {

// Stands for an optional input that was not given.
inline constexpr int absent = -1;

// A part of an element-wise formula. The last one is its result.
struct Term {
  enum class Kind : std::uint8_t {
    Input,    // The step's input args[0].
    Scalar,   // The step's scalar args[0].
    Literal,  // `number`.
    Apply,    // `prim` on the earlier terms `args`.
  };

  Kind kind;
  std::array<int, 3> args{};
  kernel::Prim prim{};
  double number = 0;

  [[nodiscard]] bool applies(kernel::Prim wanted) const { return kind == Kind::Apply && prim == wanted; }
  friend bool operator==(const Term&, const Term&) = default;
};

// One call.
struct TraceStep {
  std::string name;
  TracedAs kind = TracedAs::Unknown;
  std::vector<int> inputs, outputs;
  std::vector<std::int64_t> attributes;  // Encoded.
  std::vector<Scalar> scalars;
  std::vector<Term> formula;  // Only for an element-wise operation.
};

struct Trace {
  // The inputs come first. Reading one of them, or what depends on one, raises.
  std::vector<Tensor> values;
  std::vector<int> constants;  // The values that came from elsewhere, such as weights.
  std::vector<TraceStep> steps;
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
