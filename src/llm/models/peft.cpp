#include "llm/models/peft.hpp"

#include <array>
#include <cmath>

#include "core/utf8.hpp"
#include "frit/io.hpp"
#include "llm/folder.hpp"
#include "llm/json_fields.hpp"

namespace frit::models {
namespace {

namespace fs = std::filesystem;
using llm::Json;
using llm::member;

constexpr std::string_view key_prefix = "base_model.model.";
constexpr std::string_view wrapped = ".base_layer";  // Comes before the parameters that an adapted layer had itself.

// These are followed, or have no bearing on a stored adapter's results. Any other must be off.
constexpr auto known_settings = std::to_array<std::string_view>({"peft_type",
                                                                 "peft_version",
                                                                 "task_type",
                                                                 "auto_mapping",
                                                                 "base_model_name_or_path",
                                                                 "revision",
                                                                 "inference_mode",
                                                                 "r",
                                                                 "rank_pattern",
                                                                 "lora_alpha",
                                                                 "lora_dropout",
                                                                 "use_rslora",
                                                                 "target_modules",
                                                                 "exclude_modules",
                                                                 "layers_to_transform",
                                                                 "layers_pattern",
                                                                 "modules_to_save",
                                                                 "bias",
                                                                 "fan_in_fan_out",
                                                                 "init_lora_weights",
                                                                 "megatron_core",
                                                                 "qalora_group_size",
                                                                 "eva_config"});

struct Task {
  std::string_view task_type, ending;
};
constexpr auto tasks = std::to_array<Task>({{"CAUSAL_LM", "ForCausalLM"},
                                            {"CAUSAL_LM", "LMHeadModel"},
                                            {"SEQ_CLS", "ForSequenceClassification"},
                                            {"TOKEN_CLS", "ForTokenClassification"},
                                            {"QUESTION_ANS", "ForQuestionAnswering"},
                                            {"SEQ_2_SEQ_LM", "ForConditionalGeneration"},
                                            {"FEATURE_EXTRACTION", "Model"}});

bool remove_suffix(std::string& name, std::string_view suffix) {
  const bool has_it = name.ends_with(suffix);
  if (has_it) name.resize(name.size() - suffix.size());
  return has_it;
}

// PEFT's files have no place for them, so frit keeps them in the weights' metadata.
std::vector<std::string> labels_in(const fs::path& weights) {
  if (weights.filename() != adapter_weights_file) return {};
  const Metadata metadata = safetensors_info(weights).metadata;
  if (!metadata.contains("labels")) return {};
  Json settings;
  settings["labels"] = Json::parse(metadata.at("labels"), nullptr, false);
  return Config(std::move(settings), llm::quoted_path(weights)).strings("labels");
}

}  // namespace

bool is_adapter(const fs::path& folder) {
  constexpr std::array own_weights{"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                                   "pytorch_model.bin.index.json"};
  return llm::is_file(folder / adapter_config_file) &&
         std::ranges::none_of(own_weights, [&](const char* name) { return llm::is_file(folder / name); });
}

std::string lasting_name(const std::string& model) {
  std::error_code ignored;
  const fs::path path = utf8_path(model);
  return fs::exists(path, ignored) ? utf8_name(fs::weakly_canonical(fs::absolute(path))) : model;
}

Config read_adapter_config(const fs::path& folder) {
  Config config(folder / adapter_config_file);
  if (config.string("peft_type") != "LORA") config.refuse("peft_type", "frit implements only LORA");
  const Json settings = Json::parse(config.json());
  for (const auto& [name, value] : settings.items()) {
    if (std::ranges::count(known_settings, name) == 0) config.refuse_if_set(name.c_str());
  }
  // The other ways to start an adapter also change the model's own weights.
  const Json& start = member(settings, "init_lora_weights");
  if (start.is_string() && start != "gaussian" && start != "orthogonal" && start != "eva")
    config.refuse("init_lora_weights");
  lora_scaling(config, 1);
  return config;
}

double lora_scaling(const Config& config, std::int64_t rank) {
  const auto size = static_cast<double>(rank);
  return config.positive("lora_alpha", 8) / (config.flag("use_rslora") ? std::sqrt(size) : size);
}

std::string task_type_of(std::string_view architecture) {
  const auto found = std::ranges::find_if(tasks, [&](const Task& task) { return architecture.ends_with(task.ending); });
  return found == tasks.end() ? "" : std::string(found->task_type);
}

std::string architecture_for(const Config& config) {
  const auto found = std::ranges::find(tasks, config.string("task_type"), &Task::task_type);
  if (found == tasks.end()) return config.part("auto_mapping").string("base_model_class");
  if (found->task_type == "SEQ_2_SEQ_LM") return "";  // The stored class is the only one.
  return text("AutoModel", found->ending == "Model" ? "" : found->ending);
}

StoredAdapter::StoredAdapter(const fs::path& folder) : config(read_adapter_config(folder)) {
  const bool is_pickled = !llm::is_file(folder / adapter_weights_file) && llm::is_file(folder / "adapter_model.bin");
  const fs::path weights = folder / (is_pickled ? "adapter_model.bin" : adapter_weights_file);
  source = llm::quoted_path(weights);
  for (const auto& [key, tensor] : frit::load(weights, Device())) {
    if (!key.starts_with(key_prefix) || !is_floating(tensor.dtype()))
      fail<FileError>(source, ": ", without_controls(key), " is not a tensor of a PEFT adapter");
    // With `bias`, PEFT stores those of `modules_to_save` twice more.
    if (key.ends_with(".modules_to_save.bias") || key.ends_with(".original_module.bias")) continue;
    std::string name = key.substr(key_prefix.size());
    if (remove_suffix(name, ".lora_A.weight")) {
      factors[name].down = tensor;
    } else if (remove_suffix(name, ".lora_B.weight")) {
      factors[name].up = tensor;
    } else if (name.find(".lora_") != std::string::npos) {
      fail<FileError>(source, " has ", without_controls(name), "; frit implements LoRA only for linear layers");
    } else {
      if (const std::size_t at = name.find(wrapped); at != std::string::npos) name.erase(at, wrapped.size());
      whole[name] = tensor;
    }
  }
  if (factors.empty()) fail<FileError>(source, " has no lora_A or lora_B");
  for (const auto& [layer, pair] : factors) {
    const auto& [down, up] = pair;
    if (!down.defined() || !up.defined() || down.ndim() != 2 || up.ndim() != 2 || down.size(0) != up.size(1) ||
        down.size(0) == 0)
      fail<FileError>(source, ": ", without_controls(layer), " needs two matrices of one rank, lora_A and lora_B");
  }
  labels = labels_in(weights);
  if (const Config model = Config::if_present(folder / "config.json"); labels.empty() && model.has("id2label"))
    labels = model.labels();
}

void write_adapter(const fs::path& folder, const Config& config, const StateDict& tensors,
                   const std::vector<std::string>& labels) {
  StateDict keyed;
  for (const auto& [name, tensor] : tensors) {
    const std::string layer = name.substr(0, name.rfind('.'));
    const bool is_wrapped = tensors.contains(layer + ".lora_A.weight");
    keyed[text(key_prefix, layer, is_wrapped ? wrapped : "", name.substr(layer.size()))] = tensor;
  }
  Metadata metadata{{"format", "pt"}};
  if (!labels.empty()) metadata["labels"] = Json(labels).dump();
  llm::write_json(folder / adapter_config_file, Json::parse(config.json()));
  save(keyed, folder / adapter_weights_file, {metadata});
}

}  // namespace frit::models
