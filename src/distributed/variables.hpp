#pragma once

#include "autograd/placement.hpp"
#include "frit/nn/module.hpp"

// What the kinds of parallelism share in placing a module's variables.
namespace frit::distributed {

using autograd::Placement;

// The parameters, and then the buffers.
NamedParameters variables_of(const nn::Module& model);

// The variable's placement, or that of a whole one.
Placement placement_now(const Parameter& variable);

// Raises if the variable is data parallel already.
void require_not_averaged(std::string_view op, const Parameter& variable);

// While it lives, these variables are whole.
class WholeVariables {
 public:
  explicit WholeVariables(const std::vector<Parameter>& variables);
  WholeVariables(const WholeVariables&) = delete;
  WholeVariables& operator=(const WholeVariables&) = delete;
  ~WholeVariables();

 private:
  std::vector<std::shared_ptr<void>> scopes_;
};

// A copy of some slices of an axis. A view would keep all of `x` alive.
Tensor copied_slices(const Tensor& x, std::int64_t axis, const std::vector<Span>& slices);

}  // namespace frit::distributed
