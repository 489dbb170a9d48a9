#include "train/ranks.hpp"

#include <cstring>

#include "frit/ops/creation.hpp"
#include "io/pieces.hpp"
#include "nn/module_access.hpp"
#include "ops/runtime/host.hpp"

namespace frit::train {
namespace {

using autograd::Placement;
using autograd::placement_of;

// The placements behind the keys of a checkpoint.
class Placements {
 public:
  Placements(const nn::Module& model, const optim::Optimizer* optimizer, const std::string& prefix) {
    for (const auto& [name, variable] : detail::all_variables(model)) by_key_[prefix + name] = placement_of(variable);
    if (optimizer == nullptr) return;
    std::int64_t number = 0;
    for (const optim::ParamGroup& group : optimizer->param_groups()) {
      for (const Parameter& variable : group.params) by_key_[text(state_prefix, number++)] = placement_of(variable);
    }
  }

  static bool is_state(const std::string& key) { return key.starts_with(state_prefix); }
  static bool is_count(const std::string& key) { return is_state(key) && key.substr(owner_of(key).size()) == ".step"; }

  [[nodiscard]] const Placement* find(const std::string& key) const {
    const auto found = by_key_.find(is_state(key) ? owner_of(key) : key);
    return found == by_key_.end() ? nullptr : found->second.get();
  }

 private:
  static constexpr std::string_view state_prefix = "optimizer.state.";

  static std::string owner_of(const std::string& key) { return key.substr(0, key.find('.', state_prefix.size())); }

  std::map<std::string, std::shared_ptr<const Placement>> by_key_;
};

// The ranks' bytes are disjoint and the rest is zero, so their maximum has every bit of every dtype.
Tensor gathered(const Tensor& piece, const Placement& placement) {
  const auto item_bytes = static_cast<std::int64_t>(item_size(piece.dtype()));
  const Region whole{placement.region.whole};
  const ops::Blank own({numel(whole.whole) * item_bytes}, uint8);
  if (own.tensor.numel() == 0) return zeros(whole.whole, {piece.dtype(), Device()});
  std::memset(own.data, 0, own.tensor.numel());
  if (placement.counts)
    copy_overlap(own.data, whole, static_cast<const std::byte*>(piece.host_data().get()), placement.region, item_bytes);
  Tensor bytes = own.tensor;
  for (const auto& ranks : placement.split_over) bytes = ranks->max(bytes);
  const ops::Blank result(whole.whole, piece.dtype());
  std::memcpy(result.data, bytes.host_data().get(), bytes.numel());
  return result.tensor;
}

}  // namespace

std::shared_ptr<const autograd::Ranks> world_of(const nn::Module& model) {
  for (const auto& [name, variable] : detail::all_variables(model)) {
    if (const auto placement = placement_of(variable)) return placement->world;
  }
  return nullptr;
}

StateDict whole_state(const nn::Module& model, bool wants) {
  const StateDict pieces = model.state_dict();
  StateDict state;
  for (const auto& [name, variable] : detail::all_variables(model)) {
    const auto placement = placement_of(variable);
    const Tensor& piece = pieces.at(name);
    const Tensor whole = placement && !placement->split_over.empty() ? gathered(piece, *placement) : piece;
    if (wants) state[name] = whole.to(Device());
  }
  return state;
}

void save_spread(const StateDict& state, const nn::Module& model, const optim::Optimizer* optimizer,
                 const std::filesystem::path& path, const Metadata& metadata, const autograd::Ranks* world) {
  const Placements placements(model, optimizer, "model.");
  std::map<std::string, Region> regions;
  for (const auto& [key, tensor] : state) {
    const Placement* const placement = placements.find(key);
    if (placement == nullptr || placement->region.is_whole() || Placements::is_count(key)) continue;
    if (tensor.shape() == placement->region.shape()) {
      regions[key] = placement->region;
    } else if (tensor.ndim() > 0) {
      fail<ValueError>("save: ", key, " has shape ", tensor.shape(), ", and this rank's piece of the parameter ",
                       placement->region.shape(), ", so other ranks could not go on from it");
    }
  }
  io::save_pieces(state, regions, path, metadata, world);
}

StateDict load_spread(const nn::Module& model, const optim::Optimizer* optimizer, const std::filesystem::path& path,
                      const std::string& prefix) {
  const Placements placements(model, optimizer, prefix);
  const io::PiecedFile file("load", path);
  StateDict state;
  for (const auto& [key, whole] : file.tensors()) {
    const Placement* const placement = placements.find(key);
    if (placement != nullptr && placement->is_absent && Placements::is_state(key)) continue;
    const bool is_cut = placement != nullptr && whole.shape == placement->region.whole && !Placements::is_count(key);
    if (placement != nullptr && !is_cut && !Placements::is_state(key))
      fail<ValueError>(key, " has shape ", whole.shape, ", not ", placement->region.whole);
    state[key] = file.read(key, is_cut ? placement->region : Region{whole.shape});
  }
  return state;
}

optim::GradScaler*& active_scaler() {
  thread_local optim::GradScaler* scaler = nullptr;
  return scaler;
}

}  // namespace frit::train
