#include "frit/trainer.hpp"

#include <atomic>
#include <cmath>

#include "autograd/hooks.hpp"
#include "core/control_characters.hpp"
#include "core/dtype.hpp"
#include "core/scoped_value.hpp"
#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "frit/distributions.hpp"
#include "frit/io.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/progress.hpp"
#include "frit/runtime.hpp"
#include "frit/tensorboard.hpp"
#include "io/file.hpp"
#include "nn/evaluation_mode.hpp"
#include "train/batches.hpp"
#include "train/checkpoint.hpp"
#include "train/figures.hpp"
#include "train/options.hpp"
#include "train/ranks.hpp"

namespace frit {
namespace {

namespace fs = std::filesystem;
using data::DataLoader;
using train::Batches;
using train::Position;

// Sums in float32 move to the host's doubles before they lose digits.
constexpr std::int64_t most_unread_batches = 1000;

// A file that cannot be written is an error now, not after the first epoch.
void check_writable(const fs::path& path) {
  if (path.empty()) return;
  io::make_folder("Trainer", path.parent_path());
  const io::ReplacedFile trial("Trainer", path);
}

double weight_of(const BatchLoss& result, std::int64_t examples) {
  if (!result.loss.defined() || result.loss.numel() != 1 || !is_floating(result.loss.dtype()))
    fail<ValueError>("Trainer: the loss must be one floating-point number, the mean over the batch");
  const double weight = result.weight.value_or(static_cast<double>(examples));
  if (!(weight > 0) || std::isinf(weight))
    fail<ValueError>("Trainer: a batch has the weight ", weight, ", which is not a positive number");
  return weight;
}

}  // namespace

class Trainer::Loop {
 public:
  Loop(std::function<BatchLoss(const data::Batch&)> loss, nn::Module& model, optim::Optimizer& optimizer,
       TrainerOptions options)
      : loss_(std::move(loss)),
        options_(std::move(options)),
        run_{&model, &optimizer, options_.step_scheduler, options_.epoch_scheduler} {
    train::check_options(options_, optimizer);
    if (options_.autocast == float16) run_.scaler.emplace();
  }

  FitResult fit(DataLoader* training, std::int64_t batches, DataLoader* validation) {
    if (std::exchange(is_fitting_, true)) fail<ValueError>("Trainer: fit is running already");
    const std::unique_ptr<Loop, void (*)(Loop*)> at_exit(this, [](Loop* loop) { loop->leave_fit(); });
    prepare(training, batches, validation);
    const GradMode gradients(true);
    if (!run_.model->training()) run_.model->train();
    bool interrupted = false;
    while (here().epoch() < options_.epochs && !is_out_of_patience() && !interrupted) {
      interrupted = !train_epoch(training) || !finish_epoch(validation);
      write_checkpoint();
    }
    return {.history = here().history,
            .best_epoch = best_epoch_,
            .steps = here().step,
            .stopped_early = is_out_of_patience() && here().epoch() < options_.epochs,
            .interrupted = interrupted};
  }

  // Nothing if it is `stoppable`, and has been stopped.
  std::optional<Metrics> evaluate(DataLoader& loader, const std::optional<data::LoaderState>& start, bool stoppable) {
    const std::int64_t count = loader.size();
    if (count == 0) fail<ValueError>("Trainer: the loader to evaluate on has no batches");
    world_ = train::world_of(*run_.model);
    const nn::EvaluationMode mode(*run_.model);
    const NoGrad guard;
    ProgressBar bar("validation", count, {.unit = "batches", .enabled = options_.progress && is_first_rank()});
    Batches batches(&loader, start, 0);
    train::Meter meter;
    train::Totals totals;
    for (std::int64_t done = 1; done <= count; ++done) {
      if (stoppable && must_stop()) return std::nullopt;
      forward(batches.next(), meter);
      eval();
      if (done % most_unread_batches == 0 || done == count) totals.add(meter.read());
      bar.update(done);
    }
    return totals.over(world_.get()).means();
  }

  void save(const fs::path& path) const { train::save_checkpoint(run_, path); }

  void load(const fs::path& path) {
    if (is_fitting_) fail<ValueError>("Trainer: a checkpoint cannot be loaded while fit is running");
    train::load_checkpoint(run_, path, [](const Position&) {});
    has_started_ = true;
  }

