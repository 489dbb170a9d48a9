#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frit/hub.hpp"
#include "frit/llm/generation.hpp"
#include "frit/tensor.hpp"

namespace frit::llm {

struct LoadOptions {
  std::optional<Device> device = {};  ///< By default `default_device()`.
  std::optional<DType> dtype = {};    ///< By default that of the stored weights with tensor cores, else float32.
  hub::DownloadOptions download = {};
  /// The folders of LoRA adapters, by the names that `GenerateOptions::adapter` takes. They share the model's weights.
  std::map<std::string, std::filesystem::path> adapters = {};
};

/// The folder that has a model's files: `name` itself, or the repository of that name once it is in the Hub's cache.
FRIT_LLM_API std::filesystem::path resolve(const std::string& name, const hub::DownloadOptions& options = {});

/// Loads any decoder of `frit::models` from a folder, a GGUF file, or a repository such as "openai-community/gpt2".
FRIT_LLM_API Model load(const std::string& name, const LoadOptions& options = {});

/// A language model. Copies share the weights, and any number of threads may use one.
class FRIT_LLM_API Model {
 public:
  /// As it was given to `load`.
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] Device device() const;
  [[nodiscard]] std::int64_t vocab_size() const;
  /// The most tokens that a prompt and its continuation may have together.
  [[nodiscard]] std::int64_t context_length() const;
  /// A `prefill_chunk` that keeps the other streams flowing on the model's device. `frit serve` uses it.
  [[nodiscard]] std::int64_t streaming_prefill_chunk() const;
  /// The tokens that end a generation.
  [[nodiscard]] const Tokens& eos_token_ids() const;
  /// Raises `FileError`, with the reason, if the model has no tokenizer that frit can read.
  [[nodiscard]] const Tokenizer& tokenizer() const;
  /// `otherwise`, with the sampling settings that the model's generation_config.json has.
  [[nodiscard]] GenerateOptions generation_defaults(const GenerateOptions& otherwise = {}) const;
  /// Those of `LoadOptions::adapters`, in order.
  [[nodiscard]] std::vector<std::string> adapter_names() const;

  /// Continues `prompt`, and returns the new tokens, with the end token if one came. The model keeps the keys and
  /// values of its last call, for a next one that continues it.
  Tokens generate(const Tokens& prompt, const GenerateOptions& options = {}, const Callbacks& callbacks = {},
                  const SchedulerOptions& scheduling = {}) const;
  /// `generate` for each prompt, with continuous batching.
  std::vector<Tokens> generate_batch(const std::vector<Tokens>& prompts, const GenerateOptions& options = {},
                                     const Callbacks& callbacks = {}, const SchedulerOptions& scheduling = {}) const;
  /// The assistant's answer to a conversation.
  std::string chat(const std::vector<Message>& messages, const GenerateOptions& options = {},
                   const Callbacks& callbacks = {}, const SchedulerOptions& scheduling = {}) const;
  /// The float32 logits of the token after each of `ids`, as [length, vocab_size] on the model's device.
  [[nodiscard]] Tensor logits(const Tokens& ids) const;

 private:
  friend class Scheduler;
  friend FRIT_LLM_API Model load(const std::string& name, const LoadOptions& options);
  struct Parts;
  struct LastCall;
  explicit Model(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
  std::shared_ptr<LastCall> last_call_;
};

}  // namespace frit::llm
