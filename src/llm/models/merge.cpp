#include "llm/models/merge.hpp"

#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/matmul.hpp"
#include "frit/runtime.hpp"
#include "llm/json_fields.hpp"
#include "llm/models/architectures.hpp"
#include "nn/module_access.hpp"

namespace frit::models {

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
  for (const auto& [name, variable] : detail::all_variables(model)) variables[full_name(of_model, name)] = variable;

  // Null for a part of a head that the model does not have.
  const auto place_of = [&](const std::string& stored_name, const Shape& shape) -> Parameter* {
    const std::string name = full_name(of_adapter, stored_name);
    const auto found = variables.find(name);
    const bool fits = found != variables.end() && found->second.shape() == shape;
    if (!has_same_head && is_in_head(name) && (!fits || !name.starts_with(base))) return nullptr;
    if (!fits)
      fail<FileError>(adapter.source, " does not fit its base model, which has no ", without_controls(stored_name),
                      " of shape ", shape);
    return &found->second;
  };
  const NoGrad no_grad;
  const Autocast exact(std::nullopt);
  for (const auto& [name, value] : adapter.whole) {
    if (const Parameter* const variable = place_of(name, value.shape())) variable->assign(value);
  }
  for (const auto& [layer, factors] : adapter.factors) {
    const Parameter* const weight = place_of(layer + ".weight", {factors.up.size(0), factors.down.size(1)});
    if (weight == nullptr) continue;
    const auto wide = [&](const Tensor& x) { return x.to(weight->device()).to(float32); };
    const double scaling = lora_scaling(adapter.config, factors.down.size(0));
    weight->assign(wide(*weight) + matmul(wide(factors.up), wide(factors.down)) * scaling);
    eval(*weight);
  }

  const bool files_have_head = stored.architecture().ends_with(of_model.task) && stored.labels().size() == own.labels().size();
  if (!has_same_head || files_have_head || task_type_of(model.architecture()) == "CAUSAL_LM") return;
  for (const auto& [name, variable] : variables) {
    if (!name.starts_with(base) && !adapter.whole.contains(name))
      fail<FileError>(adapter.source, " lacks ", name, ", and so does its base model; it belongs in modules_to_save");
  }
}

}  // namespace frit::models
