#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frit/data.hpp"
#include "frit/lr_scheduler.hpp"
#include "frit/nn/module.hpp"

namespace frit {

/// Means by name: "loss" and the loss function's metrics, with "val_" in front for validation, and the last "lr".
using Metrics = std::map<std::string, double>;

/// What a loss function makes of one batch.
struct BatchLoss {
  Tensor loss;             ///< The mean over the batch.
  StateDict metrics = {};  ///< Each is averaged over its elements, so a mask of right answers gives the accuracy.
  /// How much the batch counts beside others, such as its tokens; by default its number of examples.
  std::optional<double> weight = {};
};

/// What the trainer tells its callbacks.
struct TrainingReport {
  std::int64_t epoch;  ///< Counts from 1.
  std::int64_t step;   ///< The optimizer's steps so far.
  Metrics metrics;     ///< Since the last report of this kind.
};

struct TrainerOptions {
  std::int64_t epochs = 1;
  std::int64_t accumulate = 1;               ///< Batches whose gradients make one step.
  std::optional<DType> autocast = {};        ///< bfloat16, or float16, which comes with a `GradScaler`.
  std::optional<double> max_grad_norm = {};  ///< Clips the gradients to this joint norm.

  optim::LRScheduler* step_scheduler = nullptr;   ///< Moves on after each step.
  optim::LRScheduler* epoch_scheduler = nullptr;  ///< Moves on after each epoch. A plateau is given `monitor`.

  std::string monitor = {};  ///< The metric that ranks epochs; by default "val_loss", or without validation "loss".
  optim::Mode mode = optim::Mode::Min;
  double min_delta = 0;                       ///< A better epoch beats the best one by more than this.
  std::optional<std::int64_t> patience = {};  ///< Stops after this many epochs in a row that are not better.
  std::filesystem::path best_weights = {};    ///< A safetensors file that gets the weights of each better epoch.

  /// A file that is written after each epoch and on `stop`. If it exists, `fit` goes on from it.
  std::filesystem::path checkpoint = {};
  std::int64_t checkpoint_every = 0;  ///< Also writes it after every so many steps.

  std::int64_t log_every = 50;                             ///< Steps between reports, which wait for the device.
  std::filesystem::path log_dir = {};                      ///< A folder for TensorBoard's event files.
  bool progress = true;                                    ///< Draws a `ProgressBar`.
  std::function<void(const TrainingReport&)> on_log = {};  ///< Also follows the run's first and last step.
  std::function<void(const TrainingReport&)> on_epoch = {};
};

struct FitResult {
  std::vector<Metrics> history;            ///< Of each finished epoch, also those before a checkpoint.
  std::optional<std::int64_t> best_epoch;  ///< Counts from 1.
  std::int64_t steps = 0;
  bool stopped_early = false;  ///< The patience ran out.
  bool interrupted = false;    ///< `stop` ended it before the last epoch did.
};

/// The training loop. It refers to the model, the optimizer and the schedules, which must outlive it.
class FRIT_API Trainer {
 public:
  /// `loss(model, batch)` returns a `BatchLoss`, or just the loss.
  template <std::derived_from<nn::Module> Model, std::invocable<Model&, const data::Batch&> Loss>
  Trainer(Model& model, optim::Optimizer& optimizer, Loss loss, TrainerOptions options = {})
      : Trainer(model, optimizer, std::move(options),
                [&model, loss = std::move(loss)](const data::Batch& batch) mutable {
                  return BatchLoss{loss(model, batch)};
                }) {}
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  /// Trains until the last epoch is done, going on from wherever this trainer or its checkpoint has come to.
  FitResult fit(data::DataLoader& training);
  /// `fit`, with a pass over `validation` after each epoch.
  FitResult fit(data::DataLoader& training, data::DataLoader& validation);
  /// `fit` for a loss function that makes its own data: an epoch calls it `batches` times with an empty batch.
  FitResult fit(std::int64_t batches);
  FitResult fit(std::int64_t batches, data::DataLoader& validation);

  /// The means over `loader`, in evaluation mode and without gradients.
  Metrics evaluate(data::DataLoader& loader);

  /// Makes `fit` write its checkpoint and return after the present step. A signal handler or any thread may call it.
  void stop() noexcept;

  /// Writes the model, optimizer, schedules, scaler, random state, history and place in the epoch as safetensors.
  void save_checkpoint(const std::filesystem::path& path) const;
  /// Takes all that back, and `fit` goes on from there. A file that does not fit changes nothing.
  void load_checkpoint(const std::filesystem::path& path);

 private:
  class Loop;

  Trainer(nn::Module& model, optim::Optimizer& optimizer, TrainerOptions options,
          std::function<BatchLoss(const data::Batch&)> loss);

  std::unique_ptr<Loop> loop_;
};

}  // namespace frit
