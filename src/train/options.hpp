#pragma once

#include "frit/trainer.hpp"

namespace frit::train {

// Raises if an option is out of range, or does not fit the others or the optimizer.
void check_options(const TrainerOptions& options, const optim::Optimizer& optimizer);

inline optim::ReduceLROnPlateau* as_plateau(optim::LRScheduler* scheduler) {
  return dynamic_cast<optim::ReduceLROnPlateau*>(scheduler);
}

}  // namespace frit::train
