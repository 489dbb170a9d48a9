#include <algorithm>
#include <numeric>

#include "frit/ops.hpp"
#include "onnx/importer/call.hpp"
#include "onnx/importer/passes.hpp"

namespace frit::onnx::importer {
namespace {

using Role = Draft::Role;

// A result may be this much larger than its inputs. A larger one is cheaper to make again in each run.
constexpr std::int64_t most_growth = 1 << 16;

// All results together, in elements, so that a few nodes that each double a constant cannot fill the memory.
std::int64_t budget_for(const Values& constants) {
  std::int64_t total = 0;
  for (const Value& value : constants) total += value.defined() ? numel(value.shape()) : 0;
  return 4 * total + 64 * most_growth;
}

// Identity nodes only rename, and would hide a weight from the step that uses it.
void skip_identities(Graph& graph, Slots& same_as) {
  const auto redirect = [&](Slots& slots) {
    for (Slot& slot : slots) slot = slot == no_slot ? no_slot : same_as[slot];
  };
  for (Instruction& step : graph.steps) {
    redirect(step.inputs);
    for (Graph& body : step.bodies) skip_identities(body, same_as);
    if (!step.is("Identity") || step.outputs.size() != 1 || step.outputs[0] == no_slot) continue;
    same_as[step.outputs[0]] = step.inputs[0];
    step.op = nullptr;
  }
  std::erase_if(graph.steps, [](const Instruction& step) { return step.op == nullptr; });
  redirect(graph.outputs);
}

// Scales and the like are not learned, although files keep them among the weights.
void fix_steering_inputs(Draft& draft) {
  for_each_step(draft.program.graph, [&](const Instruction& step) {
    const bool quantizes = step.op->name.find("uantizeLinear") != std::string_view::npos;
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      const Slot slot = step.inputs[i];
      if (!draft.is_constant(slot)) continue;
      if (step.op->reads_on_host(i) || (quantizes && i > 0)) draft.roles[slot] = Role::Fixed;
      if (step.is("BatchNormalization") && i >= 3) draft.roles[slot] = Role::Statistic;
    }
  });
}

// Exporters keep plain numbers among the initializers too, so a single one is a weight only in a layer.
void find_weights(Draft& draft) {
  std::vector<bool> is_matmul(draft.program.slot_count);
  std::vector<bool> is_in_layer(draft.program.slot_count);
  for_each_step(draft.program.graph, [&](const Instruction& step) {
    if (step.is("MatMul") && step.outputs[0] != no_slot) is_matmul[step.outputs[0]] = draft.is_constant(step.inputs[1]);
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i] == no_slot) continue;
      if ((step.op->has(Layer) && i > 0) || (step.is("Add") && is_matmul[step.inputs[1 - i]]))
        is_in_layer[step.inputs[i]] = true;
    }
  });
  for (std::size_t slot = 0; slot < draft.roles.size(); ++slot) {
    if (draft.roles[slot] != Role::Initializer) continue;
    const Value& value = draft.constants[slot];
    const bool is_array =
        numel(value.shape()) > 1 || (is_in_layer[slot] && value.shape() == Shape(value.shape().size(), 1));
    const bool is_learned = is_floating(value.dtype()) && value.element().bits >= 16 && is_array;
    draft.roles[slot] = is_learned ? Role::Weight : Role::Fixed;
  }
  fix_steering_inputs(draft);
}

Tensor evaluated(const Tensor& tensor) {
  // A view would keep all of its base, and a read raises the fault of a bad index.
  const std::shared_ptr<const void> data = tensor.host_data();
  const std::size_t bytes = tensor.numel() * item_size(tensor.dtype());
  return from_bytes({static_cast<const std::byte*>(data.get()), bytes}, tensor.shape(), tensor.dtype());
}

class Folder {
 public:
  explicit Folder(Draft& draft)
      : draft_(draft), frame_(draft.constants, Device(), false), budget_(budget_for(draft.constants)) {}

  void fold(Graph& graph, bool always_runs) {
    for (Instruction& step : graph.steps) {
      for (Graph& body : step.bodies) fold(body, false);
      if (can_fold(step) && fold(step, always_runs)) step.op = nullptr;
    }
    std::erase_if(graph.steps, [](const Instruction& step) { return step.op == nullptr; });
  }

