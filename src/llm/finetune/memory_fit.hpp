#pragma once

#include <functional>
#include <optional>

#include "autograd/placement.hpp"
#include "frit/parameter.hpp"

namespace frit::models {

// How a rank gets through its rows of a step.
struct MemoryFit {
  std::int64_t micro_batch_size;
  bool gradient_checkpointing;
};

struct FitRequest {
  std::int64_t rows;  // This rank's, in a step.
  std::int64_t row_length;
  std::optional<std::int64_t> micro_batch_size;  // These two are the user's, or an earlier run's.
  std::optional<bool> gradient_checkpointing;
  std::vector<Parameter> trained;
  const autograd::Ranks* world;  // Null for one process.
};

// The fastest way that every rank has the memory for. It finds out by running `trial_loss` and its backward pass.
MemoryFit fit_to_memory(const FitRequest& request, const std::function<Tensor(const MemoryFit&)>& trial_loss);

}  // namespace frit::models
