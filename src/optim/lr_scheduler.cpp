// As in PyTorch, the step, cosine, linear and plateau schedules change the rate that they find, so they combine with
// each other and with changes by hand.
#include "frit/lr_scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/text.hpp"
#include "optim/state.hpp"

namespace frit::optim {
namespace {

using std::numbers::pi;

constexpr double infinity = std::numeric_limits<double>::infinity();

void require_positive(std::string_view op, std::string_view name, double value) {
  if (!std::isfinite(value) || value <= 0) fail<ValueError>(op, ": ", name, " ", value, " is not a positive number");
}

void require_within(std::string_view op, std::string_view name, double value, double most = infinity) {
  if (value >= 0 && value <= most && value < infinity) return;
  fail<ValueError>(op, ": ", name, " ", value,
                   most < infinity ? text(" is not between 0 and ", most) : " is not 0 or more");
}

std::vector<double> for_each_group(std::string_view op, std::string_view name, const PerGroup& given,
                                   const Optimizer& optimizer) {
  const std::size_t groups = optimizer.param_groups().size();
  if (given.values.size() != 1 && given.values.size() != groups)
    fail<ValueError>(op, ": ", name, " has ", given.values.size(), " values for ", groups, " parameter groups");
  for (const double value : given.values) require_within(op, name, value);
  return given.values.size() == groups ? given.values : std::vector(groups, given.values[0]);
}

// One cycle has rates of its own, and they are the initial ones for any schedule that follows it.
Optimizer& with_cycle_start(Optimizer& optimizer, const PerGroup& max_lr, std::int64_t total_steps,
                            const OneCycleLROptions& options) {
  constexpr std::string_view op = "OneCycleLR";
  require_positive(op, "total_steps", static_cast<double>(total_steps));
  require_within(op, "pct_start", options.pct_start, 1);
  require_positive(op, "div_factor", options.div_factor);
  require_positive(op, "final_div_factor", options.final_div_factor);
  for_each_group(op, "base_momentum", options.base_momentum, optimizer);
  for_each_group(op, "max_momentum", options.max_momentum, optimizer);
  const std::vector<double> rates = for_each_group(op, "max_lr", max_lr, optimizer);
  for (const ParamGroup& group : optimizer.param_groups()) {
    if (options.cycle_momentum && !group.options.contains("momentum") && !group.options.contains("beta1"))
      fail<ValueError>(op, ": the optimizer has neither momentum nor betas; turn cycle_momentum off");
  }
  for (std::size_t i = 0; i < rates.size(); ++i)
    optimizer.param_groups()[i].options[initial_rate] = rates[i] / options.div_factor;
  return optimizer;
}

}  // namespace

LRScheduler::LRScheduler(Optimizer& optimizer) : optimizer_(&optimizer) {
  for (ParamGroup& group : optimizer.param_groups()) {
    if (!group.options.contains("lr")) fail<ValueError>("scheduler: the optimizer has no learning rate");
    last_rates_.push_back(group.options["lr"]);
    base_rates_.push_back(group.options.try_emplace(initial_rate, last_rates_.back()).first->second);
  }
}

void LRScheduler::move_to(std::int64_t epoch, bool from_base) {
  std::vector<ParamGroup>& groups = optimizer_->param_groups();
  if (groups.size() != base_rates_.size())
    fail<ValueError>("scheduler: it was made for ", base_rates_.size(), " parameter groups, but the optimizer now has ",
                     groups.size(), "; make it after the last add_param_group");
  std::vector<Hyperparameters> next;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    Hyperparameters& options = next.emplace_back(groups[i].options);
    if (from_base) options["lr"] = base_rates_[i];
    adjust(options, i, epoch);
    require_within("scheduler", "the rate", options["lr"]);
  }
  for (std::size_t i = 0; i < groups.size(); ++i) {
    groups[i].options.swap(next[i]);
    last_rates_[i] = groups[i].options["lr"];
  }
  last_epoch_ = epoch;
}

