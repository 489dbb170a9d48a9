#include "frit/models/adapter.hpp"

#include <cmath>
#include <set>

#include "frit/models/layers.hpp"
#include "frit/ops/creation.hpp"
#include "llm/json_fields.hpp"
#include "llm/models/architectures.hpp"
#include "llm/models/peft.hpp"
#include "llm/models/variables.hpp"

namespace frit::models {
namespace {

using llm::Json;

bool is_named(const std::string& path, const std::string& name) { return ("." + path).ends_with("." + name); }
bool is_inside(const std::string& path, const std::string& name) {
  return text(".", path, ".").find(text(".", name, ".")) != std::string::npos;
}

struct LinearLayer {
  nn::Module* module;
  std::int64_t inputs, outputs;
  Device device;
};

// Finds a model's linear layers, by their paths.
class LinearLayers final : nn::MemberVisitor {
 public:
  static std::map<std::string, LinearLayer> of(Model& model) {
    LinearLayers finder;
    model.visit_members(finder);
    return std::move(finder.found_);
  }

 private:
  void visit(std::string_view, Parameter&) override {}
  void visit(std::string_view, nn::Buffer&) override {}
  void visit(std::string_view name, nn::Module& child) override {
    const std::string path = text(prefix_, name);
    // In transformers, neither these nor a router are linear layers.
    if (dynamic_cast<QuantizedEmbedding*>(&child) != nullptr || is_inside(path, "experts") ||
        is_named(path, "mlp.gate"))
      return;
    if (const auto* const plain = dynamic_cast<nn::Linear*>(&child)) {
      found_[path] = {&child, plain->weight.shape()[1], plain->weight.shape()[0], plain->weight.device()};
    } else if (const auto* const turned = dynamic_cast<Conv1D*>(&child)) {
      found_[path] = {&child, turned->weight.shape()[0], turned->weight.shape()[1], turned->weight.device()};
    } else if (const auto* const packed = dynamic_cast<quant::QuantizedLinear*>(&child)) {
      const quant::QuantizedMatrix weight = packed->weight();
      found_[path] = {&child, weight.shape()[1], weight.shape()[0], weight.device()};
    }
    const std::string outer = std::exchange(prefix_, path + ".");
    child.visit_members(*this);
    prefix_ = outer;
  }

  std::string prefix_;
  std::map<std::string, LinearLayer> found_;
};

template <class Names>
bool matches_any(bool (*matches)(const std::string&, const std::string&), const std::string& path, const Names& names) {
  return std::ranges::any_of(names, [&](const std::string& name) { return matches(path, name); });
}

// What a classifier has beyond the published encoder. Its weights may be new, so an adapter must hold them.
std::set<std::string> head_of(const Model& model, const Config& config) {
  const std::string task = task_type_of(model.architecture());
  if (task != "SEQ_CLS" && task != "TOKEN_CLS" && task != "QUESTION_ANS") return {};
  const std::string_view base = find_architecture(model.architecture(), config).family->base;
  std::set<std::string> names;
  for (const auto& [name, variable] : model.named_parameters()) {
    if (const std::string first = name.substr(0, name.find('.')); first != base) names.insert(first);
    if (is_inside(name, "pooler")) names.insert("pooler");
  }
  return names;
}

// PEFT would train a copy of a tied weight, and frit both of its uses.
NamedParameters parameters_named(Model& model, const std::function<bool(const std::string&)>& is_wanted) {
  const NamedParameters all = Variables::of(model);
  NamedParameters found;
  for (const auto& [name, variable] : all) {
    if (!is_wanted(name)) continue;
    if (!is_floating(variable.dtype())) fail<ValueError>("Adapter: ", name, " is quantized, so it cannot be trained");
    for (const auto& [other_name, other] : all) {
      if (other_name != name && other.is(variable))
        fail<ValueError>("Adapter: ", name, " is tied to ", other_name, ", so an adapter cannot train it whole");
    }
    found.emplace_back(name, variable);
  }
  return found;
}

Config config_of(const Model& model) { return {Json::parse(model.config()), "config.json"}; }

std::vector<std::string> labels_of(const Model& model) {
  return model.architecture().ends_with("Classification") ? config_of(model).labels() : std::vector<std::string>();
}

}  // namespace

// They are float32 whatever the model is, since small updates would vanish in 16 bits.
struct Adapter::Factors {
  Factors(const LinearLayer& layer, std::int64_t rank, const Config& config)
      : down(layer.inputs, rank, {.bias = false, .dtype = float32, .device = layer.device}),
        up(rank, layer.outputs, {.bias = false, .dtype = float32, .device = layer.device}),
        scaling(lora_scaling(config, rank)),
        dropout_p(config.fraction("lora_dropout", 0)) {
    up.weight.assign(zeros_like(up.weight));
  }

