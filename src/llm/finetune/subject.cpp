#include "llm/finetune/subject.hpp"

#include "core/utf8.hpp"
#include "frit/io.hpp"
#include "llm/folder.hpp"
#include "llm/json_fields.hpp"
#include "llm/models/architectures.hpp"
#include "ops/runtime/derived_copies.hpp"

namespace frit::models {
namespace {

constexpr std::string_view classifies = "ForSequenceClassification";

// The family's class that predicts the next token, or else the one that classifies texts.
Architecture class_to_train(const Config& config) {
  const Family* const family = find_architecture("AutoModel", config).family;
  for (const std::string_view task : family->tasks) {
    if (task_type_of(task) == "CAUSAL_LM") return {family, task};
  }
  if (std::ranges::count(family->tasks, classifies) == 0)
    config.refuse("model_type", "finetune trains language models such as Llama, and text encoders such as BERT");
  return {family, classifies};
}

}  // namespace

Subject::Subject(const std::string& name, const FinetuneOptions& options)
    : options_(options), name_(name), files_(name, {.architecture = "AutoModel", .download = options.download}) {
  const Config config = files_.config();
  const Architecture architecture = class_to_train(config);
  architecture_ = architecture.name();
  config.refuse_if_set("output_router_logits");
  is_language_model_ = architecture.task != classifies;
  max_length_ = build(config.with({{"architectures", llm::Json::array({architecture_})}}))->max_length();
  if (!is_language_model_ && options.bits) fail<ValueError>("finetune: bits is for language models, not for encoders");
  if (options.full && llm::is_file(files_.base))
    fail<ValueError>("finetune: over a GGUF file it trains only an adapter; full needs the original folder");
  if (files_.adapter && !options.full && config.architecture() != architecture_)
    fail<ValueError>("finetune: the adapter is for ", config.architecture(), ", not for ", architecture_);
}

std::vector<std::string> Subject::known_labels() const {
  const Config config = files_.config();
  return config.architecture() == architecture_ ? config.labels() : std::vector<std::string>();
}

void Subject::load(const std::vector<std::string>& labels, Device device, DType dtype) {
  // Weights that are trained stay in float32, and autocast narrows them.
  LoadOptions how{.device = device, .dtype = options_.full ? float32 : dtype, .architecture = architecture_};
  if (options_.bits) how.quantization = quant::Scheme{*options_.bits};
  if (options_.full) {
    model_ = files_.load(how, labels);
    if (std::ranges::any_of(model_->named_buffers(), [](const auto& named) { return named.first.ends_with(".codes"); }))
      fail<ValueError>("finetune: quantized weights are frozen, so full needs the original model");
  } else if (files_.adapter) {
    if (!is_language_model_ && labels != known_labels())
      fail<ValueError>("finetune: the data has labels that the adapter does not have; start from its base model");
    model_ = files_.load_base(how, labels);
    adapter_.emplace(Adapter::load(*model_, utf8_path(name_)));
  } else {
    model_ = files_.load_base(how, labels);
    adapter_.emplace(*model_, options_.lora);
  }
  // Packed for the forward and for the backward pass, frozen weights would take three times their size to save 5 %.
  for (const Parameter& weight : model_->parameters()) {
    if (!weight.requires_grad()) ops::keep_no_derived_copies(weight);
  }
}

void Subject::save(const std::filesystem::path& out) const {
  if (adapter_) {
    if (files_.tokenizer != files_.base) files_.copy_tokenizer(out);
    const std::string& revision = files_.download.revision;
    return adapter_->save(out, files_.base_name, revision == "main" ? std::nullopt : std::optional(revision));
  }
  files_.copy_small_files(out);
  llm::Json config = llm::Json::parse(model_->config());
  config.erase("torch_dtype");
  config["dtype"] = "float32";
  llm::write_json(out / "config.json", config);
  save_sharded(state_dict(model_->named_parameters()), out, {.metadata = {{"format", "pt"}}});
}

}  // namespace frit::models