void LRScheduler::start() { move_to(0, false); }
void LRScheduler::step() { move_to(last_epoch_ + 1, false); }

StateDict LRScheduler::state_dict() const {
  return {{"last_epoch", stored(last_epoch_)}, {"base_lrs", stored(base_rates_)}, {"_last_lr", stored(last_rates_)}};
}

void LRScheduler::load_state_dict(const StateDict& state) {
  std::string problems = differences(state, state_dict());
  for (const auto& [name, value] : state) {
    const double epoch = problems.empty() && name.ends_with("last_epoch") ? value.item<double>() : 0;
    if (std::isnan(epoch) || epoch < -1 || epoch >= 0x1p62) problems += text("\n  ", name, " is not a count");
  }
  if (!problems.empty()) fail<ValueError>("load_state_dict: the state does not fit the schedule:", problems);
  last_epoch_ = state.at("last_epoch").item<std::int64_t>();
  base_rates_ = state.at("base_lrs").to_vector<double>();
  last_rates_ = state.at("_last_lr").to_vector<double>();
}

StepLR::StepLR(Optimizer& optimizer, std::int64_t step_size, double gamma)
    : LRScheduler(optimizer), step_size_(step_size), gamma_(gamma) {
  require_positive("StepLR", "step_size", static_cast<double>(step_size));
  require_within("StepLR", "gamma", gamma);
  start();
}

void StepLR::adjust(Hyperparameters& options, std::size_t, std::int64_t epoch) {
  if (epoch > 0 && epoch % step_size_ == 0) options["lr"] *= gamma_;
}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, std::int64_t t_max, double eta_min)
    : LRScheduler(optimizer), t_max_(t_max), eta_min_(eta_min) {
  require_positive("CosineAnnealingLR", "T_max", static_cast<double>(t_max));
  require_within("CosineAnnealingLR", "eta_min", eta_min);
  start();
}

void CosineAnnealingLR::adjust(Hyperparameters& options, std::size_t group, std::int64_t epoch) {
  // (1 + cos(x)) / 2 as a squared sine, which keeps its digits near the bottom however long the schedule is.
  const auto height = [&](std::int64_t at) {
    const std::int64_t to_bottom = at / t_max_ % 2 == 0 ? t_max_ - at % t_max_ : at % t_max_;
    return std::pow(std::sin(pi / 2 * static_cast<double>(to_bottom) / static_cast<double>(t_max_)), 2);
  };
  if (epoch <= 0) return;
  double& rate = options["lr"];
  if (const double before = height(epoch - 1); before == 0) {
    rate += (base_lr(group) - eta_min_) * height(epoch);
  } else {
    rate = (rate - eta_min_) * (height(epoch) / before) + eta_min_;
  }
  rate = std::max(rate, 0.0);
}

LinearLR::LinearLR(Optimizer& optimizer, const LinearLROptions& options) : LRScheduler(optimizer), options_(options) {
  require_positive("LinearLR", "start_factor", options.start_factor);
  require_within("LinearLR", "start_factor", options.start_factor, 1);
  require_within("LinearLR", "end_factor", options.end_factor, 1);
  if (options.total_iters < 0) fail<ValueError>("LinearLR: total_iters ", options.total_iters, " is negative");
  start();
}

void LinearLR::adjust(Hyperparameters& options, std::size_t, std::int64_t epoch) {
  const auto factor = [&](std::int64_t at) {
    return std::lerp(options_.start_factor, options_.end_factor,
                     static_cast<double>(at) / static_cast<double>(options_.total_iters));
  };
  if (epoch == 0) options["lr"] *= options_.start_factor;
  if (epoch > 0 && epoch <= options_.total_iters) options["lr"] *= factor(epoch) / factor(epoch - 1);
}

LambdaLR::LambdaLR(Optimizer& optimizer, const Factor& factor)
    : LambdaLR(optimizer, std::vector(optimizer.param_groups().size(), factor)) {}

