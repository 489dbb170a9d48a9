#pragma once

#include <optional>
#include <vector>

#include "graph/trace.hpp"
#include "kernel/formula.hpp"
#include "ops/recording/record.hpp"

namespace frit::ops {

// Some elements of an entry that is no view.
struct Region {
  int entry = -1;
  graph::Layout layout;

  // With the last two axes swapped.
  [[nodiscard]] Region transposed() const;
  [[nodiscard]] Value value(Builder& builder, std::span<const Values> values) const;
  friend bool operator==(const Region& a, const Region& b);
};

// What it takes to lower an entry with some other inputs.
struct RecordedCall {
  [[nodiscard]] Call with(std::span<const Values> values) const;

  const graph::Node& node;
  std::span<const int> inputs;
  int first_param;
};

// `value` at the start of a dense tensor of `shape`, unless it has that shape.
Value padded(Builder& builder, const Value& value, const Shape& shape, DType dtype, double filling = 0);

// Reads a trace without its views and copies, so that different spellings of a computation look alike. A copy is also a
// conversion between floats that rounds no more than one to the given dtype does.
class TraceReader {
 public:
  TraceReader(const graph::Trace& trace, std::span<const Scalar> params);

  [[nodiscard]] const graph::Node& node(int entry) const { return *trace_.entries()[entry].node; }
  [[nodiscard]] std::span<const int> inputs(int entry) const { return trace_.inputs(trace_.entries()[entry]); }
  [[nodiscard]] std::span<const int> users(int entry) const { return users_[entry]; }
  [[nodiscard]] bool is_pending(int entry) const { return trace_.entries()[entry].state == graph::State::Pending; }
  [[nodiscard]] bool is(int entry, TracedAs kind) const {
    return is_pending(entry) && node(entry).op->traced_as == kind;
  }
  [[nodiscard]] RecordedCall call(int entry) const { return {node(entry), inputs(entry), first_params_[entry]}; }
  // Null unless the entry is an element-wise operation.
  [[nodiscard]] const kernel::Formula* formula(int entry) const;
  // The operations that read an entry, once for each operand. There are none if its value has to be stored.
  [[nodiscard]] std::vector<int> readers(int entry, DType dtype) const;

  double scalar(int entry, std::size_t number);
  // An entry, broadcast to `shape`.
  Region region(int entry, const Shape& shape);
  // An input of a formula, broadcast to the result's shape. A number is the entry -1.
  std::pair<Region, double> operand(int entry, int input);
  // The same elements before they were copied.
  Region origin(Region region, DType dtype);
  // Likewise after a reshape, if that needs no copy.
  std::optional<Region> origin(Region region, const Shape& shape, DType dtype);

  std::vector<int> assumed;  // The parameters whose values have been looked at.

 private:
  [[nodiscard]] bool is_copy(int entry, DType dtype) const;

  const graph::Trace& trace_;
  std::span<const Scalar> params_;
  std::vector<int> first_params_;
  std::vector<SmallVector<int, 2>> users_;
};

}  // namespace frit::ops
