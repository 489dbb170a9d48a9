#include "llm/models/merge.hpp"

#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/matmul.hpp"
#include "frit/runtime.hpp"
#include "llm/json_fields.hpp"
#include "llm/models/decoders/stored_weights.hpp"
#include "llm/models/variables.hpp"

namespace frit::models {
namespace {

[[noreturn]] void refuse_misfit(const StoredAdapter& adapter, const std::string& name, const Shape& shape) {
  fail<FileError>(adapter.source, " does not fit its base model, which has no ", without_controls(name), " of shape ",
                  shape);
}

// In float32: a 16-bit weight would round away much of what has been learnt.
Tensor update_of(const StoredAdapter& adapter, const StoredAdapter::Factors& factors, Device device) {
  const Autocast exact(std::nullopt);
  const auto wide = [&](const Tensor& x) { return x.to(float32).to(device); };
  return matmul(wide(factors.up) * lora_scaling(adapter.config, factors.down.size(0)), wide(factors.down));
}

}  // namespace

void merge(const StoredAdapter& adapter, const DecoderLayout& layout, Device device, StoredWeights& stored) {
  const std::string base = text(layout.base, "."), head = "lm_head.weight";
  const std::string embedding = text(base, layout.names.embedding, ".weight");
  const auto maker_of = [&](const std::string& name, const Shape& shape) -> std::function<Weight()>& {
    // The adapter of a model without a head has shorter names.
    const std::string full_name = name == head || name.starts_with(base) ? name : base + name;
    // PEFT changes only one of two tied weights.
    if (layout.ties_head && (full_name == head || full_name == embedding) && stored.makers.contains(embedding))
      stored.makers.try_emplace(head, stored.makers.at(embedding));
    const auto found = stored.makers.find(full_name);
    if (found == stored.makers.end()) refuse_misfit(adapter, name, shape);
    return found->second;
  };
  for (const auto& [name, value] : adapter.whole) {
    maker_of(name, value.shape()) = [kept = value] { return Weight(kept); };
  }
  for (const auto& entry : adapter.factors) {
    const std::string name = entry.first + ".weight";
    const Shape shape{entry.second.up.size(0), entry.second.down.size(1)};
    std::function<Weight()>& maker = maker_of(name, shape);
    const bool turns = layout.stores_transposed && name != head;
    maker = [&adapter, &entry, name, shape, device, turns, original = maker]() -> Weight {
      const Weight weight = original();
      const auto* const plain = std::get_if<Tensor>(&weight);
      Tensor floats = plain != nullptr ? plain->to(device) : quant::dequantize(std::get<1>(weight).to(device));
      if (plain != nullptr && turns && floats.ndim() == 2) floats = transpose(floats);
      if (floats.shape() != shape) refuse_misfit(adapter, name, shape);
      const Tensor sum = floats + update_of(adapter, entry.second, device);
      return turns ? transpose(sum) : sum;
    };
  }
}

void merge(const StoredAdapter& adapter, const Config& trained, const Config& stored, Model& model) {
  const Config own(llm::Json::parse(model.config()), "config.json");
  const Architecture of_adapter = find_architecture(trained.architecture(), trained);
  const Architecture of_model = find_architecture(model.architecture(), own);
  // All names are those that a model with a head has.
  const std::string base = text(of_model.family->base, ".");
  const auto full_name = [&](Architecture architecture, const std::string& name) {
    return architecture.task == base_task ? base + name : name;
  };
  const auto is_in_head = [&](const std::string& name) {
    return !name.starts_with(base) || name.starts_with(base + "pooler.");
  };
  const bool has_same_head = of_model.task == of_adapter.task && own.labels().size() == trained.labels().size();
  std::map<std::string, Parameter> variables;
  for (const auto& [name, variable] : Variables::of(model)) variables[full_name(of_model, name)] = variable;

  // Null for a part of a head that the model does not have.
  const auto place_of = [&](const std::string& stored_name, const Shape& shape) -> Parameter* {
    const std::string name = full_name(of_adapter, stored_name);
    const auto found = variables.find(name);
    const bool fits = found != variables.end() && found->second.shape() == shape;
    if (!has_same_head && is_in_head(name) && (!fits || !name.starts_with(base))) return nullptr;
    if (!fits) refuse_misfit(adapter, stored_name, shape);
    if (std::ranges::count_if(variables, [&](const auto& other) { return other.second.is(found->second); }) > 1)
      fail<FileError>(adapter.source, " changes ", without_controls(stored_name), ", which is tied to another weight");
    return &found->second;
  };
  const NoGrad no_grad;
  for (const auto& [name, value] : adapter.whole) {
    if (const Parameter* const variable = place_of(name, value.shape())) variable->assign(value);
  }
  for (const auto& [layer, factors] : adapter.factors) {
    const Parameter* const weight = place_of(layer + ".weight", {factors.up.size(0), factors.down.size(1)});
    if (weight == nullptr) continue;
    weight->assign(*weight + update_of(adapter, factors, weight->device()));
    eval(*weight);
  }

  const bool files_have_head =
      stored.architecture().ends_with(of_model.task) && stored.labels().size() == own.labels().size();
  if (!has_same_head || files_have_head) return;
  for (const auto& [name, variable] : variables) {
    if (!name.starts_with(base) && !adapter.whole.contains(name))
      fail<FileError>(adapter.source, " lacks ", name, ", and so does its base model; it belongs in modules_to_save");
  }
}

}  // namespace frit::models
