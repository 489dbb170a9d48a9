#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "frit/parameter.hpp"
#include "llm/models/config.hpp"

// PEFT's files for a LoRA adapter. Failures raise `FileError`.
namespace frit::models {

inline constexpr const char* adapter_config_file = "adapter_config.json";
inline constexpr const char* adapter_weights_file = "adapter_model.safetensors";

// A folder that also has weights of its own is not one.
bool is_adapter(const std::filesystem::path& folder);

// The absolute path of a folder or file, or a repository's name as it is.
std::string lasting_name(const std::string& model);

// Refuses the settings that frit does not implement.
Config read_adapter_config(const std::filesystem::path& folder);

// What the product of the factors is multiplied by.
double lora_scaling(const Config& config, std::int64_t rank);

// PEFT's name for the task of an architecture, and back to the name of an "AutoModel" class. Empty if there is none.
std::string task_type_of(std::string_view architecture);
std::string architecture_for(const Config& config);

// The tensors say which layers an adapter changes, so the settings that choose them need not be read.
struct StoredAdapter {
  struct Factors {
    Tensor down;  // lora_A: [rank, inputs].
    Tensor up;    // lora_B: [outputs, rank].
  };

  explicit StoredAdapter(const std::filesystem::path& folder);

  Config config;
  std::string source;                      // For messages.
  std::map<std::string, Factors> factors;  // By the layer's path.
  StateDict whole;                         // They replace the model's.
  std::vector<std::string> labels;         // Of a classifier, if their names are known.
};

// `tensors` have the names that they have in the model, such as "model.layers.0.mlp.up_proj.lora_A.weight".
void write_adapter(const std::filesystem::path& folder, const Config& config, const StateDict& tensors,
                   const std::vector<std::string>& labels);

}  // namespace frit::models
