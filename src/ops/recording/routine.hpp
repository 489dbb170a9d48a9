#pragma once

#include <vector>

#include "frit/autograd.hpp"
#include "ops/recording/operation_with.hpp"

namespace frit::ops {

struct RoutineAttributes {
  Shape options;
  std::vector<Record::Part> outputs;
};

// One kind of numerical routine, which the back ends implement. Plans know it by its address.
class RoutineOp : public OperationWith<RoutineAttributes> {
 public:
  template <class Kind>
  constexpr RoutineOp(std::string_view name, kernel::Routine::Family family, Kind kind)
      : OperationWith({name}, lower_routine), family_(family), kind_(static_cast<int>(kind)) {}

  // Records the routine, off the tape. The kernel sees a complex operand as real, with a last axis of 2.
  [[nodiscard]] Tensors operator()(const Tensors& inputs, const std::vector<Record::Part>& outputs,
                                   const Shape& options = {}, const std::vector<Scalar>& scalars = {}) const;

 private:
  static Values lower_routine(Builder& builder, const Call& call, const RoutineAttributes& attributes);
  [[nodiscard]] Tensors record(const Tensors& inputs, const std::vector<Record::Part>& outputs, const Shape& options,
                               const std::vector<Scalar>& scalars) const;

  kernel::Routine::Family family_;
  int kind_;
};

// A complex tensor as a real one with a last axis of 2, and back. Both are off the tape, and copy only what they must.
Shape with_pair_axis(Shape shape);
Tensor to_pairs(const Tensor& x);
Tensor from_pairs(const Tensor& pairs);

// Counts that `op` does a GPU's work on the CPU, or raises in strict mode. It does nothing for the CPU itself.
void count_cpu_fallback(std::string_view op, Device device);

}  // namespace frit::ops
