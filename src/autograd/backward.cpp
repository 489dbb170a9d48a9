#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "autograd/hooks.hpp"
#include "autograd/tape.hpp"
#include "autograd/variable.hpp"
#include "frit/autocast.hpp"
#include "frit/ops.hpp"
#include "ops/recording/nan_check.hpp"

namespace frit {
namespace {

using autograd::tape_of;
using autograd::TapeNode;
using autograd::TapeRef;
using detail::TensorAccess;

// Sums a gradient over the axes that `target` was broadcast along, and gives it the target's dtype and device.
Tensor conform(Tensor gradient, TapeNode& target) {
  if (gradient.shape() != target.shape) {
    const std::int64_t extra = gradient.ndim() - std::ssize(target.shape);
    std::vector<std::int64_t> axes;
    for (std::int64_t axis = 0; axis < gradient.ndim(); ++axis) {
      if (axis < extra || target.shape[axis - extra] == 1) axes.push_back(axis);
    }
    gradient = reshape(sum(gradient, axes), target.shape);
  }
  std::unique_lock lock(target.mutex);
  const DType dtype = target.dtype;
  const Device device = target.device;
  lock.unlock();
  if (is_complex(gradient.dtype()) && !is_complex(dtype)) gradient = real(gradient);
  return supports(gradient.device(), dtype) ? gradient.to(dtype).to(device) : gradient.to(device).to(dtype);
}

SmallVector<Tensor, 2> take_saved(const TapeRef& node, bool retain) {
  std::unique_lock lock(node->mutex);
  if (node->released) {
    fail<AutogradError>("backward: an earlier backward pass freed what ", node->name,
                        " had saved; pass retain_graph to that one");
  }
  node->released = !retain && (!node->packed.empty() || std::ranges::any_of(node->saved, &Tensor::defined));
  SmallVector<Tensor, 2> saved = node->released ? std::move(node->saved) : node->saved;
  const auto packed = node->released ? std::move(node->packed) : node->packed;
  lock.unlock();
  for (std::size_t i = 0; i < saved.size(); ++i) {
    if (!packed.empty() && packed[i]) TensorAccess::set_node(saved[i], ops::node_of(packed[i](), "unpack"));
    if (is_grad_enabled() && i < 64 && has_axis(node->saved_result, i)) TensorAccess::set_tape(saved[i], node);
  }
  return saved;
}

void add_to(Tensor& total, const Tensor& share) { total = total.defined() ? total + share : share; }

struct Visit {
  TapeRef node;
  Tensor gradient;
  std::vector<ops::SliceGradient> slices;  // Still to be added to it.
  Tensor scattered;                        // Likewise.
  Tensors parts;
};

// One walk over the tape. With targets, it goes only where they can be reached.
class Pass {
 public:
  Pass(std::string_view op, bool retain_graph, bool create_graph)
      : op_(op), retain_(retain_graph || create_graph), mode_(create_graph) {}

  void start(const Tensor& output, const Tensor& seed) {
    if (!seed.defined() && output.numel() != 1)
      fail<ShapeError>(op_, ": a tensor of shape ", output.shape(), " needs a seed of that shape; or sum it first");
    if (!seed.defined() && is_complex(output.dtype()))
      fail<DTypeError>(op_, ": a complex tensor needs a seed; or take its real part or abs first");
    if (seed.defined() && seed.shape() != output.shape())
      fail<ShapeError>(op_, ": the seed has shape ", seed.shape(), ", and the tensor ", output.shape());
    if (seed.defined() && seed.device() != output.device() && seed.ndim() > 0)
      fail<DeviceError>(op_, ": the seed is on ", seed.device(), ", and the tensor on ", output.device());
    if (const TapeRef& tape = tape_of(output))
      add_to(visit_of(tape).gradient, conform(seed.defined() ? kept(seed) : ones_like(output), *tape));
  }

  void aim_at(const Tensors& inputs) {
    std::uint64_t earliest = UINT64_MAX;
    for (const Tensor& input : inputs) {
      targets_.insert(tape_of(input).get());
      earliest = std::min(earliest, tape_of(input)->order);
    }
    std::map<std::uint64_t, const TapeNode*> reached;
    for (const auto& [order, visit] : waiting_) reached[order] = visit.node.get();
    for (auto next = reached.end(); next != reached.begin();) {
      for (const TapeRef& input : (--next)->second->inputs) {
        if (input && input->order >= earliest) reached[input->order] = input.get();
      }
    }
    wanted_ = targets_;
    for (const auto& [order, node] : reached) {
      if (leads_on(*node)) wanted_->insert(node);
    }
  }

