#include "frit/distributed/checkpoint.hpp"

#include "distributed/communicator.hpp"
#include "train/ranks.hpp"

namespace frit::distributed {
namespace {

StateDict under(const StateDict& state, const std::string& prefix) {
  StateDict part;
  for (const auto& [key, tensor] : state) {
    if (key.starts_with(prefix)) part[key.substr(prefix.size())] = tensor;
  }
  return part;
}

}  // namespace

StateDict full_state_dict(const nn::Module& model) { return train::whole_state(model); }

void save_checkpoint(const std::filesystem::path& path, const nn::Module& model, const optim::Optimizer* optimizer) {
  StateDict state;
  for (const auto& [key, tensor] : model.state_dict()) state["model." + key] = tensor;
  for (const auto& [key, tensor] : optimizer != nullptr ? optimizer->state_dict() : StateDict())
    state["optimizer." + key] = tensor;
  train::save_spread(state, model, optimizer, path, {}, is_alone(world()) ? nullptr : Communicator::of(world()).get());
}

void load_checkpoint(const std::filesystem::path& path, nn::Module& model, optim::Optimizer* optimizer) {
  const std::vector<StoredTensor> stored = safetensors_info(path).tensors;
  // A file of plain weights will do for the model alone.
  const bool is_plain =
      optimizer == nullptr &&
      std::ranges::any_of(stored, [&, own = model.state_dict()](const auto& each) { return own.contains(each.name); });
  const std::string prefix = is_plain ? "" : "model.";
  const StateDict state = train::load_spread(model, optimizer, path, prefix);
  const StateDict before = model.state_dict();
  model.load_state_dict(under(state, prefix));
  try {
    if (optimizer != nullptr) optimizer->load_state_dict(under(state, "optimizer."));
  } catch (...) {
    model.load_state_dict(before);
    throw;
  }
}

}  // namespace frit::distributed
