#pragma once

#include <span>

#include "frit/models/model.hpp"
#include "llm/models/config.hpp"

// The architectures that frit has. To add one, define its `Family` in a file of its own, and list it in
// architectures.cpp. Its constructor reads the config, and refuses the settings that it does not implement.
namespace frit::models {

struct DecoderLayout;

// The classes of transformers that share a base model. A class's name is the family's name followed by a task.
struct Family {
  std::string_view name;                    // "Bert".
  std::string_view model_type;              // As config.json has it.
  std::string_view base;                    // The name of the base model inside one with a head.
  std::span<const std::string_view> tasks;  // "Model", "ForSequenceClassification" and so on.
  std::unique_ptr<Model> (*build)(const Config& config, const Family& family, std::string_view task);
  DecoderLayout (*decoder_layout)(const Config& config) = nullptr;  // Only decoders have one.
  Kind kind = Kind::Text;
  // Gives the stored tensors the names that the model has. Those that it makes the same tensor become one parameter.
  void (*adapt)(StateDict& stored, const Config& config) = nullptr;
};

inline constexpr std::string_view base_task = "Model";

extern const Family gpt2, llama, mistral, mixtral, qwen2, qwen3, qwen3_moe, gemma2, gemma3, gemma3_with_images, phi3;
extern const Family bert, roberta, xlm_roberta, distilbert, mpnet;
extern const Family vit, dinov2, clip_family, resnet_family, t5, whisper;

struct Architecture {
  const Family* family;
  std::string_view task;

  [[nodiscard]] std::string name() const { return std::string(family->name).append(task); }
};

// Finds a class by its name. The names of transformers' "AutoModel" classes go by the config's `model_type`.
Architecture find_architecture(const std::string& name, const Config& config);

// By the config's `model_type`. Null if frit does not have it.
const Family* find_family(const Config& config);
// Raises unless there is one of that kind.
const Family& require_kind(const Config& config, Kind kind);

// The model that the config names. Its random weights are pending, so they cost nothing if they are replaced at once.
std::unique_ptr<Model> build(const Config& config);

// By the config's `model_type`. Raises unless that is a decoder's.
const Family& find_decoder(const Config& config);

// The number of heads that the setting `name` gives.
std::int64_t heads_at(const Config& config, const char* name, std::int64_t otherwise, std::int64_t width);

// The function that a setting such as `hidden_act` names.
using Activation = Tensor (*)(const Tensor&);
Activation activation_at(const Config& config, const char* name, std::string_view otherwise);

}  // namespace frit::models
