#include "frit/detail/front_end.hpp"

#include <mutex>

#include "autograd/tape.hpp"
#include "core/settings.hpp"
#include "frit/autocast.hpp"
#include "graph/pending.hpp"
#include "ops/array/slices.hpp"
#include "ops/recording/formula_op.hpp"

namespace frit::detail {
namespace {

using autograd::tape_of;

std::mutex shared_list_mutex;
thread_local int shared_recordings = 0;

graph::PendingList& shared_list() {
  static auto* const list = new graph::PendingList;  // Never destroyed: drivers may be gone by then.
  return *list;
}

Tensor as_leaf(const Tensor& x) {
  if (!x.defined()) return x;
  Tensor leaf = x.detach();
  return is_inexact(x.dtype()) ? leaf.set_requires_grad() : leaf;
}

// `value`, or no value, at the place of `other` on the tape.
Tensor at_place_of(const Tensor& other, Tensor value = {}) {
  TensorAccess::set_tape(value, tape_of(other));
  return value;
}

}  // namespace

SharedRecording::SharedRecording(void (*wait)(void (*lock)())) : autocast_(autocast_dtype()) {
  if (autocast_) set_autocast_dtype(std::nullopt);
  if (shared_recordings++ > 0) return;
  if (!shared_list_mutex.try_lock()) wait([] { shared_list_mutex.lock(); });
  graph::PendingList::stand_in(&shared_list());
}

SharedRecording::~SharedRecording() {
  if (autocast_) set_autocast_dtype(autocast_);
  if (--shared_recordings > 0) return;
  graph::PendingList::stand_in(nullptr);
  shared_list_mutex.unlock();
}

void SharedRecording::expect_flush() { graph::PendingList::current().expect_flush(); }

Pullback::Pullback(const Function& function, const Tensors& inputs, Tensors& results) {
  const GradMode recording(true);
  inputs_.reserve(inputs.size());
  for (const Tensor& input : inputs) inputs_.push_back(as_leaf(input));
  results = function(inputs_);
  keep_places(results);
}

void Pullback::keep_places(Tensors& results) {
  for (Tensor& input : inputs_) input = at_place_of(input);
  results_.reserve(results.size());
  for (Tensor& result : results) {
    results_.push_back(at_place_of(result));
    TensorAccess::set_tape(result, {});
  }
}

Tensors Pullback::pull(const Tensors& gradients, const std::vector<bool>& wanted, bool create_graph) const {
  GradOptions options{.retain_graph = true, .create_graph = create_graph, .allow_unused = true};
  Tensors outputs;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined() || !results_.at(i).requires_grad()) continue;
    options.seeds.push_back(gradients[i]);
    outputs.push_back(at_place_of(results_[i], gradients[i]));
  }
  const auto is_wanted = [&](std::size_t i) { return i < wanted.size() && wanted[i] && inputs_[i].requires_grad(); };
  Tensors targets;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (is_wanted(i)) targets.push_back(inputs_[i]);
  }
  Tensors found = grad(outputs, targets, options);
  Tensors all(inputs_.size());
  for (std::size_t i = 0, next = 0; i < inputs_.size(); ++i) {
    if (is_wanted(i)) all[i] = std::move(found[next++]);
  }
  return all;
}

Tensors Pullback::operator()(const Tensors& gradients, const std::vector<bool>& wanted) const {
  return pull(gradients, wanted, false);
}

Pullback Pullback::differentiated(const Tensors& gradients, const std::vector<bool>& wanted, Tensors& results) const {
  Pullback next;
  next.inputs_ = inputs_;
  for (const Tensor& gradient : gradients) next.inputs_.push_back(as_leaf(gradient));
  results = pull({next.inputs_.begin() + std::ssize(inputs_), next.inputs_.end()}, wanted, true);
  next.keep_places(results);
  return next;
}

// An operation's address identifies it, so it lives for ever.
Pointwise::Pointwise(std::string_view name, std::string_view inputs, std::string_view formula)
    : op_(new ops::FormulaOp(name, kernel::Accepts::Floats, inputs, formula)) {}

Tensor Pointwise::call(std::span<const Operand* const> operands) const {
  return static_cast<const ops::FormulaOp*>(op_)->call(operands);
}

Tensor sum_of_slices(const Shape& shape, const Shape& strides, const std::vector<std::pair<Indices, Tensor>>& slices) {
  std::vector<ops::SliceGradient> all;
  all.reserve(slices.size());
  for (const auto& [indices, value] : slices) all.push_back({{indices, strides}, value});
  return ops::sum_of_slices(shape, all);
}

void count_front_end_fallback(std::string_view op) {
  if (settings().strict) fail<DeviceError>(op, ": frit has no mapping for this call, and strict mode forbids the CPU");
  ++counters().cpu_fallbacks;
}

}  // namespace frit::detail
