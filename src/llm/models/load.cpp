#include "llm/models/load.hpp"

#include <nlohmann/json.hpp>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "core/utf8.hpp"
#include "frit/io.hpp"
#include "frit/ops/creation.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/random.hpp"
#include "frit/runtime.hpp"
#include "llm/folder.hpp"
#include "llm/models/architectures.hpp"
#include "llm/models/decoders/load.hpp"

namespace frit::models {
namespace {

namespace fs = std::filesystem;

// Gives a model its stored weights, in place of the pending random ones.
class WeightLoader final : nn::MemberVisitor {
 public:
  // With `replaces_head`, the tensors outside the base model need not match.
  WeightLoader(const fs::path& folder, const Config& config, Architecture architecture, bool replaces_head,
               const LoadOptions& options)
      : source_(llm::quoted_path(folder)),
        base_(architecture.family->base.empty() ? "" : text(architecture.family->base, ".")),
        path_(architecture.task == base_task ? base_ : ""),
        replaces_head_(replaces_head),
        place_{options.dtype, options.device.value_or(default_device())} {
    if (!is_floating(options.dtype) || item_size(options.dtype) == 1)
      fail<DTypeError>("load: a model computes in a float of 16 bits or more, not in ", options.dtype);
    StateDict stored = frit::load(folder, Device());
    const bool has_head = std::ranges::any_of(stored, [&](const auto& entry) { return in_base(entry.first); });
    if (!has_head) {
      for (const auto& [name, value] : std::exchange(stored, {})) stored[base_ + name] = value;
    }
    if (architecture.family->adapt != nullptr) architecture.family->adapt(stored, config);
    while (!stored.empty()) {
      const auto entry = stored.extract(stored.begin());
      const std::string name = add(entry.key(), entry.mapped());
      std::erase_if(stored, [&](const auto& other) {
        return !name.empty() && other.second.is(entry.mapped()) && weights_.emplace(other.first, weights_[name]).second;
      });
    }
  }

  [[nodiscard]] bool has_pooler() const { return weights_.contains(base_ + "pooler.dense.weight"); }

  void fill(Model& model, double deviation) {
    deviation_ = deviation;
    model.visit_members(*this);
    for (const auto& [name, value] : weights_) {
      if (!is_pooler(name) && !is_replaceable(name))
        fail<FileError>(source_, ": the weights have ", without_controls(name), ", for which ", model.architecture(),
                        " has no place");
    }
  }

 private:
  [[nodiscard]] bool in_base(const std::string& name) const { return name.starts_with(base_); }
  [[nodiscard]] bool is_pooler(const std::string& name) const { return name.starts_with(base_ + "pooler."); }
  [[nodiscard]] bool is_replaceable(const std::string& name) const {
    return replaces_head_ && (!in_base(name) || is_pooler(name));
  }

  // Returns the name that it is kept under, if it is kept.
  std::string add(std::string name, const Tensor& value) {
    // Older versions of transformers saved these constants, and gave a norm's parameters TensorFlow's names.
    if (name.ends_with("embeddings.position_ids") || name.ends_with("embeddings.token_type_ids")) return {};
    if (name.ends_with("LayerNorm.gamma")) name.replace(name.rfind('.'), std::string::npos, ".weight");
    if (name.ends_with("LayerNorm.beta")) name.replace(name.rfind('.'), std::string::npos, ".bias");
    const bool is_count = name.ends_with(".num_batches_tracked");
    if (!is_count && (!is_floating(value.dtype()) || item_size(value.dtype()) == 1))
      fail<FileError>(source_, ": ", without_controls(name), " is ", value.dtype(), ", not a float of 16 bits or more");
    // It is computed now, since a flush after the model is built would also compute the random weights.
    const Tensor placed =
        value.to(is_count ? int64 : place_.dtype.value_or(float32)).to(place_.device.value_or(Device()));
    eval({placed});
    if (!weights_.emplace(name, placed).second)
      fail<FileError>(source_, ": the weights have ", without_controls(name), " twice, under an old and a new name");
    return name;
  }

  Tensor take(std::string_view member, const Shape& shape) {
    const std::string name = text(path_, member);
    const auto stored = weights_.extract(name);
    if (stored && stored.mapped().shape() == shape) return stored.mapped();
    if (is_replaceable(name)) return member == "bias" ? zeros(shape, place_) : randn(shape, place_) * deviation_;
    if (!stored) fail<FileError>(source_, ": the weights lack ", name);
    fail<FileError>(source_, ": ", name, " has shape ", stored.mapped().shape(), ", and config.json asks for ", shape);
  }

  void visit(std::string_view name, Parameter& parameter) override {
    if (!parameter.defined()) return;
    const Tensor value = take(name, parameter.shape());
    const auto tied = std::ranges::find_if(made_, [&](const auto& earlier) { return earlier.first.is(value); });
    parameter = tied != made_.end() ? tied->second : Parameter(value, parameter.requires_grad());
    made_.emplace_back(value, parameter);
  }
  void visit(std::string_view name, nn::Buffer& buffer) override {
    if (buffer.defined()) buffer = nn::Buffer(take(name, buffer.shape()));
  }
  void visit(std::string_view name, nn::Module& child) override {
    const std::size_t length = path_.size();
    path_ += text(name, ".");
    child.visit_members(*this);
    path_.resize(length);
  }

