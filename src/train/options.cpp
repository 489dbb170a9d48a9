#include "train/options.hpp"

#include "core/text.hpp"

namespace frit::train {

void check_options(const TrainerOptions& options, const optim::Optimizer& optimizer) {
  const auto require = [](std::string_view name, double value, double least) {
    if (!(value >= least)) fail<ValueError>("Trainer: ", name, " is ", value, ", but must be ", least, " or more");
  };
  require("epochs", options.epochs, 0);
  require("accumulate", options.accumulate, 1);
  require("max_grad_norm", options.max_grad_norm.value_or(0), 0);
  require("min_delta", options.min_delta, 0);
  require("patience", options.patience.value_or(1), 1);
  require("checkpoint_every", options.checkpoint_every, 0);
  require("log_every", options.log_every, 1);
  if (options.autocast && options.autocast != float16 && options.autocast != bfloat16)
    fail<DTypeError>("Trainer: autocast takes bfloat16 or float16, not ", *options.autocast);
  if (options.checkpoint_every > 0 && options.checkpoint.empty())
    fail<ValueError>("Trainer: checkpoint_every needs a file as checkpoint");
  if (!options.checkpoint.empty() && options.checkpoint.lexically_normal() == options.best_weights.lexically_normal())
    fail<ValueError>("Trainer: checkpoint and best_weights are the same file");
  for (const optim::LRScheduler* scheduler : {options.step_scheduler, options.epoch_scheduler}) {
    if (scheduler != nullptr && &scheduler->optimizer() != &optimizer)
      fail<ValueError>("Trainer: a schedule belongs to another optimizer");
  }
  if (as_plateau(options.step_scheduler) != nullptr)
    fail<ValueError>("Trainer: ReduceLROnPlateau judges epochs; pass it as epoch_scheduler");
  if (const auto* plateau = as_plateau(options.epoch_scheduler); plateau != nullptr && plateau->mode() != options.mode)
    fail<ValueError>("Trainer: its mode and that of ReduceLROnPlateau differ, but both judge the monitored metric");
}

}  // namespace frit::train
