#include <algorithm>
#include <frit/models/text_to_text.hpp>
#include <iostream>

#include "language_models.hpp"

namespace {

using namespace frit::llm;

constexpr std::int64_t default_tokens = 256;

struct Arguments {
  ModelArguments model;
  std::string prompt;
  bool is_chat = false;
  GenerateOptions options;
};

void generate(Arguments& arguments) {
  if (arguments.prompt == "-") arguments.prompt.assign(std::istreambuf_iterator<char>(std::cin), {});
  GenerateOptions& options = arguments.options;
  options.is_chat = arguments.is_chat;
  if (arguments.model.kind() == frit::models::Kind::TextToText) {
    const frit::models::TextToText t5(arguments.model.name(), arguments.model.for_models());
    return show(t5.generate({arguments.prompt}, options).front() + "\n");
  }
  const Model model = arguments.model.load();
  const Tokens ids = arguments.is_chat ? model.tokenizer().apply_chat_template({{"user", arguments.prompt}},
                                                                               {.add_generation_prompt = true})
                                       : model.tokenizer().encode(arguments.prompt);
  if (!options.max_new_tokens)
    options.max_new_tokens = std::clamp<std::int64_t>(model.context_length() - std::ssize(ids), 1, default_tokens);
  model.generate(ids, options, {.on_update = [](const Update& update) { show(update.text); }});
  show("\n");
}

}  // namespace

void add_generate(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command =
      *app.add_subcommand("generate", "Continue a text with a language model, by default for 256 tokens");
  arguments->model.add_to(command);
  command.add_option("-p,--prompt", arguments->prompt, "The text, or - to read it from standard input")->required();
  command.add_flag("--chat", arguments->is_chat, "Answer the prompt as a message, by the model's chat template");
  add_generate_options(command, arguments->options);
  command.callback([arguments] { generate(*arguments); });
}
