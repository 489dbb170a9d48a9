#pragma once

#include <CLI/CLI.hpp>
#include <frit/llm.hpp>
#include <frit/models/model.hpp>

void add_generate(CLI::App& app);
void add_chat(CLI::App& app);
void add_transcribe(CLI::App& app);
void add_embed(CLI::App& app);
void add_classify(CLI::App& app);
void add_quantize(CLI::App& app);
void add_finetune(CLI::App& app);
void add_serve(CLI::App& app);

// The arguments that name a model and say where it runs.
class ModelArguments {
 public:
  void add_to(CLI::App& command, const std::string& example = "openai-community/gpt2",
              const std::string& dtype_help = "By default that of the stored weights with tensor cores, else float32");
  [[nodiscard]] const std::string& name() const { return name_; }
  // Sets the number of threads, and returns the other arguments.
  [[nodiscard]] frit::llm::LoadOptions apply() const;
  // The same for `frit::models`, whose default is float32.
  [[nodiscard]] frit::models::LoadOptions for_models() const;
  [[nodiscard]] frit::models::Kind kind() const { return frit::models::kind_of(name_, {.revision = revision_}); }
  [[nodiscard]] frit::llm::Model load() const { return frit::llm::load(name_, apply()); }

 private:
  std::string name_;
  std::string device_;
  std::string dtype_;
  std::string revision_ = "main";
  int threads_ = 0;
};

// The arguments that say how a language model generates: its adapters, its cache, and speculative decoding.
class EngineArguments {
 public:
  void add_to(CLI::App& command);
  // The model with its adapters.
  [[nodiscard]] frit::llm::Model load(const ModelArguments& model) const;
  // `options` with these arguments. It loads the draft model.
  [[nodiscard]] frit::llm::SchedulerOptions scheduling(const ModelArguments& model,
                                                       frit::llm::SchedulerOptions options = {}) const;
  // The name of the adapter that was given first, if any.
  [[nodiscard]] const std::string& first_adapter() const { return first_adapter_; }
  [[nodiscard]] bool has_any() const { return *this != EngineArguments(); }
  bool operator==(const EngineArguments&) const = default;

 private:
  void add_adapter(const std::string& argument);

  std::map<std::string, std::filesystem::path> adapters_;
  std::string first_adapter_;
  bool has_no_prefix_cache_ = false;
  std::int64_t cache_bits_ = 0;
  std::optional<std::int64_t> draft_tokens_;
  std::string draft_model_;
};

// The arguments that choose tokens.
class SamplingArguments {
 public:
  void add_to(CLI::App& command);
  [[nodiscard]] const frit::llm::GenerateOptions& given() const { return options_; }
  [[nodiscard]] bool needs_model() const { return takes_model_defaults_ || schema_; }
  // With the model's defaults if they were asked for, and the schema's grammar.
  [[nodiscard]] frit::llm::GenerateOptions for_model(const frit::llm::Model& model) const;

 private:
  frit::llm::GenerateOptions options_;
  const CLI::App* command_ = nullptr;
  bool takes_model_defaults_ = false;
  std::optional<std::string> schema_;
};

// Writes valid UTF-8 to standard output at once. Control characters that could steer a terminal are spelled out.
void show(std::string_view text);
