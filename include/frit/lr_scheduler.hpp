#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <vector>

#include "frit/optim.hpp"

// Schedules of the learning rate, with PyTorch's arguments, defaults and arithmetic. Each refers to its optimizer,
// which must outlive it, and sets the first rate when it is made.
namespace frit::optim {

/// One number for all parameter groups, or one for each.
struct PerGroup {
  PerGroup(double all) : values{all} {}
  PerGroup(std::initializer_list<double> each) : values(each) {}
  PerGroup(std::vector<double> each) : values(std::move(each)) {}

  std::vector<double> values;
};

/// The base of schedules. An "epoch" is whatever lies between two calls of `step`.
class FRIT_API LRScheduler {
 public:
  LRScheduler(const LRScheduler&) = delete;
  LRScheduler& operator=(const LRScheduler&) = delete;
  LRScheduler(LRScheduler&&) noexcept = default;
  LRScheduler& operator=(LRScheduler&&) noexcept = default;
  virtual ~LRScheduler() = default;

  /// Sets the next rates. Call it after the optimizer's `step`.
  virtual void step();

  [[nodiscard]] Optimizer& optimizer() const { return *optimizer_; }
  /// The number of steps so far.
  [[nodiscard]] std::int64_t last_epoch() const { return last_epoch_; }
  /// Each group's rate, as the schedule last set it.
  [[nodiscard]] const std::vector<double>& get_last_lr() const { return last_rates_; }

  /// The place in the schedule, ready for `save`. The rates themselves are in the optimizer's state.
  [[nodiscard]] virtual StateDict state_dict() const;
  /// Takes the state of a schedule that was made with the same arguments. A mismatch changes nothing.
  virtual void load_state_dict(const StateDict& state);

 protected:
  explicit LRScheduler(Optimizer& optimizer);

  /// Sets the rates of epoch 0. A derived class calls it at the end of its constructor.
  void start();
  /// Turns a group's settings into those of `epoch`. They are those of the epoch before, or at 0 the initial ones.
  virtual void adjust(Hyperparameters& options, std::size_t group, std::int64_t epoch) = 0;
  /// The group's rate before any schedule changed it.
  [[nodiscard]] double base_lr(std::size_t group) const { return base_rates_[group]; }

 private:
  friend class SequentialLR;

  void move_to(std::int64_t epoch, bool from_base);

  Optimizer* optimizer_;
  std::int64_t last_epoch_ = 0;
  std::vector<double> base_rates_;
  std::vector<double> last_rates_;
};

/// Multiplies the rate by `gamma` every `step_size` epochs.
class FRIT_API StepLR : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, std::int64_t step_size, double gamma = 0.1);

 protected:
  void adjust(Hyperparameters& options, std::size_t group, std::int64_t epoch) override;

 private:
  std::int64_t step_size_;
  double gamma_;
};

/// Lowers the rate to `eta_min` along half a cosine, over `t_max` epochs.
class FRIT_API CosineAnnealingLR : public LRScheduler {
 public:
  CosineAnnealingLR(Optimizer& optimizer, std::int64_t t_max, double eta_min = 0);

 protected:
  void adjust(Hyperparameters& options, std::size_t group, std::int64_t epoch) override;

 private:
  std::int64_t t_max_;
  double eta_min_;
};

struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  std::int64_t total_iters = 5;
};

/// Scales the rate by a factor that moves in a straight line, as for a warm-up.
class FRIT_API LinearLR : public LRScheduler {
 public:
  explicit LinearLR(Optimizer& optimizer, const LinearLROptions& options = {});

 protected:
  void adjust(Hyperparameters& options, std::size_t group, std::int64_t epoch) override;

 private:
  LinearLROptions options_;
};

/// Sets the rate to the initial one times a function of the epoch.
class FRIT_API LambdaLR : public LRScheduler {
 public:
  using Factor = std::function<double(std::int64_t epoch)>;

  LambdaLR(Optimizer& optimizer, const Factor& factor);
  /// With one function for each group.
  LambdaLR(Optimizer& optimizer, std::vector<Factor> factors);

 protected:
  void adjust(Hyperparameters& options, std::size_t group, std::int64_t epoch) override;

 private:
  std::vector<Factor> factors_;
};

enum class Anneal : std::uint8_t { Cos, Linear };

struct OneCycleLROptions {
  double pct_start = 0.3;  ///< The share of the steps in which the rate rises.
  Anneal anneal_strategy = Anneal::Cos;
  bool cycle_momentum = true;  ///< Moves the momentum, or Adam's first beta, against the rate.
  PerGroup base_momentum = 0.85;
  PerGroup max_momentum = 0.95;
  double div_factor = 25;         ///< The first rate is `max_lr` over this.
  double final_div_factor = 1e4;  ///< The last rate is the first over this.
  bool three_phase = false;       ///< Falls back to the first rate as fast as it rose, and only then to the last.
};

/// Raises the rate to `max_lr`, and lowers it far below its start by the last of `total_steps` steps.
class FRIT_API OneCycleLR : public LRScheduler {
 public:
  OneCycleLR(Optimizer& optimizer, const PerGroup& max_lr, std::int64_t total_steps,
             const OneCycleLROptions& options = {});

 protected:
  void adjust(Hyperparameters& options, std::size_t group, std::int64_t epoch) override;

 private:
  std::vector<double> max_rates_;
  std::int64_t total_steps_;
  OneCycleLROptions options_;
};

/// Which way a metric gets better.
enum class Mode : std::uint8_t { Min, Max };
enum class ThresholdMode : std::uint8_t { Rel, Abs };

struct ReduceLROnPlateauOptions {
  Mode mode = Mode::Min;
  double factor = 0.1;
  std::int64_t patience = 10;  ///< Epochs without an improvement that are tolerated.
  double threshold = 1e-4;     ///< The least change that is an improvement.
  ThresholdMode threshold_mode = ThresholdMode::Rel;
  std::int64_t cooldown = 0;  ///< Epochs after a reduction that do not count.
  PerGroup min_lr = 0;
  double eps = 1e-8;  ///< Smaller reductions are left out.
};

/// Multiplies the rate by `factor` when a metric has stopped improving.
class FRIT_API ReduceLROnPlateau : public LRScheduler {
 public:
  explicit ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options = {});

  /// Judges an epoch by its metric.
  void step(double metric);
  [[nodiscard]] Mode mode() const { return options_.mode; }

  [[nodiscard]] StateDict state_dict() const override;
  void load_state_dict(const StateDict& state) override;

 protected:
  void adjust(Hyperparameters& options, std::size_t group, std::int64_t epoch) override;

 private:
  void step() override;

  ReduceLROnPlateauOptions options_;
  double best_;
  std::int64_t bad_epochs_ = 0;
  std::int64_t cooldown_ = 0;
};

/// Runs schedules one after another, such as a warm-up and then a cosine; each starts from the initial rate at its
/// milestone. It refers to them, so they must outlive it.
class FRIT_API SequentialLR : public LRScheduler {
 public:
  SequentialLR(Optimizer& optimizer, std::vector<std::reference_wrapper<LRScheduler>> schedulers,
               std::vector<std::int64_t> milestones);

  [[nodiscard]] StateDict state_dict() const override;
  void load_state_dict(const StateDict& state) override;

 protected:
  void adjust(Hyperparameters& options, std::size_t group, std::int64_t epoch) override;

 private:
  std::vector<std::reference_wrapper<LRScheduler>> schedulers_;
  std::vector<std::int64_t> milestones_;
};

}  // namespace frit::optim
