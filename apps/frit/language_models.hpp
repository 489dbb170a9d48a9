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

void add_generate_options(CLI::App& command, frit::llm::GenerateOptions& options);

// Writes valid UTF-8 to standard output at once. Control characters that could steer a terminal are spelled out.
void show(std::string_view text);