  std::atomic<bool> stop_requested = false;
  static_assert(std::atomic<bool>::is_always_lock_free);

 private:
  Position& here() { return run_.position; }
  [[nodiscard]] bool is_first_rank() const { return !world_ || world_->rank() == 0; }

  // All ranks stop at the same step, whichever was told to.
  [[nodiscard]] bool must_stop() const {
    const bool own = stop_requested;
    return world_ ? world_->max(full({}, own, {bool_, Device()})).item<bool>() : own;
  }

  void leave_fit() {
    is_fitting_ = false;
    stop_requested = false;
    events_.reset();
  }

  void prepare(DataLoader* training, std::int64_t batches, DataLoader* validation) {
    if (batches < 1) fail<ValueError>("Trainer: there are no batches to train on");
    if (validation != nullptr && validation->size() == 0)
      fail<ValueError>("Trainer: there are no batches to validate on");
    monitor_ = !options_.monitor.empty() ? options_.monitor : validation != nullptr ? "val_loss" : "loss";
    if (validation == nullptr && monitor_.starts_with("val_"))
      fail<ValueError>("Trainer: it monitors '", without_controls(monitor_), "', but fit has no validation loader");
    world_ = train::world_of(*run_.model);
    check_writable(options_.checkpoint);
    check_writable(options_.best_weights);
    const auto check_epoch = [&](const Position& position) {
      if (position.batches == 0 || (position.batches == batches && position.accumulate == options_.accumulate)) return;
      fail<ValueError>("the run so far had ", position.batches, " batches in an epoch and ", position.accumulate,
                       " in a step, not ", batches, " and ", options_.accumulate);
    };
    std::error_code unreadable;
    if (!has_started_ && !options_.checkpoint.empty() && (fs::exists(options_.checkpoint, unreadable) || unreadable))
      train::load_checkpoint(run_, options_.checkpoint, check_epoch);
    check_epoch(here());
    has_started_ = true;
    here().batches = batches;
    here().accumulate = options_.accumulate;
    if (training != nullptr) {
      data::LoaderState start = here().training.value_or(training->state());
      if (here().batch == 0) start.order = training->state().order;
      here().training = start;
    }
    if (validation != nullptr && !here().validation) here().validation = validation->state();
    best_epoch_.reset();
    for (std::int64_t epoch = 1; epoch <= here().epoch(); ++epoch) rank(epoch);
    if (!options_.log_dir.empty() && is_first_rank())
      events_.emplace(options_.log_dir, SummaryWriterOptions{here().step + 1});
  }

  // The loss and the batch's weight.
  std::pair<Tensor, double> forward(const Batches::Item& item, train::Meter& meter) {
    const BatchLoss result = [&] {
      const Autocast precision(options_.autocast);
      const ScopedValue scaler(train::active_scaler(), run_.scaler ? &*run_.scaler : nullptr);
      return loss_(item.batch);
    }();
    const double weight = item.examples == 0 ? 0 : weight_of(result, item.examples);
    meter.add(result, weight);
    return {result.loss, weight};
  }

  [[nodiscard]] std::vector<Parameter> parameters() const {
    std::vector<Parameter> all;
    for (const optim::ParamGroup& group : run_.optimizer->param_groups())
      all.insert(all.end(), group.params.begin(), group.params.end());
    return all;
  }

  // Leaves the gradients of the weighted mean over `count` batches.
  void accumulate(Batches& batches, std::int64_t count) {
    run_.optimizer->zero_grad();
    double expected = 0;  // The total weight, if all batches are like the first.
    double total = 0;
    Tensor expected_of_ranks;
    for (std::int64_t i = 0; i < count; ++i) {
      if (i > 0) eval();
      auto [loss, weight] = forward(batches.next(), here().unread);
      if (i == 0) expected = weight * static_cast<double>(count);
      total += weight;
      if (i == 0 && world_) expected_of_ranks = mean_over_ranks(expected, loss);
      if (count > 1 || world_) loss = world_ ? loss * (weight / expected_of_ranks) : loss * (weight / expected);
      const ScopedValue local(autograd::skips_watchers(), i + 1 < count);
      (run_.scaler ? run_.scaler->scale(loss) : loss).backward();
    }
    if (world_ ? count == 1 : total == expected) return;
    const Tensor factor = world_ ? expected_of_ranks / mean_over_ranks(total, expected_of_ranks) : Tensor();
    for (const Parameter& parameter : parameters()) {
      const Tensor gradient = parameter.grad();
      if (!gradient.defined()) continue;
      parameter.set_grad(world_ ? (gradient * factor.to(gradient.device())).to(gradient.dtype())
                                : gradient * (expected / total));
    }
  }

