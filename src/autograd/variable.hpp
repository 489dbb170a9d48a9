#pragma once

#include <list>
#include <memory>
#include <vector>

#include "autograd/window.hpp"
#include "core/brief_mutex.hpp"
#include "frit/parameter.hpp"
#include "graph/pending.hpp"

namespace frit::autograd {

struct Placement;
struct ViewedVariable;

// One lock for all variables, so that a snapshot is consistent. It is held only to copy or swap handles.
BriefMutex& variables_mutex();

// The number of the capture that this thread is in, or 0.
std::uint64_t capture_number();

// Where a variable's elements lie if they belong to another variable, as after `p.data = flat[a:b]` in Python.
struct Backing {
  std::shared_ptr<ViewedVariable> base;
  Window window;
};

// A tensor that changes, and that any thread may use: a parameter, a buffer, a leaf's gradient, or the base of views.
struct Variable final : Tensor, graph::VariableBase, std::enable_shared_from_this<Variable> {
  explicit Variable(Tensor value) : Tensor(std::move(value)) {}
  virtual ~Variable() = default;

  [[nodiscard]] Tensor get();
  // A write in place, which is undone if it does not fit in memory. The variable keeps its place on the tape.
  void update(const graph::NodeRef& node);
  // Swaps the value together with its place on the tape.
  void swap(Tensor& other);
  // Freezes or thaws a leaf, which keeps its hooks and its place in recorded graphs. `value` is the variable's, or that
  // of the base whose place on the tape it holds.
  void set_trainable(bool on, Tensor value);
  // The tape node of a leaf, frozen or not.
  [[nodiscard]] detail::Ref<TapeNode> leaf();
  // The views so far go on with the present value, and no longer follow the variable. Returns the new variable that
  // they follow.
  std::shared_ptr<Variable> leave_views_behind();
  // From now on it shows, and writes to, a part of another variable.
  void back_with(Backing other);
  // Whether it is `other`, or shows a part of it.
  [[nodiscard]] bool depends_on(const Variable& other) const;

  graph::NodeRef present() override;
  void restore(const graph::NodeRef& earlier) override;

  // The rest needs the lock.

  // The value as this thread sees it, which differs while it runs a checkpointed function again. A variable with a
  // backing has only its place on the tape here.
  Tensor& current();
  // Likewise, for a change.
  Tensor& to_write();

  const std::uint64_t made_in = capture_number();
  std::shared_ptr<const Placement> placement;
  detail::Ref<TapeNode> frozen_leaf;
  std::weak_ptr<ViewedVariable> views;
  std::shared_ptr<const Backing> backing;
  bool is_rebound = false;  // It has been assigned a tensor, whose views it has taken over, and not been written since.
};

using VariableRef = std::shared_ptr<Variable>;

// What the views of one variable share, under the variables' lock.
struct ViewedVariable {
  VariableRef variable;
  // The views' nodes, so that a read need not make one. A write drops them, so that it can reuse the buffer.
  std::list<graph::NodeRef> nodes = {};
  std::uint64_t version = 0;
};

// Has the variable go back to `before` if `after` does not fit in memory.
void note_pending_write(const VariableRef& variable, graph::NodeRef before, graph::Node& after);

struct VariableWrite {
  Parameter variable;
  Tensor value;
};

// Adds a write to some that are to be made together. One to a variable with a backing becomes a write to its base.
void stage_write(std::vector<VariableWrite>& writes, const Parameter& variable, Tensor value);

// The value to start a variable's one write from. It includes the `writes` so far to variables that share its memory.
Tensor staged_value(const std::vector<VariableWrite>& writes, const Parameter& variable);

// A value fit to be kept as state: detached, converted, and independent of borrowed or mapped memory.
Tensor own_value(const Tensor& value, DType dtype, Device device);

// The variables' values at one moment.
std::vector<Tensor> read_variables(const std::vector<Parameter>& variables);

// Swaps each staged value with its variable's, all at one moment. The variables keep their gradients.
void exchange_variables(std::vector<VariableWrite>& writes);

// Likewise, but each write is undone if it does not fit in memory.
void update_variables(std::vector<VariableWrite>& writes);

// Raises while a model is exported.
void check_state_may_change();

}  // namespace frit::autograd

namespace frit::detail {

struct VariableAccess {
  static const std::shared_ptr<Tensor>& variable(const Parameter& parameter) { return parameter.variable_; }
  static Parameter parameter(std::shared_ptr<Tensor> variable) { return Parameter(std::move(variable), nullptr); }
};

}  // namespace frit::detail
