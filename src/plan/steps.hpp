#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/dependencies.hpp"
#include "kernel/formula.hpp"
#include "kernel/launch.hpp"

// What a trace is lowered to: steps that read and write strided storages.
namespace frit::plan {

struct Value {
  enum class Source : std::uint8_t {
    Storage,
    Param,   // A parameter of the run. It takes the dtype that its user computes in.
    Index,   // The position that the strides address.
    Inside,  // Whether that position is in [0, limit).
    Inline,  // The same everywhere, and computed anew by each kernel that reads it.
  };
  Source source = Source::Storage;
  int id = -1;
  DType dtype = float32;
  Shape shape;
  Strides strides;
  kernel::Offset offset;
  int writer = -1;         // For a step's input, the step that wrote the storage last.
  std::int64_t limit = 0;  // See `kernel::Operand`.
};

struct Storage {
  std::int64_t bytes = 0;
  int entry = -1;  // The trace's entry whose buffer this is: an input's if `is_input`, otherwise a result's.
  bool is_input = false;
  bool held = false;      // Its contents are needed after the plan.
  bool kept = false;      // It is computed and stored even if nothing reads it.
  bool is_joint = false;  // It holds several values side by side. The steps that write those need no order.
  int writer = -1;
  SmallVector<int, 4> readers;
};

struct Step {
  enum class Kind : std::uint8_t {
    Map,
    Bitcast,    // Of its one input, which has the dtype `compute`.
    Reduce,     // Of the formula's value, over the axes on which the output has stride 0.
    SideSum,    // Such a sum, in a kernel that reduces other axes or has an anchor op. Only fusion makes these.
    Gather,     // The last input, at the index that the formula gives.
    StoreAt,    // Writes the last input to the output, at the index that the formula gives.
    CombineAt,  // Likewise, but combines it with what is there.
    Heavy,
    Fault,  // Whether a check has failed in the range that its one input gives.
  };
  Kind kind = Kind::Map;
  Shape shape;                               // Inputs and outputs have strides over it, but for a heavy step's inputs.
  const kernel::Formula* formula = nullptr;  // Over the leading inputs.
  DType compute = float32;
  kernel::Prim reduction = kernel::Prim::Add;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  std::int64_t index_step = 0;
  std::unique_ptr<kernel::AnchorOp> anchor;  // Without its operands. It is large, and few steps have one.
  bool is_library_kernel = false;   // Its anchor op writes the outputs, which have strides over their own shapes.
  bool closes_kernel = false;       // Its readers run in later kernels.
  bool opens_phase = false;         // No step from here on shares a kernel with an earlier one.
  bool is_updated_in_part = false;  // It is a copy that later steps write to.
  bool partial = false;             // It writes only a part of its output.
  std::vector<int> after;           // Steps that must have finished everywhere before it starts.
  int earliest = 0;                 // Fusion moves it up no further than to this step.
  int origin = 0;                   // The trace's entry that it was lowered from.
  int size = 1;                     // About how many instructions it takes.

  [[nodiscard]] bool checks_index() const { return formula != nullptr && formula->uses(kernel::Prim::CheckIndex); }
  // Whether input `i` is read at the step's own point only, so that it can be handed over in a register.
  [[nodiscard]] bool reads_pointwise(std::size_t i) const {
    return kind != Kind::Heavy && (kind != Kind::Gather || i + 1 < inputs.size()) && inputs[i].limit == 0;
  }
};

struct Steps {
  std::vector<Storage> storages;
  std::vector<Step> steps;
  std::vector<Step> inlined;
  std::vector<graph::Check> checks;
  // The run's parameters, or none. Steps may be made for the value of one, which is then `assumed`.
  std::span<const Scalar> known_params;
  std::vector<int> assumed;
  std::vector<Scalar> constants;  // Parameters that come after the run's own. Sizes travel here, not in source.
};

// Lists each storage's readers, and drops the steps whose results nobody reads. Those keep their place, without
// outputs.
void link_readers(Steps& lowered);

// The dtype that `prim` takes its operands in, inside a formula that computes in `compute`. Logic on truth values
// stays bool.
inline DType operand_dtype(kernel::Prim prim, bool all_bool, DType compute) {
  using kernel::Prim;
  return all_bool && (prim == Prim::And || prim == Prim::Or || prim == Prim::Xor) ? bool_ : compute;
}

}  // namespace frit::plan