  // Ranks average their gradients, so each weighs its own against this. It is a tensor, so that nothing waits.
  [[nodiscard]] Tensor mean_over_ranks(double weight, const Tensor& like) const {
    return world_->sum(full({}, weight, {widened(like.dtype()), like.device()})) / world_->size();
  }

  void step() {
    optim::Optimizer& optimizer = *run_.optimizer;
    // A copy, so that a step that raises does not leave the scaler believing that it has unscaled.
    std::optional<optim::GradScaler> scaler = run_.scaler;
    if (scaler) scaler->unscale(optimizer);
    if (options_.max_grad_norm) optim::clip_grad_norm(parameters(), *options_.max_grad_norm);
    if (has_rate()) here().last_rate = optimizer.lr();
    if (scaler) {
      scaler->step(optimizer);
      scaler->update();
      run_.scaler = std::move(scaler);
    } else {
      optimizer.step();
    }
    if (run_.step_scheduler != nullptr) run_.step_scheduler->step();
  }

  // False if it has been stopped.
  bool train_epoch(DataLoader* loader) {
    Position& position = here();
    if (position.batch == position.batches) return true;
    if (must_stop()) return false;
    ProgressBar bar(text("epoch ", position.epoch() + 1, "/", options_.epochs), position.batches,
                    {.unit = "batches", .initial = position.batch, .enabled = options_.progress && is_first_rank()});
    if (loader != nullptr && loader->size() != position.batches)
      fail<ValueError>("Trainer: the epochs so far had ", position.batches, " batches, not ", loader->size());
    Batches batches(loader, position.training, position.batch);
    if (loader != nullptr && position.training) position.training->order = loader->state().order;
    while (true) {
      const std::int64_t count = std::min(options_.accumulate, position.batches - position.batch);
      const train::Meter before = position.unread;
      try {
        accumulate(batches, count);
        step();
      } catch (...) {
        position.unread = before;  // Another `fit` repeats these batches.
        position.unread.drop_invalid();
        throw;
      }
      position.batch += count;
      ++position.step;
      const bool is_last = position.batch == position.batches;
      const bool ends_run = is_last && position.epoch() + 1 == options_.epochs;
      const bool logs = position.step % options_.log_every == 0 || position.step == 1 || ends_run;
      if (logs || is_last || position.step % most_unread_batches == 0) position.read_metrics(world_.get());
      if (logs) log(bar);
      bar.update(position.batch);
      if (is_last) return true;
      if (must_stop()) return false;
      if (options_.checkpoint_every > 0 && position.step % options_.checkpoint_every == 0) write_checkpoint();
    }
  }

  [[nodiscard]] bool has_rate() const {
    const auto& groups = run_.optimizer->param_groups();
    return !groups.empty() && groups[0].options.contains("lr");
  }

  Metrics with_rate(Metrics metrics) {
    if (has_rate()) metrics["lr"] = here().last_rate;
    return metrics;
  }

  void write_events(std::string_view section, const Metrics& metrics) {
    for (const auto& [name, value] : metrics) {
      if (events_) events_->add_scalar(text(section, "/", name), value, run_.position.step);
    }
  }

  void log(ProgressBar& bar) {
    const Metrics metrics = with_rate(std::exchange(here().since_log, {}).means());
    write_events("step", metrics);
    bar.set_note("loss " + train::rounded(metrics.at("loss"), 4));
    if (!options_.on_log) return;
    bar.clear();
    options_.on_log({here().epoch() + 1, here().step, metrics});
  }

  // Runs `work`, which leaves the run fit to be saved, and keeps the epoch's training if it raises.
  template <class Work>
  auto saving_on_error(Work work) {
    try {
      return work();
    } catch (const DeviceLost&) {
      throw;
    } catch (...) {
      if (!world_) write_checkpoint();  // One rank cannot save alone.
      throw;
    }
  }