LambdaLR::LambdaLR(Optimizer& optimizer, std::vector<Factor> factors)
    : LRScheduler(optimizer), factors_(std::move(factors)) {
  if (factors_.size() != optimizer.param_groups().size())
    fail<ValueError>("LambdaLR: there are ", factors_.size(), " functions for ", optimizer.param_groups().size(),
                     " parameter groups");
  if (std::ranges::any_of(factors_, std::logical_not())) fail<ValueError>("LambdaLR: a function is empty");
  start();
}

void LambdaLR::adjust(Hyperparameters& options, std::size_t group, std::int64_t epoch) {
  options["lr"] = base_lr(group) * factors_[group](epoch);
}

OneCycleLR::OneCycleLR(Optimizer& optimizer, const PerGroup& max_lr, std::int64_t total_steps,
                       const OneCycleLROptions& options)
    : LRScheduler(with_cycle_start(optimizer, max_lr, total_steps, options)),
      total_steps_(total_steps),
      options_(options) {
  max_rates_ = for_each_group("OneCycleLR", "max_lr", max_lr, optimizer);
  options_.base_momentum = for_each_group("OneCycleLR", "base_momentum", options.base_momentum, optimizer);
  options_.max_momentum = for_each_group("OneCycleLR", "max_momentum", options.max_momentum, optimizer);
  start();
}

void OneCycleLR::adjust(Hyperparameters& options, std::size_t group, std::int64_t epoch) {
  if (epoch > total_steps_)
    fail<ValueError>("OneCycleLR: step ", epoch, " is beyond its ", total_steps_, " total_steps");
  struct Corner {
    double step, rate, momentum;
  };
  const double rise = options_.pct_start * static_cast<double>(total_steps_);
  const double high = options_.max_momentum.values[group];
  std::vector<Corner> corners{{0, base_lr(group), high},
                              {rise - 1, max_rates_[group], options_.base_momentum.values[group]}};
  if (options_.three_phase) corners.push_back({2 * rise - 2, base_lr(group), high});
  corners.push_back({static_cast<double>(total_steps_ - 1), base_lr(group) / options_.final_div_factor, high});

  const auto now = static_cast<double>(epoch);
  const auto to =
      std::find_if(corners.begin() + 1, corners.end() - 1, [&](const Corner& corner) { return now <= corner.step; });
  const Corner& from = *(to - 1);
  double share = to->step > from.step ? (now - from.step) / (to->step - from.step) : 1;
  if (options_.anneal_strategy == Anneal::Cos) share = (1 - std::cos(pi * share)) / 2;
  // The step after the last lies beyond the last corner, where a line may have passed zero.
  options["lr"] = std::max(std::lerp(from.rate, to->rate, share), 0.0);
  if (options_.cycle_momentum)
    options[options.contains("beta1") ? "beta1" : "momentum"] = std::lerp(from.momentum, to->momentum, share);
}

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options)
    : LRScheduler(optimizer), options_(options), best_(options.mode == Mode::Min ? infinity : -infinity) {
  constexpr std::string_view op = "ReduceLROnPlateau";
  if (std::isnan(options.factor) || options.factor < 0 || options.factor >= 1)
    fail<ValueError>(op, ": factor ", options.factor, " is outside [0, 1)");
  require_within(op, "patience", static_cast<double>(options.patience));
  require_within(op, "cooldown", static_cast<double>(options.cooldown));
  require_within(op, "threshold", options.threshold);
  require_within(op, "eps", options.eps);
  options_.min_lr = for_each_group(op, "min_lr", options.min_lr, optimizer);
}

void ReduceLROnPlateau::step() { fail<ValueError>("ReduceLROnPlateau: step needs a metric"); }