  [[nodiscard]] Tensor adapt(const Tensor& input, const Tensor& output, bool training) const {
    const DType dtype = output.dtype();
    const Tensor narrow = linear(dropout(input, dropout_p, training).to(dtype), down.weight.value().to(dtype));
    return output + linear(narrow * scaling, up.weight.value().to(dtype));
  }

  nn::Linear down, up;
  double scaling, dropout_p;
};

Adapter::Adapter(Model& model, const LoraOptions& options) : labels_(labels_of(model)) {
  if (options.rank < 1 || options.rank > 4096)
    fail<ValueError>("Adapter: rank must be from 1 to 4096, not ", options.rank);
  const double alpha = options.alpha.value_or(2 * options.rank);
  if (!std::isfinite(alpha) || alpha <= 0) fail<ValueError>("Adapter: alpha must be a positive number, not ", alpha);
  if (std::isnan(options.dropout) || options.dropout < 0 || options.dropout >= 1)
    fail<ValueError>("Adapter: dropout must be at least 0 and below 1, not ", options.dropout);

  std::set<std::string> whole = head_of(model, config_of(model));
  whole.insert(options.modules_to_save.begin(), options.modules_to_save.end());
  saved_ = parameters_named(model, [&](const std::string& name) { return matches_any(is_inside, name, whole); });
  for (const std::string& name : options.modules_to_save) {
    if (std::ranges::none_of(saved_, [&](const auto& named) { return is_inside(named.first, name); }))
      fail<ValueError>("Adapter: the model has no module ", llm::shown(name), " with parameters to save");
  }

  std::map<std::string, LinearLayer> layers = LinearLayers::of(model);
  std::erase_if(layers, [&](const auto& layer) { return matches_any(is_inside, layer.first, whole); });
  std::set<std::string> targets;
  // PEFT would take the names of a dense MLP's layers to mean the experts too.
  const bool has_experts =
      std::ranges::any_of(Variables::of(model), [](const auto& named) { return is_inside(named.first, "experts"); });
  for (const auto& [path, layer] : layers) {
    if (path != "lm_head" && !(has_experts && is_inside(path, "mlp"))) targets.insert(path.substr(path.rfind('.') + 1));
  }
  for (const std::string& name : options.target_modules) {
    if (std::ranges::any_of(layers, [&](const auto& layer) { return is_named(layer.first, name); })) continue;
    std::string known;
    for (const std::string& target : targets) append_item(known, target);
    fail<ValueError>("Adapter: the model has no linear layer ", llm::shown(name), " to adapt; it has ", known);
  }
  if (!options.target_modules.empty()) targets = {options.target_modules.begin(), options.target_modules.end()};

  const std::string task = task_type_of(model.architecture());
  Json settings{{"peft_type", "LORA"},
                {"task_type", task.empty() ? Json() : Json(task)},
                {"r", options.rank},
                {"lora_alpha", alpha == std::round(alpha) && alpha < 1e9 ? Json(std::llround(alpha)) : Json(alpha)},
                {"lora_dropout", options.dropout},
                {"bias", "none"},
                {"fan_in_fan_out", config_of(model).string("model_type") == "gpt2"},
                {"inference_mode", true},
                {"target_modules", targets},
                {"modules_to_save", whole.empty() ? Json() : Json(whole)}};
  if (task.empty())
    settings["auto_mapping"] = {{"base_model_class", model.architecture()}, {"parent_library", "transformers"}};
  const Config config(std::move(settings), adapter_config_file);
  config_ = config.json();
  for (const auto& [path, layer] : layers) {
    if (matches_any(is_named, path, targets)) factors_[path] = std::make_shared<Factors>(layer, options.rank, config);
  }
  attach(model);
}

Adapter Adapter::load(Model& model, const std::filesystem::path& folder) {
  const StoredAdapter stored(folder);
  const auto refuse = [&](const std::string& name) {
    fail<FileError>(stored.source, ": ", model.architecture(), " has no ", without_controls(name), " of that shape");
  };
  Adapter adapter;
  adapter.config_ = stored.config.json();
  adapter.labels_ = stored.labels.empty() ? labels_of(model) : stored.labels;
  const std::map<std::string, LinearLayer> layers = LinearLayers::of(model);
  for (const auto& [path, pair] : stored.factors) {
    const auto found = layers.find(path);
    if (found == layers.end() || found->second.inputs != pair.down.size(1) || found->second.outputs != pair.up.size(0))
      refuse(text("linear layer ", path));
    const auto factors = std::make_shared<Factors>(found->second, pair.down.size(0), stored.config);
    factors->down.weight.assign(pair.down);
    factors->up.weight.assign(pair.up);
    adapter.factors_[path] = factors;
  }
  adapter.saved_ = parameters_named(model, [&](const std::string& name) { return stored.whole.contains(name); });
  for (const auto& [name, value] : stored.whole) {
    const auto found = std::ranges::find(adapter.saved_, name, &NamedParameters::value_type::first);
    if (found == adapter.saved_.end() || found->second.shape() != value.shape()) refuse(name);
  }
  adapter.attach(model);
  const std::vector<std::string> trained_whole = stored.config.strings("modules_to_save");
  for (const auto& [name, variable] : adapter.saved_) {
    variable.assign(stored.whole.at(name));
    // PEFT also stores the embeddings, untrained, if it has adapted the head.
    if (!name.ends_with(".bias") && std::ranges::none_of(trained_whole, [&](const std::string& module) {
          return name.find(module + ".") != std::string::npos;
        }))
      variable.set_requires_grad(false);
  }
  return adapter;
}

void Adapter::attach(Model& model) {
  model.set_requires_grad(false);
  for (const auto& [name, variable] : saved_) {
    variable.move_to(float32);
    variable.set_requires_grad(true);
  }
  const std::map<std::string, LinearLayer> layers = LinearLayers::of(model);
  for (const auto& [path, factors] : factors_) {
    layers.at(path).module->register_forward_hook(
        [shared = factors](nn::Module& layer, const Tensors& inputs, Tensor& output) {
          output = shared->adapt(inputs[0], output, layer.training());
        });
  }
}

void Adapter::save(const std::filesystem::path& folder, const std::string& base_model,
                   const std::optional<std::string>& revision) const {
  const Json base{{"base_model_name_or_path", lasting_name(base_model)},
                  {"revision", revision ? Json(*revision) : Json()}};
  write_adapter(folder, Config(Json::parse(config_), adapter_config_file).with(base), state_dict(), labels_);
}

std::vector<std::string> Adapter::layers() const {
  std::vector<std::string> paths;
  paths.reserve(factors_.size());
  for (const auto& [path, factors] : factors_) paths.push_back(path);
  return paths;
}

Tensor Adapter::adapt(const std::string& layer, const Tensor& input, const Tensor& output, bool training) const {
  const auto found = factors_.find(layer);
  if (found == factors_.end()) fail<ValueError>("Adapter: it does not adapt ", llm::shown(layer));
  return found->second->adapt(input, output, training);
}

void Adapter::visit_members(nn::MemberVisitor& visitor) {
  for (const auto& [path, factors] : factors_) {
    visitor.visit(path + ".lora_A", factors->down);
    visitor.visit(path + ".lora_B", factors->up);
  }
  for (auto& [name, variable] : saved_) visitor.visit(name, variable);
}

}  // namespace frit::models
