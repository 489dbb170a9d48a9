#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/region.hpp"
#include "frit/parameter.hpp"

// All that the core library knows of other processes. Clipping, checkpoints and the trainer find it on the variables.
namespace frit::autograd {

// A group of processes. All of them make the same calls.
class FRIT_API Ranks {
 public:
  virtual ~Ranks() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual Tensor sum(const Tensor& x) const = 0;
  [[nodiscard]] virtual Tensor max(const Tensor& x) const = 0;
  // Along a new first axis.
  [[nodiscard]] virtual Tensor stack(const Tensor& x) const = 0;
};

class GradientWatcher;

struct Placement {
  Region region;
  std::shared_ptr<const Ranks> world;
  std::vector<std::shared_ptr<const Ranks>> split_over = {};  // Together they have all of the tensor.

  bool counts = true;                                           // An earlier one of those has no copy of this region.
  bool is_absent = false;                                       // Another stage of a pipeline has it.
  bool is_averaged = false;                                     // Its gradient is the mean over ranks with other data.
  std::vector<std::shared_ptr<GradientWatcher>> watchers = {};  // They live as long as their variables.
  std::function<std::shared_ptr<void>()> gather = {};           // If it is sharded: it is whole while the result lives.
};

// Null for a variable that only this process knows.
FRIT_API std::shared_ptr<const Placement> placement_of(const Parameter& variable);

// Gives the variable a value that may have another shape, and drops its gradient.
FRIT_API void place(const Parameter& variable, Placement placement, const Tensor& value);

// Swaps `value` with the variable's, together with their places on the tape.
FRIT_API void swap_value(const Parameter& variable, Tensor& value);

}  // namespace frit::autograd
