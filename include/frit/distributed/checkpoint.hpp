#pragma once

#include <filesystem>

#include "frit/distributed/api.hpp"
#include "frit/nn/module.hpp"
#include "frit/optim.hpp"

// For loops of your own; a `Trainer` writes the same format. Every rank of the world makes these calls.
namespace frit::distributed {

/// The whole parameters and buffers on the CPU, as a model that is not split would load them.
FRIT_DISTRIBUTED_API StateDict full_state_dict(const nn::Module& model);

/// Each rank writes its pieces, and the earlier checkpoint stays valid until all have. `frit::load` reads the result
/// as whole tensors.
FRIT_DISTRIBUTED_API void save_checkpoint(const std::filesystem::path& path, const nn::Module& model,
                                          const optim::Optimizer* optimizer = nullptr);

/// Reads this rank's pieces, however the model was split when it was saved. A file that does not fit changes nothing.
FRIT_DISTRIBUTED_API void load_checkpoint(const std::filesystem::path& path, nn::Module& model,
                                          optim::Optimizer* optimizer = nullptr);

}  // namespace frit::distributed
