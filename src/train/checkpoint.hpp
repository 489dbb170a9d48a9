#pragma once

#include "train/meter.hpp"

namespace frit::train {

// How far a run has come. It always lies between two steps of the optimizer.
struct Position {
  std::int64_t step = 0;
  std::int64_t batch = 0;    // In the present epoch; `batches` once only its validation is left.
  std::int64_t batches = 0;  // Of an epoch; 0 until the first `fit`.
  std::int64_t accumulate = 0;
  double last_rate = 0;
  std::vector<Metrics> history;
  // The loaders' states at the start of the present epoch.
  std::optional<data::LoaderState> training;
  std::optional<data::LoaderState> validation;
  Meter unread;
  Totals since_log;
  Totals since_epoch;

  [[nodiscard]] std::int64_t epoch() const { return std::ssize(history); }

  void read_metrics(const autograd::Ranks* world) {
    const Totals totals = unread.read().over(world);
    since_log.add(totals);
    since_epoch.add(totals);
  }
};

// All that a checkpoint holds, besides the random state.
struct Run {
  nn::Module* model;
  optim::Optimizer* optimizer;
  optim::LRScheduler* step_scheduler;
  optim::LRScheduler* epoch_scheduler;
  std::optional<optim::GradScaler> scaler;
  Position position;
};

void save_checkpoint(const Run& run, const std::filesystem::path& path);

// Changes nothing if it raises, which it also does if `check` does.
void load_checkpoint(Run& run, const std::filesystem::path& path, const std::function<void(const Position&)>& check);

}  // namespace frit::train
