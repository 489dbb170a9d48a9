#pragma once

#include <filesystem>

#include "autograd/placement.hpp"
#include "frit/io.hpp"
#include "frit/nn/module.hpp"
#include "frit/optim.hpp"

// The state of a model and an optimizer that may be spread over ranks. Every rank makes each of these calls.
namespace frit::train {

// Null if only this process has the model.
std::shared_ptr<const autograd::Ranks> world_of(const nn::Module& model);

// The unsplit parameters and buffers on the CPU, at every rank that `wants` them.
FRIT_API StateDict whole_state(const nn::Module& model, bool wants = true);

// Saves `state`, in which those of the model and the optimizer are under "model." and "optimizer.".
FRIT_API void save_spread(const StateDict& state, const nn::Module& model, const optim::Optimizer* optimizer,
                          const std::filesystem::path& path, const Metadata& metadata, const autograd::Ranks* world);

// Reads this rank's part of that, however many ranks have saved it. The model's keys begin with `prefix`.
FRIT_API StateDict load_spread(const nn::Module& model, const optim::Optimizer* optimizer,
                               const std::filesystem::path& path, const std::string& prefix = "model.");

// The scaler of the trainer whose loss function this thread is in, or null.
FRIT_API optim::GradScaler*& active_scaler();

}  // namespace frit::train