  // False if the pass reaches none of the watcher's parameters.
  bool report_to(autograd::GradientWatcher::Pass& watcher) {
    if (first_users_.empty()) find_first_users();
    std::multimap<std::uint64_t, Report, std::greater<>> reports;
    bool reaches_any = false;
    for (std::size_t i = watcher.parameters.size(); i-- > 0;) {
      const TapeRef leaf = tape_of(watcher.parameters[i].value());
      const auto user = first_users_.find(leaf.get());
      const bool reached = user != first_users_.end();
      reports.insert({reached ? user->second : UINT64_MAX, {&watcher, i, reached ? leaf->order : UINT64_MAX}});
      reaches_any = reaches_any || reached;
    }
    if (reaches_any) reports_.merge(reports);
    return reaches_any;
  }

  // Returns the targets' gradients, or else the leaves'.
  std::vector<Visit> run() {
    std::vector<Visit> ends;
    for (report_finished(ends); !waiting_.empty(); report_finished(ends)) {
      Visit visit = std::move(waiting_.begin()->second);
      waiting_.erase(waiting_.begin());
      complete(visit);
      if (leads_on(*visit.node)) pass_on(visit);
      if (wanted_ ? targets_.contains(visit.node.get()) : !visit.node->rule) ends.push_back(std::move(visit));
    }
    return ends;
  }

 private:
  struct Report {
    autograd::GradientWatcher::Pass* watcher;
    std::size_t parameter;
    std::uint64_t leaf_order;
  };

  void find_first_users() {
    std::vector<const TapeNode*> unread;
    for (const auto& [order, visit] : waiting_) first_users_[unread.emplace_back(visit.node.get())] = UINT64_MAX;
    while (!unread.empty()) {
      const TapeNode* const node = unread.back();
      unread.pop_back();
      for (const TapeRef& input : node->inputs) {
        if (!input) continue;
        const auto [user, is_new] = first_users_.try_emplace(input.get(), node->order);
        user->second = std::min(user->second, node->order);
        if (is_new) unread.push_back(input.get());
      }
    }
  }

  // Finishes the watched leaves whose users have all been visited, ahead of their turn.
  void report_finished(std::vector<Visit>& ends) {
    while (!reports_.empty() && (waiting_.empty() || reports_.begin()->first > waiting_.begin()->first)) {
      const Report report = reports_.extract(reports_.begin()).mapped();
      if (auto leaf = waiting_.extract(report.leaf_order)) {
        complete(leaf.mapped());
        reported_[report.leaf_order] = ends.size();
        ends.push_back(std::move(leaf.mapped()));
      }
      const auto end = reported_.find(report.leaf_order);  // A leaf may have several watchers.
      report.watcher->ready(report.parameter, end != reported_.end() ? ends[end->second].gradient : Tensor());
    }
  }

  static Tensor kept(const Tensor& gradient) { return is_grad_enabled() ? gradient : gradient.detach(); }

  [[nodiscard]] bool is_wanted(const TapeRef& node) const {
    return node && (!wanted_ || wanted_->contains(node.get()));
  }
  [[nodiscard]] bool leads_on(const TapeNode& node) const {
    return std::ranges::any_of(node.inputs, [&](const TapeRef& input) { return is_wanted(input); });
  }

  Visit& visit_of(const TapeRef& node) {
    Visit& visit = waiting_[node->order];
    visit.node = node;
    return visit;
  }

  static void complete(Visit& visit) {
    TapeNode& node = *visit.node;
    if (!visit.slices.empty())
      add_to(visit.gradient, conform(ops::sum_of_slices(node.shape, std::exchange(visit.slices, {})), node));
    if (visit.scattered.defined()) add_to(visit.gradient, conform(std::exchange(visit.scattered, {}), node));
    std::unique_lock lock(node.mutex);
    const auto hooks = node.is_frozen ? decltype(node.hooks)() : node.hooks;
    lock.unlock();
    for (const auto& variable : hooks) {
      const auto hook = variable->get();
      const Tensor replacement = hook ? (*hook)(visit.gradient) : Tensor();
      if (!replacement.defined()) continue;
      if (replacement.shape() != node.shape)
        fail<ShapeError>("backward: a hook returned shape ", replacement.shape(), " for a gradient of shape ",
                         node.shape);
      visit.gradient = conform(kept(replacement), node);
    }
  }

