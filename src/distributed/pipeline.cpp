#include "frit/distributed/pipeline.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "autograd/hooks.hpp"
#include "autograd/variable.hpp"
#include "core/control_characters.hpp"
#include "core/dtype.hpp"
#include "core/text.hpp"
#include "distributed/collectives.hpp"
#include "distributed/shared_faults.hpp"
#include "distributed/variables.hpp"
#include "frit/autocast.hpp"
#include "frit/distributed/data_parallel.hpp"
#include "frit/ops.hpp"
#include "frit/runtime.hpp"
#include "ops/recording/faults.hpp"
#include "train/ranks.hpp"

namespace frit::distributed {
namespace {

constexpr int pipeline_tag = 16000;

// While it lives the variables are leaves of their own, so that micro-batches reach neither `grad` nor hooks.
class StandIns {
 public:
  explicit StandIns(const std::vector<Parameter>& variables) : variables_(variables) {
    for (const Parameter& variable : variables) others_.push_back(variable.value().detach());
    for (std::size_t i = 0; i < variables.size(); ++i) others_[i].set_requires_grad(variables[i].requires_grad());
    swap();
  }
  StandIns(const StandIns&) = delete;
  StandIns& operator=(const StandIns&) = delete;
  ~StandIns() { swap(); }

 private:
  void swap() {
    for (std::size_t i = 0; i < variables_.size(); ++i) autograd::swap_value(variables_[i], others_[i]);
  }

  const std::vector<Parameter>& variables_;
  Tensors others_;
};

// For each variable, whether each stage uses it.
std::vector<std::vector<int>> find_users(const NamedParameters& variables, const Stage& stage, const Group& group) {
  std::set<std::shared_ptr<Tensor>> used;
  for (const Parameter& variable : stage.parameters) used.insert(detail::VariableAccess::variable(variable));
  for (const nn::Module* module : stage.modules) {
    if (module == nullptr) fail<ValueError>("Pipeline: one of the stage's modules is null");
    for (const auto& [name, variable] : variables_of(*module)) used.insert(detail::VariableAccess::variable(variable));
  }
  used.erase(nullptr);
  std::vector<int> own;
  for (const auto& [name, variable] : variables)
    own.push_back(static_cast<int>(used.erase(detail::VariableAccess::variable(variable))));
  if (!used.empty()) fail<ValueError>("Pipeline: the stage has parameters that are not the model's");
  const Tensor all = all_gather(asarray(own, Shape{std::ssize(own), 1}, {.device = Device()}), group, {.axis = 1});
  const std::vector<int> flags = all.to_vector<int>();
  std::vector<std::vector<int>> users;
  for (auto first = flags.begin(); first != flags.end(); first += group.size())
    users.emplace_back(first, first + group.size());
  return users;
}

}  // namespace

// One batch's way through this stage. Each step is flushed at once, since a neighbour waits for it.
class Pipeline::Schedule {
 public:
  Schedule(const Pipeline& pipeline, const Tensor& inputs)
      : pipeline_(pipeline), group_(pipeline.group_), inputs_(inputs), device_(inputs.device()) {
    if (inputs.ndim() == 0 || inputs.size(0) == 0)
      fail<ShapeError>("Pipeline: inputs of shape ", inputs.shape(), " have no examples");
    count_ = std::min(pipeline.micro_batches_, inputs.size(0));
    const auto held =
        std::ranges::find_if(pipeline.parameters_, [](auto& variable) { return !placement_now(variable).is_absent; });
    if (held != pipeline.parameters_.end()) device_ = held->device();
  }

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] Device device() const { return device_; }
  // It is invalid if anything that this stage has sent forward is.
  [[nodiscard]] const Tensor& witness() const { return witness_; }
  [[nodiscard]] bool is_last() const { return group_.rank() + 1 == group_.size(); }

  [[nodiscard]] Tensor part_of(const Tensor& batch, std::int64_t number) const {
    const Span rows = even_share(inputs_.size(0), number, count_);
    return batch[Slice{rows.begin, rows.end}];
  }