void ReduceLROnPlateau::step(double metric) {
  const double sign = options_.mode == Mode::Max ? 1 : -1;
  const double margin = sign * options_.threshold;
  const double bar = options_.threshold_mode == ThresholdMode::Rel ? best_ * (1 + margin) : best_ + margin;
  const bool is_better = sign * metric > sign * bar;
  if (is_better) best_ = metric;
  bad_epochs_ = is_better || cooldown_ > 0 ? 0 : bad_epochs_ + 1;
  if (cooldown_ > 0) --cooldown_;
  LRScheduler::step();
  if (bad_epochs_ <= options_.patience) return;
  cooldown_ = options_.cooldown;
  bad_epochs_ = 0;
}

void ReduceLROnPlateau::adjust(Hyperparameters& options, std::size_t group, std::int64_t) {
  double& rate = options["lr"];
  const double reduced = std::max(rate * options_.factor, options_.min_lr.values[group]);
  if (bad_epochs_ > options_.patience && rate - reduced > options_.eps) rate = reduced;
}

StateDict ReduceLROnPlateau::state_dict() const {
  StateDict state = LRScheduler::state_dict();
  state.insert(
      {{"best", stored(best_)}, {"num_bad_epochs", stored(bad_epochs_)}, {"cooldown_counter", stored(cooldown_)}});
  return state;
}

void ReduceLROnPlateau::load_state_dict(const StateDict& state) {
  LRScheduler::load_state_dict(state);
  best_ = state.at("best").item<double>();
  bad_epochs_ = state.at("num_bad_epochs").item<std::int64_t>();
  cooldown_ = state.at("cooldown_counter").item<std::int64_t>();
}

SequentialLR::SequentialLR(Optimizer& optimizer, std::vector<std::reference_wrapper<LRScheduler>> schedulers,
                           std::vector<std::int64_t> milestones)
    : LRScheduler(optimizer), schedulers_(std::move(schedulers)), milestones_(std::move(milestones)) {
  if (schedulers_.size() != milestones_.size() + 1)
    fail<ValueError>("SequentialLR: ", schedulers_.size(), " schedules do not have ", milestones_.size(),
                     " milestones between them");
  if (!std::ranges::is_sorted(milestones_) || (!milestones_.empty() && milestones_[0] < 0))
    fail<ValueError>("SequentialLR: the milestones must rise from 0 or more");
  for (const LRScheduler& part : schedulers_) {
    if (part.optimizer_ != &optimizer || part.base_rates_.size() != base_rates_.size())
      fail<ValueError>("SequentialLR: a schedule belongs to another optimizer, or to other parameter groups");
    if (dynamic_cast<const ReduceLROnPlateau*>(&part) != nullptr)
      fail<ValueError>("SequentialLR: ReduceLROnPlateau needs a metric; step it beside the others");
  }
  move_to(0, true);
}

void SequentialLR::adjust(Hyperparameters& options, std::size_t group, std::int64_t epoch) {
  const auto passed = std::ranges::upper_bound(milestones_, epoch) - milestones_.begin();
  LRScheduler& part = schedulers_[passed];
  const std::int64_t own_epoch = epoch - (passed > 0 ? milestones_[passed - 1] : 0);
  if (own_epoch == 0 && passed > 0) options["lr"] = part.base_lr(group);
  part.adjust(options, group, own_epoch);
  part.last_epoch_ = own_epoch;
  part.last_rates_[group] = options["lr"];
}

StateDict SequentialLR::state_dict() const {
  StateDict state = LRScheduler::state_dict();
  for (std::size_t i = 0; i < schedulers_.size(); ++i)
    insert_under(state, text("_schedulers.", i, "."), schedulers_[i].get().state_dict());
  return state;
}

void SequentialLR::load_state_dict(const StateDict& state) {
  LRScheduler::load_state_dict(state);
  StateDict parts = state;
  for (std::size_t i = 0; i < schedulers_.size(); ++i)
    schedulers_[i].get().load_state_dict(take_under(parts, text("_schedulers.", i, ".")));
}

}  // namespace frit::optim
