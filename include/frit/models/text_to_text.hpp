#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "frit/llm/generation.hpp"
#include "frit/models/model.hpp"

namespace frit::models {

/// A T5 model with its tokenizer. Copies share the weights, and any number of threads may use one.
class FRIT_LLM_API TextToText {
 public:
  explicit TextToText(const std::string& name, const LoadOptions& options = {});

  /// The text that each prompt leads to, by default of at most 256 tokens. Prompts run in batches, and each may have
  /// 4,096 tokens. `on_step` runs before every step, and what it throws ends the call.
  [[nodiscard]] std::vector<std::string> generate(const std::vector<std::string>& prompts,
                                                  const llm::GenerateOptions& options = {},
                                                  const std::function<void()>& on_step = {}) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace frit::models