  // scale * (conv(x, w) + b - mean) / sqrt(var + eps) + shift is a convolution with other weights.
  void fold_batch_norms(Graph& graph, const std::vector<int>& reads) {
    std::map<Slot, Instruction*> convolutions;
    for (Instruction& step : graph.steps) {
      for (Graph& body : step.bodies) fold_batch_norms(body, reads);
      if (step.is("Conv") && has_constant_weights(step)) convolutions[step.outputs[0]] = &step;
      if (!step.is("BatchNormalization") || !has_constant_weights(step) || step.outputs.size() != 1) continue;
      const auto found = convolutions.find(step.inputs[0]);
      if (found != convolutions.end() && reads[found->first] == 1 && merge(*found->second, step)) step.op = nullptr;
    }
    std::erase_if(graph.steps, [](const Instruction& step) { return step.op == nullptr; });
  }

 private:
  [[nodiscard]] bool has_constant_weights(const Instruction& step) const {
    return std::all_of(step.inputs.begin() + 1, step.inputs.end(), [&](Slot slot) { return draft_.is_constant(slot); });
  }

  [[nodiscard]] bool is_learned(Slot slot) const { return slot != no_slot && draft_.roles[slot] != Role::Fixed; }

  [[nodiscard]] bool can_fold(const Instruction& step) const {
    const bool keeps_weights = draft_.program.trainable && !step.op->has(Measures);
    return step.op->has(Folds) && std::ranges::all_of(step.inputs, [&](Slot slot) {
             return slot == no_slot || (draft_.is_constant(slot) && !(keeps_weights && is_learned(slot)));
           });
  }

  bool fold(Instruction& step, bool always_runs) {
    std::int64_t room = most_growth;
    for (const Slot slot : step.inputs) room += slot == no_slot ? 0 : numel(draft_.constants[slot].shape());
    Slots outputs = step.outputs;
    std::erase(outputs, no_slot);
    const auto forget = [&] {
      for (const Slot slot : outputs) draft_.constants[slot] = {};
      return false;
    };
    try {
      step.prefers_host = true;
      frame_.run(step);
      if (step.is("Constant")) {
        if (!outputs.empty()) budget_ += numel(draft_.constants[outputs[0]].shape());
        return true;
      }
      for (const Slot slot : outputs) {
        Value& value = draft_.constants[slot];
        const std::int64_t size = value.known ? 0 : numel(value.shape());
        if (size > std::min(room, budget_)) return forget();
        room -= size;
        budget_ -= size;
        if (!value.known) value = constant_value(evaluated(value.tensor), value.element());
        if (is_floating(value.dtype()) && std::ranges::any_of(step.inputs, [&](Slot in) { return is_learned(in); }))
          draft_.roles[slot] = step.is("CastLike") && !is_learned(step.inputs[0]) ? Role::Fixed : Role::Weight;
      }
      return true;
    } catch (const DeviceError&) {
      throw;
    } catch (const Error& error) {
      if (always_runs) throw FileError(error.what());
      return forget();  // A branch that is never taken may well be wrong.
    }
  }

  bool merge(Instruction& convolution, const Instruction& norm) {
    const NodeContext in(convolution, frame_);
    const NodeContext by(norm, frame_);
    const Tensor weight = in[1];
    if (weight.ndim() < 3 || !is_floating(weight.dtype()) || by.flag("training_mode") || !by.flag("spatial", true))
      return false;
    const Shape channels{weight.size(0)};
    for (std::size_t i = 1; i < 5; ++i) {
      if (by.shape(i) != channels) return false;
    }
    if (in.has(2) && in.shape(2) != channels) return false;
    const Tensor factor = by[1].to(float64) / sqrt(by[4].to(float64) + by.real("epsilon", 1e-5F));
    const Tensor offset = in.has(2) ? in[2].to(float64) - by[3] : -by[3].to(float64);
    Shape column(weight.shape().size(), 1);
    column[0] = weight.size(0);
    const auto add = [&](Slot named_like, const Tensor& values) {
      return draft_.add_slot(draft_.names[named_like], evaluated(values.to(weight.dtype())), Role::Weight);
    };
    const Tensor bias = offset * factor + by[2];
    convolution.inputs = {convolution.inputs[0], add(convolution.inputs[1], weight * reshape(factor, column)),
                          add(in.has(2) ? convolution.inputs[2] : norm.inputs[2], bias)};
    convolution.outputs = norm.outputs;
    return true;
  }

  Draft& draft_;
  Frame frame_;
  std::int64_t budget_;
};

}  // namespace

void fold_constants(Draft& draft) {
  Graph& graph = draft.program.graph;
  Slots same_as(draft.program.slot_count);
  std::iota(same_as.begin(), same_as.end(), 0);
  skip_identities(graph, same_as);
  find_weights(draft);
  Folder folder(draft);
  folder.fold(graph, true);
  if (!draft.program.trainable) folder.fold_batch_norms(graph, draft.count_reads());
  fix_steering_inputs(draft);
}

}  // namespace frit::onnx::importer
