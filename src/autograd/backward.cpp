#include <algorithm>
#include <map>

#include "autograd/tape.hpp"
#include "frit/autocast.hpp"
#include "frit/ops.hpp"

namespace frit {
namespace {

using autograd::TapeNode;
using autograd::TapeRef;

// Sums a gradient over the axes that `target` was broadcast along, and gives it the target's dtype and device.
Tensor conform(Tensor gradient, TapeNode& target) {
  if (gradient.shape() != target.shape) {
    const std::int64_t extra = gradient.ndim() - std::ssize(target.shape);
    std::vector<std::int64_t> axes;
    for (std::int64_t axis = 0; axis < gradient.ndim(); ++axis) {
      if (axis < extra || target.shape[axis - extra] == 1) axes.push_back(axis);
    }
    gradient = reshape(sum(gradient, axes), target.shape);
  }
  std::unique_lock lock(target.mutex);
  const DType dtype = target.dtype;
  const Device device = target.device;
  lock.unlock();
  return kernel::supports(gradient.device(), dtype) ? gradient.to(dtype).to(device) : gradient.to(device).to(dtype);
}

SmallVector<Tensor, 2> take_saved(TapeNode& node, bool retain) {
  std::unique_lock lock(node.mutex);
  if (node.released) {
    fail<AutogradError>("backward: an earlier backward pass freed what ", node.name,
                        " had saved; pass retain_graph to that one");
  }
  node.released = !retain && (!node.packed.empty() || std::ranges::any_of(node.saved, &Tensor::defined));
  SmallVector<Tensor, 2> saved = node.released ? std::move(node.saved) : node.saved;
  const auto packed = node.released ? std::move(node.packed) : node.packed;
  lock.unlock();
  for (const SavedTensorHooks::Unpack& unpack : packed) saved.push_back(unpack ? unpack() : Tensor());
  return saved;
}

struct Visit {
  TapeRef node;
  Tensor gradient;
  std::vector<ops::SliceGradient> slices;  // Still to be added to it.

  void add(const Tensor& share) { gradient = gradient.defined() ? gradient + share : share; }
};

}  // namespace

void Tensor::backward(const Tensor& seed, const BackwardOptions& options) const {
  ops::node_of(*this, "backward");
  if (!tape_)
    fail<AutogradError>("backward: the tensor depends on nothing that requires a gradient, or was made under no_grad");
  if (!seed.defined() && numel() != 1)
    fail<ShapeError>("backward: a tensor of shape ", shape(), " needs a seed of that shape; or sum it first");
  if (seed.defined() && seed.shape() != shape())
    fail<ShapeError>("backward: the seed has shape ", seed.shape(), ", and the tensor ", shape());
  if (seed.defined() && seed.device() != device() && seed.ndim() > 0) {
    fail<DeviceError>("backward: the seed is on ", seed.device(), ", and the tensor on ", device());
  }

  const NoGrad guard;
  const Autocast as_recorded(std::nullopt);
  // Latest first: by the time a node is visited, all of its users have been.
  std::map<std::uint64_t, Visit, std::greater<>> waiting;
  waiting[tape_->order] = {tape_, conform(seed.defined() ? seed.detach() : ones_like(*this), *tape_)};
  std::vector<Visit> leaves;
  while (!waiting.empty()) {
    Visit visit = std::move(waiting.begin()->second);
    waiting.erase(waiting.begin());
    TapeNode& node = *visit.node;
    if (!visit.slices.empty())
      visit.add(conform(ops::sum_of_slices(node.shape, std::exchange(visit.slices, {})), node));
    if (!node.rule) {
      leaves.push_back(std::move(visit));
      continue;
    }
    const SmallVector<Tensor, 2> saved = take_saved(node, options.retain_graph);
    std::vector<Tensor> memo;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const TapeRef& input = node.inputs[i];
      if (!input) continue;
      Visit& next = waiting[input->order];
      next.node = input;
      if (node.slicing) {
        next.slices.push_back({*node.slicing, visit.gradient});
      } else {
        next.add(conform(node.rule({visit.gradient, i, input->shape, saved, memo}).detach(), *input));
      }
    }
  }
  // Only now, so that a pass that fails changes no gradient.
  for (const auto& [leaf, gradient, slices] : leaves) {
    const std::scoped_lock lock(leaf->mutex);
    leaf->grad = leaf->grad.defined() ? leaf->grad + gradient : gradient;
  }
}

}  // namespace frit
