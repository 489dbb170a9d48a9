#include <algorithm>
#include <frit/models/text_to_text.hpp>
#include <iostream>

#include "language_models.hpp"

namespace {

using namespace frit::llm;

constexpr std::int64_t default_tokens = 256;

struct Arguments {
  ModelArguments model;
  EngineArguments engine;
  SamplingArguments sampling;
  std::string prompt;
  bool is_chat = false;
  std::optional<std::int64_t> logprobs;
  bool prompt_logprobs = false;

  [[nodiscard]] GenerateOptions completed(GenerateOptions options) const {
    options.is_chat = is_chat;
    options.logprobs = logprobs;
    options.prompt_logprobs = prompt_logprobs;
    options.adapter = engine.first_adapter();
    return options;
  }
};

// A line for each token, whose columns are the id, the log-probability and the text, and then those of the
// alternatives.
void show_logprobs(const Tokenizer& tokenizer, const Update& update) {
  const auto columns = [&](Token token, double logprob) {
    std::string line = std::to_string(token) + '\t' + std::to_string(logprob) + '\t';
    if (token >= tokenizer.vocab_size()) return line;
    for (const char c : tokenizer.decode({token}, {.is_continuation = true}))
      line += c == '\n' ? "\\x0a" : c == '\t' ? "\\x09" : std::string(1, c);
    return line;
  };
  for (const TokenLogprob& each : update.logprobs) {
    std::string line = columns(each.token, each.logprob);
    for (const auto& [token, logprob] : each.top) line += '\t' + columns(token, logprob);
    show(line + '\n');
  }
}

void generate_text_to_text(const Arguments& arguments) {
  if (arguments.engine.has_any() || arguments.sampling.needs_model())
    throw frit::ValueError(
        "generate: only a decoder takes --json-schema, --generation-config, and the options for adapters, the cache "
        "and drafts");
  const frit::models::TextToText t5(arguments.model.name(), arguments.model.for_models());
  show(t5.generate({arguments.prompt}, arguments.completed(arguments.sampling.given())).front() + "\n");
}

void generate(Arguments& arguments) {
  if (arguments.prompt == "-") arguments.prompt.assign(std::istreambuf_iterator<char>(std::cin), {});
  if (arguments.model.kind() == frit::models::Kind::TextToText) return generate_text_to_text(arguments);
  const Model model = arguments.engine.load(arguments.model);
  if (model.adapter_names().size() > 1) throw frit::ValueError("generate: one text can use only one --adapter");
  const Tokenizer& tokenizer = model.tokenizer();
  GenerateOptions options = arguments.completed(arguments.sampling.for_model(model));
  const Tokens ids = arguments.is_chat
                         ? tokenizer.apply_chat_template({{"user", arguments.prompt}}, {.add_generation_prompt = true})
                         : tokenizer.encode(arguments.prompt);
  if (!options.max_new_tokens)
    options.max_new_tokens = std::clamp<std::int64_t>(model.context_length() - std::ssize(ids), 1, default_tokens);
  const bool is_table = options.logprobs || options.prompt_logprobs;
  const auto report = [&](const Update& update) { is_table ? show_logprobs(tokenizer, update) : show(update.text); };
  model.generate(ids, options, {.on_update = report}, arguments.engine.scheduling(arguments.model));
  if (!is_table) show("\n");
}

}  // namespace

void add_generate(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command =
      *app.add_subcommand("generate", "Continue a text with a language model, by default for 256 tokens");
  arguments->model.add_to(command);
  command.add_option("-p,--prompt", arguments->prompt, "The text, or - to read it from standard input")->required();
  command.add_flag("--chat", arguments->is_chat, "Answer the prompt as a message, by the model's chat template");
  arguments->sampling.add_to(command);
  command.add_option("--logprobs", arguments->logprobs,
                     "Print a line for each token, with its log-probability and so many alternatives");
  command.add_flag("--prompt-logprobs", arguments->prompt_logprobs, "Print such lines for the prompt too");
  arguments->engine.add_to(command);
  command.callback([arguments] { generate(*arguments); });
}
