#pragma once

#include <filesystem>

#include "frit/llm/generation.hpp"

namespace frit::llm {

// The sampling settings of a model's generation_config.json.
class SamplingDefaults {
 public:
  explicit SamplingDefaults(const std::filesystem::path& folder);

  // Raises `FileError` if the file has a bad value. That does not keep the model from loading.
  [[nodiscard]] GenerateOptions over(GenerateOptions options) const;

 private:
  std::optional<double> temperature_, top_k_, top_p_, min_p_, repetition_penalty_;
  std::string complaint_;
};

}  // namespace frit::llm