  // The model's output on the last stage, and otherwise what takes the gradient.
  [[nodiscard]] Tensor forward(std::int64_t number) const {
    const Tensor x =
        group_.rank() == 0 ? part_of(inputs_, number) : receive(group_.rank() - 1, group_, {pipeline_tag, device_});
    Tensor y = pipeline_.forward_(x);
    if (is_last()) return y;
    witness_ =
        ops::depending_on(witness_.defined() ? witness_ : zeros({0}, {bool_, device_}), ops::witnesses_of({y})[0]);
    return send(y, group_.rank() + 1, group_, {pipeline_tag, y.requires_grad() && is_grad_enabled()});
  }

  // The loss on the last stage. A stage runs only so far ahead as it takes the first gradient to come back.
  [[nodiscard]] Tensor alternate(const Tensor& targets, const LossFunction& function, const Tensor& scale) const {
    const std::int64_t ahead = group_.size() - 1 - group_.rank();
    Tensor total = zeros({}, {float32, device_});
    std::deque<Tensor> open;
    for (std::int64_t step = 0; step < count_ + ahead; ++step) {
      if (step < count_) {
        Tensor& end = open.emplace_back(forward(step));
        if (is_last()) {
          end = weighted_loss(end, part_of(targets, step), function);
          total = total + end.detach().to(device_);
        } else {
          eval();
        }
      }
      if (step < ahead) continue;
      if (const Tensor end = std::move(open.front()); end.requires_grad()) {
        const Autocast full_precision(std::nullopt);
        (is_last() ? end * scale.to(end.device()) : end).backward();
      }
      open.pop_front();
      eval();
    }
    return total;
  }

 private:
  [[nodiscard]] Tensor weighted_loss(const Tensor& output, const Tensor& targets, const LossFunction& function) const {
    const Tensor loss = function(output, targets);
    if (loss.numel() != 1) fail<ShapeError>("Pipeline: the loss has shape ", loss.shape(), ", not one element");
    const double weight = static_cast<double>(targets.size(0)) / static_cast<double>(inputs_.size(0));
    return reshape(loss, {}).to(widened(loss.dtype())) * weight;
  }

  const Pipeline& pipeline_;
  const Group& group_;
  const Tensor& inputs_;
  Device device_;
  std::int64_t count_ = 1;
  mutable Tensor witness_;
};

Pipeline::Pipeline(nn::Module& model, Stage stage, const Group& group, const PipelineOptions& options)
    : group_(group),
      micro_batches_(options.micro_batches.value_or(group.size() == 1 ? 1 : 4 * group.size())),
      scaler_(options.scaler),
      parameters_(model.parameters()) {
  if (!stage.forward) fail<ValueError>("Pipeline: the stage has no forward function");
  if (micro_batches_ < 1) fail<ValueError>("Pipeline: micro_batches ", micro_batches_, " is not positive");
  const NamedParameters variables = variables_of(model);
  for (const auto& [name, variable] : variables) require_not_averaged("Pipeline", variable);
  const std::vector<std::vector<int>> users = find_users(variables, stage, group);
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (std::ranges::count(users[i], 1) == 0)
      fail<ValueError>("Pipeline: no stage uses ", without_controls(variables[i].first));
  }
  forward_ = std::move(stage.forward);
  if (group.size() == 1) return;
  std::map<std::vector<int>, Group> holders;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (std::ranges::count(users[i], 1) == 0) continue;  // Every stage keeps such a buffer.
    const Parameter& variable = variables[i].second;
    Placement placement = placement_now(variable);
    placement.split_over.push_back(Communicator::of(group));
    placement.is_absent = users[i][group.rank()] == 0;
    placement.counts = std::ranges::find(users[i], 1) - users[i].begin() == group.rank();
    if (placement.is_absent) placement.region.flat = Span{};
    if (std::ranges::count(users[i], 1) > 1) {
      if (!holders.contains(users[i])) holders.emplace(users[i], group.split(users[i][group.rank()]));
      if (const Group& tied = holders.at(users[i]); !placement.is_absent) {
        variable.assign(broadcast(variable.value().detach(), 0, tied));
        if (i < parameters_.size()) tied_.push_back({variable, tied});
      }
    }
    const Tensor value = placement.is_absent ? zeros({0}, {variable.dtype(), variable.device()}) : variable.value();
    autograd::place(variable, std::move(placement), value);
  }
}