  std::string source_;
  std::string base_;  // All names are those that a model with a head has, so the base model's start with this.
  std::string path_;
  bool replaces_head_;
  TensorOptions place_;
  double deviation_ = 0;
  StateDict weights_;
  std::vector<std::pair<Tensor, Parameter>> made_;
};

}  // namespace

Config with_options(const Config& stored, const LoadOptions& options, const std::vector<std::string>& labels) {
  const std::string name = options.architecture.value_or(stored.architecture());
  nlohmann::json changes;
  changes["architectures"].push_back(find_architecture(name.empty() ? "AutoModel" : name, stored).name());
  if (options.num_labels && *options.num_labels != std::ssize(stored.labels())) {
    if (*options.num_labels < 1) fail<ValueError>("load: num_labels must be at least 1, not ", *options.num_labels);
    changes["num_labels"] = *options.num_labels;
    changes["id2label"] = changes["label2id"] = changes["problem_type"] = nullptr;
  }
  if (!labels.empty()) {
    changes["num_labels"] = labels.size();
    changes["id2label"] = changes["label2id"] = nullptr;
    for (std::size_t i = 0; i < labels.size(); ++i) changes["label2id"][labels[i]] = i;
    for (std::size_t i = 0; i < labels.size(); ++i) changes["id2label"][text(i)] = labels[i];
    if (labels != stored.labels()) changes["problem_type"] = nullptr;
  }
  return stored.with(changes);
}

std::vector<SentenceModule> read_sentence_modules(const fs::path& folder) {
  const fs::path path = folder / "modules.json";
  if (!llm::is_file(path)) return {};
  nlohmann::json list = nlohmann::json::parse(llm::read_text_file(path), nullptr, false);
  if (!list.is_array()) fail<FileError>(llm::quoted_path(path), " must hold a JSON list");
  std::vector<SentenceModule> modules;
  for (nlohmann::json& entry : list) {
    const Config module(std::move(entry), llm::quoted_path(path));
    std::string type = module.string("type");
    if (type.starts_with("sentence_transformers.")) type.erase(0, type.rfind('.') + 1);
    const std::string inside = module.string("path");
    if (inside.find_first_of("/\\:") != std::string::npos || inside == "..")
      module.refuse("path", "it must name a folder inside the model's");
    modules.push_back({type, inside});
  }
  return modules;
}

Config read_preprocessor_config(const fs::path& folder, const char* part) {
  const Config processor = Config::if_present(folder / "processor_config.json");
  return processor.has(part) ? processor.part(part) : Config(folder / "preprocessor_config.json");
}

fs::path folder_of(const std::string& name, const LoadOptions& options) {
  return llm::resolve(name, options.download, [&](const fs::path& folder, const llm::FetchIfPresent& fetch) {
    build(with_options(Config(folder / "config.json"), options));
    if (const Kind kind = kind_of(utf8_name(folder)); kind == Kind::Image || kind == Kind::Speech) {
      fetch("preprocessor_config.json");
      fetch("processor_config.json");
    }
    fetch("vocab.txt");
    if (!fetch("modules.json")) return;
    fetch("sentence_bert_config.json");
    fetch("config_sentence_transformers.json");
    for (const SentenceModule& module : read_sentence_modules(folder)) {
      if (module.type == "Pooling") fetch(module.path + "/config.json");
    }
  });
}

std::unique_ptr<Model> load_folder(const fs::path& folder, const LoadOptions& options,
                                   const std::vector<std::string>& labels, const StoredAdapter* decoder_adapter) {
  const Config stored(folder / "config.json");
  Config config = with_options(stored, options, labels);
  const Architecture architecture = find_architecture(config.architecture(), config);
  if (architecture.family->decoder_layout != nullptr)
    return load_decoder(folder, config, architecture, options, decoder_adapter);
  if (options.quantization)
    fail<ValueError>("load: only decoders can be quantized, and ", architecture.name(), " is none");
  build(config);  // A model that cannot run is refused before its weights are read.
  const bool replaces_head =
      !stored.architecture().ends_with(architecture.task) || config.labels().size() != stored.labels().size();
  WeightLoader loader(folder, config, architecture, replaces_head, options);
  if (architecture.task == base_task && !loader.has_pooler()) config = config.with({{"add_pooling_layer", false}});
  std::unique_ptr<Model> model = build(config);
  loader.fill(*model, config.fraction("initializer_range", 0.02));
  model->eval();
  return model;
}

std::unique_ptr<Model> create(const std::string& config) {
  const nlohmann::json parsed = nlohmann::json::parse(config, nullptr, false);
  if (!parsed.is_object()) fail<ValueError>("create: the config is not a JSON object");
  return build(Config(parsed, "config.json"));
}

}  // namespace frit::models
