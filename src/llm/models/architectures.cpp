#include "llm/models/architectures.hpp"

#include <algorithm>
#include <array>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "frit/autograd.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/functional.hpp"

namespace frit::models {
namespace {

constexpr std::array families{&bert,  &roberta,   &xlm_roberta, &distilbert,  &mpnet,
                              &gpt2,  &llama,     &mistral,     &mixtral,     &qwen2,
                              &qwen3, &qwen3_moe, &gemma2,      &gemma3,      &gemma3_with_images,
                              &phi3,  &vit,       &dinov2,      &clip_family, &resnet_family,
                              &t5,    &whisper};

// The class of transformers that picks a family's class for this task.
std::string auto_class(std::string_view task) {
  return text("AutoModel", task == "LMHeadModel"                      ? "ForCausalLM"
                           : task == base_task || task == "TextModel" ? ""
                                                                      : task);
}

}  // namespace

Architecture find_architecture(const std::string& name, const Config& config) {
  const std::string model_type = config.string("model_type");
  const Family* own = nullptr;
  std::string known;
  for (const Family* family : families) {
    const bool is_own = family->model_type == model_type;
    for (const std::string_view task : family->tasks) {
      const Architecture candidate{family, task};
      if (name == candidate.name() || (is_own && name == auto_class(task))) return candidate;
    }
    if (is_own) own = family;
    known += text(known.empty() ? "" : ", ", family->model_type);
  }
  const std::string refusal = text("load: frit does not have the architecture '", without_controls(name), "'");
  if (own == nullptr)
    fail<FileError>(refusal, " of the model_type '", without_controls(model_type), "'; frit.models has ", known);
  known.clear();
  for (const std::string_view task : own->tasks) known += text(known.empty() ? "" : ", ", own->name, task);
  fail<FileError>(refusal, "; these weights can be loaded with `architecture` set to one of ", known);
}

const Family* find_family(const Config& config) {
  const auto found = std::ranges::find(families, config.string("model_type"), &Family::model_type);
  return found != families.end() ? *found : nullptr;
}

const Family& require_kind(const Config& config, Kind kind) {
  const Family& family = *find_architecture("AutoModel", config).family;
  constexpr std::array uses{"it is a model of texts", "it is for TextToText and `frit generate`",
                            "it is for ImageEmbedder and ImageClassifier",
                            "it is for Transcriber and `frit transcribe`"};
  if (family.kind != kind) config.refuse("model_type", uses.at(static_cast<std::size_t>(family.kind)));
  return family;
}

std::unique_ptr<Model> build(const Config& config) {
  const auto [family, task] = find_architecture(config.architecture(), config);
  // Published decoders such as Phi-3 still name code of their own, which transformers no longer uses.
  if (family->decoder_layout == nullptr) {
    for (const char* name : {"auto_map", "quantization_config", "pruned_heads"}) config.refuse_if_set(name);
  }
  return family->build(config, *family, task);
}

std::int64_t heads_at(const Config& config, const char* name, std::int64_t otherwise, std::int64_t width) {
  const std::int64_t heads = config.integer(name, otherwise);
  if (width % heads != 0) config.refuse(name, "it must divide the hidden size");
  return heads;
}

Activation activation_at(const Config& config, const char* name, std::string_view otherwise) {
  const std::string chosen = config.string(name, otherwise);
  if (chosen == "gelu") return [](const Tensor& x) { return gelu(x); };
  if (chosen == "gelu_new" || chosen == "gelu_fast" || chosen == "gelu_pytorch_tanh")
    return [](const Tensor& x) { return gelu(x, {Approximate::Tanh}); };
  if (chosen == "quick_gelu") return [](const Tensor& x) { return x * sigmoid(x * 1.702); };
  if (chosen == "relu") return relu;
  if (chosen == "silu" || chosen == "swish") return silu;
  config.refuse(name);
}

const Family& find_decoder(const Config& config) {
  std::string known;
  for (const Family* family : families) {
    if (family->decoder_layout == nullptr) continue;
    if (family->model_type == config.string("model_type")) return *family;
    known += text(known.empty() ? "" : ", ", family->model_type);
  }
  config.refuse("model_type", "frit generates with " + known);
}

Tensor Block::operator()(const Tensor& x, const Inputs& inputs) {
  return call_with_hooks([this](const Tensor& value, const Inputs& given) { return forward(value, given); }, x, inputs);
}

Tensor Stack::forward(const Tensor& x, const Inputs& inputs) {
  Tensor hidden = x;
  for (const std::unique_ptr<Block>& block : blocks) {
    if (gradient_checkpointing) {
      hidden = checkpoint([own = block.get(), inputs](const Tensor& value) { return (*own)(value, inputs); }, hidden);
    } else {
      hidden = (*block)(hidden, inputs);
    }
  }
  return hidden;
}

void Stack::visit_members(nn::MemberVisitor& visitor) {
  for (std::size_t i = 0; i < blocks.size(); ++i) visitor.visit(std::to_string(i), *blocks[i]);
}

void Model::set_gradient_checkpointing(bool on) {
  apply([on](nn::Module& module) {
    if (auto* const stack = dynamic_cast<Stack*>(&module)) stack->gradient_checkpointing = on;
  });
}

Output Model::operator()(const Inputs& inputs) {
  return call_with_hooks([this](const Inputs& given) { return forward(given); }, inputs);
}

}  // namespace frit::models