Tensor Pipeline::loss(const Tensor& inputs, const Tensor& targets, const LossFunction& function) const {
  const Schedule schedule(*this, inputs);
  if (targets.ndim() == 0 || targets.size(0) != inputs.size(0))
    fail<ShapeError>("Pipeline: inputs ", inputs.shape(), " and targets ", targets.shape(), " are not one batch");
  if (group_.size() == 1 && micro_batches_ == 1) return function(forward_(inputs), targets);
  optim::GradScaler* const scaler = scaler_ != nullptr ? scaler_ : train::active_scaler();
  Tensor scale = ones({}, {float32, schedule.device()});
  if (scaler != nullptr) scale = scaler->scale(scale);
  const auto found = std::make_shared<Tensors>();
  // A sharded stage is gathered once. Its gradients are scattered only in `backward`, when each rank's weight is known.
  const SavedTensorHooks::Pack users_hook = autograd::current_pack();
  const WholeVariables whole(parameters_);
  Tensor total;
  {
    const SavedTensorHooks without_gathering_again(users_hook);
    const StandIns stand_ins(parameters_);
    const NoSync later;
    total = schedule.alternate(targets, function, scale);
    for (const auto& [variable, holders] : tied_) {
      if (!is_grad_enabled() || !variable.requires_grad()) continue;
      const Tensor own = variable.grad().defined() ? variable.grad() : zeros_like(variable.value().detach());
      variable.set_grad(reduced("the gradient of a tied parameter", own, ReduceOp::Sum, holders));
    }
    for (const Parameter& variable : parameters_) found->push_back(variable.grad());
  }
  if (group_.size() > 1) {
    Tensors results = *found;
    results.insert(results.end(), {total, schedule.witness()});
    total = ops::depending_on(broadcast_from("a pipeline's loss", total.to(float32), group_.size() - 1, group_),
                              shared_witness(results, total.device(), group_));
  }
  // If any stage has met a bad index, no stage updates.
  const auto hand_over = [found, scale = ops::depending_on(scale, total)](const Tensors& seeds) {
    if (found->empty()) fail<AutogradError>("backward: a pipeline's loss hands its gradients over only once");
    Tensors gradients = std::exchange(*found, {});
    for (Tensor& gradient : gradients) {
      if (gradient.defined()) gradient = gradient * (seeds[0] / scale).to(gradient.device());
    }
    return gradients;
  };
  return autograd::joint_gradient("Pipeline", {total}, {parameters_.begin(), parameters_.end()}, hand_over)[0];
}

Tensor Pipeline::operator()(const Tensor& inputs) const {
  const NoGrad guard;
  const Schedule schedule(*this, inputs);
  if (group_.size() == 1 && micro_batches_ == 1) return forward_(inputs);
  const WholeVariables whole(parameters_);
  Tensors outputs;
  for (std::int64_t number = 0; number < schedule.count(); ++number)
    eval(outputs.emplace_back(schedule.forward(number)));
  Tensor output =
      schedule.is_last() ? concat(outputs) : receive(group_.size() - 1, group_, {pipeline_tag, schedule.device()});
  for (int rank = 0; schedule.is_last() && rank < group_.rank(); ++rank) send(output, rank, group_, {pipeline_tag});
  if (group_.size() > 1)
    output = ops::depending_on(output, shared_witness({output, schedule.witness()}, output.device(), group_));
  eval();
  return output;
}

}  // namespace frit::distributed