  // Nothing if it has been stopped.
  std::optional<Metrics> epoch_metrics(DataLoader* validation) {
    Metrics metrics = with_rate(here().since_epoch.means());
    if (validation != nullptr) {
      const random::Generator::State before = random::Generator().state();
      const std::optional<Metrics> found = evaluate(*validation, here().validation, true);
      if (!found) {
        random::Generator().set_state(before);  // The next `fit` repeats the validation.
        return std::nullopt;
      }
      for (const auto& [name, value] : *found) metrics["val_" + name] = value;
    }
    if (metrics.contains(monitor_)) return metrics;
    std::string names;
    for (const auto& [name, value] : metrics) append_item(names, name);
    fail<ValueError>(without_controls(text("Trainer: it monitors '", monitor_, "', but the metrics are ", names)));
  }

  // False if it has been stopped.
  bool finish_epoch(DataLoader* validation) {
    const std::optional<Metrics> metrics = saving_on_error([&] { return epoch_metrics(validation); });
    if (!metrics) return false;
    const double score = metrics->at(monitor_);
    // Before the checkpoint, which would otherwise name a best epoch that no file holds.
    if (!options_.best_weights.empty() && is_better(score)) {
      const StateDict weights = world_ ? train::whole_state(*run_.model, is_first_rank()) : run_.model->state_dict();
      if (is_first_rank()) frit::save(weights, options_.best_weights);
    }
    write_events("epoch", *metrics);
    if (optim::ReduceLROnPlateau* plateau = train::as_plateau(run_.epoch_scheduler)) {
      plateau->step(score);
    } else if (run_.epoch_scheduler != nullptr) {
      run_.epoch_scheduler->step();
    }
    Position& position = here();
    position.history.push_back(*metrics);
    position.batch = 0;
    position.since_epoch = {};
    if (position.training) ++position.training->epoch;
    if (position.validation) ++position.validation->epoch;
    rank(position.epoch());
    if (options_.on_epoch) saving_on_error([&] { options_.on_epoch({position.epoch(), position.step, *metrics}); });
    return true;
  }

  [[nodiscard]] bool is_better(double score) const {
    if (!best_epoch_) return !std::isnan(score);
    const double best = run_.position.history[*best_epoch_ - 1].at(monitor_);
    return (options_.mode == optim::Mode::Min ? best - score : score - best) > options_.min_delta;
  }

  void rank(std::int64_t epoch) {
    const Metrics& metrics = here().history[epoch - 1];
    if (metrics.contains(monitor_) && is_better(metrics.at(monitor_))) best_epoch_ = epoch;
  }

  [[nodiscard]] bool is_out_of_patience() const {
    return options_.patience && run_.position.epoch() - best_epoch_.value_or(0) >= *options_.patience;
  }

  void write_checkpoint() const {
    if (!options_.checkpoint.empty()) save(options_.checkpoint);
  }

  std::function<BatchLoss(const data::Batch&)> loss_;
  TrainerOptions options_;
  train::Run run_;
  std::shared_ptr<const autograd::Ranks> world_;  // Null if only this process has the model.
  std::string monitor_;
  std::optional<std::int64_t> best_epoch_;  // Follows from the history.
  std::optional<SummaryWriter> events_;
  bool has_started_ = false;
  bool is_fitting_ = false;
};

Trainer::Trainer(nn::Module& model, optim::Optimizer& optimizer, TrainerOptions options,
                 std::function<BatchLoss(const data::Batch&)> loss)
    : loop_(std::make_unique<Loop>(std::move(loss), model, optimizer, std::move(options))) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

FitResult Trainer::fit(DataLoader& training) { return loop_->fit(&training, training.size(), nullptr); }
FitResult Trainer::fit(DataLoader& training, DataLoader& validation) {
  return loop_->fit(&training, training.size(), &validation);
}
FitResult Trainer::fit(std::int64_t batches) { return loop_->fit(nullptr, batches, nullptr); }
FitResult Trainer::fit(std::int64_t batches, DataLoader& validation) {
  return loop_->fit(nullptr, batches, &validation);
}

Metrics Trainer::evaluate(DataLoader& loader) {
  return loop_->evaluate(loader, std::nullopt, false).value_or(Metrics());
}

void Trainer::stop() noexcept { loop_->stop_requested = true; }
void Trainer::save_checkpoint(const fs::path& path) const { loop_->save(path); }
void Trainer::load_checkpoint(const fs::path& path) { loop_->load(path); }

}  // namespace frit