  void pass_on(const Visit& visit) {
    const TapeNode& node = *visit.node;
    const SmallVector<Tensor, 2> saved = take_saved(visit.node, retain_);
    const ops::Blame blame(ops::Blame::Role::Gradient, node.name);
    std::vector<Tensor> memo;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const TapeRef& input = node.inputs[i];
      if (!is_wanted(input)) continue;
      if (node.slicing) {
        visit_of(input).slices.push_back({*node.slicing, visit.gradient});
      } else if (node.part >= 0) {
        Tensors& parts = visit_of(input).parts;
        parts.resize(std::max<std::size_t>(parts.size(), node.part + 1));
        add_to(parts[node.part], visit.gradient);
      } else {
        const auto known = waiting_.find(input->order);
        Tensor scattered = known != waiting_.end() ? std::move(known->second.scattered) : Tensor();
        const Tensor share =
            node.rule({visit.gradient, i, input->shape, saved, memo, visit.node, visit.parts, scattered});
        if (scattered.defined()) visit_of(input).scattered = std::move(scattered);
        if (share.defined()) add_to(visit_of(input).gradient, conform(kept(share), *input));
      }
    }
  }

  std::string_view op_;
  bool retain_;
  GradMode mode_;
  Autocast as_recorded_{std::nullopt};
  // Latest first: by the time a node is visited, all of its users have been.
  std::map<std::uint64_t, Visit, std::greater<>> waiting_;
  std::unordered_set<const TapeNode*> targets_;
  std::optional<std::unordered_set<const TapeNode*>> wanted_;
  std::unordered_map<const TapeNode*, std::uint64_t> first_users_;  // Their orders. Only for watchers.
  std::multimap<std::uint64_t, Report, std::greater<>> reports_;    // By the order of the leaf's first user.
  std::unordered_map<std::uint64_t, std::size_t> reported_;         // A leaf's place among the ends, by its order.
};

}  // namespace

void Tensor::backward(const Tensor& seed, const BackwardOptions& options) const {
  ops::node_of(*this, "backward");
  if (!tape_)
    fail<AutogradError>("backward: the tensor depends on nothing that requires a gradient, or was made under no_grad");
  Pass pass("backward", options.retain_graph, options.create_graph);
  pass.start(*this, seed);
  auto watchers = autograd::begin_watching();
  std::erase_if(watchers, [&](const auto& watcher) { return !pass.report_to(*watcher); });
  // Only after the whole walk, so that a pass that fails changes no gradient.
  for (const Visit& leaf : pass.run()) {
    TapeNode& node = *leaf.node;
    Tensor total;
    const std::scoped_lock lock(node.mutex);
    if (node.is_frozen) continue;
    if (!std::exchange(node.is_grad_spent, false) && node.grad) total = node.grad->get();
    add_to(total, leaf.gradient);
    if (node.grad) {
      node.grad->swap(total);
    } else {
      node.grad = std::make_shared<autograd::Variable>(total);
    }
  }
  std::for_each(watchers.rbegin(), watchers.rend(), [](const auto& watcher) { watcher->finish(); });
}

Tensors grad(const Tensors& outputs, const Tensors& inputs, const GradOptions& options) {
  if (!options.seeds.empty() && options.seeds.size() != outputs.size())
    fail<ValueError>("grad: there are ", options.seeds.size(), " seeds for ", outputs.size(), " outputs");
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) fail<AutogradError>("grad: input ", i, " does not require a gradient");
  }
  Pass pass("grad", options.retain_graph, options.create_graph);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    pass.start(outputs[i], options.seeds.empty() ? Tensor() : options.seeds[i]);
  pass.aim_at(inputs);
  std::map<const TapeNode*, Tensor> found;
  for (Visit& visit : pass.run()) found[visit.node.get()] = std::move(visit.gradient);
  Tensors gradients;
  for (const Tensor& input : inputs) {
    gradients.push_back(found[tape_of(input).get()]);
    if (!gradients.back().defined() && !options.allow_unused)
      fail<AutogradError>("grad: no output depends on input ", gradients.size() - 1,
                          "; pass allow_unused if that is meant");
  }
  return gradients;
}

}  // namespace frit
