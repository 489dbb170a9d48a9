#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <vector>

#include "frit/llm/chat.hpp"
#include "serve/engine.hpp"

namespace frit::serve {

// What a request's body asks for.
struct Order {
  std::string model;                // The name to report: the model's, or its adapter's.
  std::vector<Sequence> sequences;  // One for each choice.
  std::int64_t choices_per_prompt = 1;
  std::optional<llm::AnswerParser> parser = {};  // For a chat.
  bool echoes = false;
  bool streams = false;
  bool streams_usage = false;
};

// Its members run on many threads at once. They raise `Refusal`, or what the tokenizer does.
class RequestReader {
 public:
  RequestReader(llm::Model model, std::string name, std::int64_t context_length);

  // These take the bodies of /v1/chat/completions, /v1/completions and /v1/generate.
  [[nodiscard]] Order chat(const nlohmann::ordered_json& request) const;
  [[nodiscard]] Order completion(const nlohmann::ordered_json& request) const;
  [[nodiscard]] Order generate(const nlohmann::ordered_json& request) const;

 private:
  [[nodiscard]] const llm::ChatFormat& format() const;
  [[nodiscard]] llm::GenerateOptions read_options(const nlohmann::ordered_json& request,
                                                  llm::GenerateOptions defaults) const;
  [[nodiscard]] Order start_order(const nlohmann::ordered_json& request, const llm::GenerateOptions& options) const;
  void add_prompt(Order& order, const char* param, Sequence sequence, std::int64_t default_tokens) const;

  llm::Model model_;
  std::string name_;
  std::int64_t context_length_;
  llm::GenerateOptions sampling_defaults_;
  std::optional<llm::ChatFormat> format_;  // None without a tokenizer.
};

}  // namespace frit::serve
