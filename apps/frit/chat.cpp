#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <iostream>

#include "language_models.hpp"

namespace {

using namespace frit::llm;

constexpr std::int64_t default_room_for_answer = 256;
constexpr std::string_view adapter_command = "/adapter ";

struct Arguments {
  ModelArguments model;
  EngineArguments engine;
  SamplingArguments sampling;
  std::optional<std::string> system;
};

struct Interrupted {};

// While it lives, Ctrl-C ends only the answer.
class CatchInterrupt {
 public:
  CatchInterrupt() {
    has_come = false;
    previous_ = std::signal(SIGINT, [](int) { has_come = true; });
  }
  CatchInterrupt(const CatchInterrupt&) = delete;
  CatchInterrupt& operator=(const CatchInterrupt&) = delete;
  ~CatchInterrupt() { std::signal(SIGINT, previous_); }

  static void check() {
    if (has_come) throw Interrupted();
  }

 private:
  static inline std::atomic<bool> has_come;
  void (*previous_)(int);
};

// The tokens of the conversation, which loses its oldest exchanges until an answer fits.
Tokens fit(const Model& model, std::vector<Message>& messages, const Arguments& arguments) {
  const std::int64_t room =
      std::min(arguments.sampling.given().max_new_tokens.value_or(default_room_for_answer), model.context_length() / 2);
  const std::int64_t kept = arguments.system ? 1 : 0;
  while (true) {
    Tokens ids = model.tokenizer().apply_chat_template(messages, {.add_generation_prompt = true});
    if (std::ssize(ids) + room <= model.context_length() || std::ssize(messages) == kept + 1) return ids;
    messages.erase(messages.begin() + kept, messages.begin() + kept + 2);
    std::fputs("(the oldest exchange no longer fits the context, and is left out)\n", stderr);
  }
}

std::string answer(const Model& model, const Tokens& ids, GenerateOptions options, const SchedulerOptions& scheduling) {
  if (options.max_new_tokens > std::max<std::int64_t>(model.context_length() - std::ssize(ids), 0))
    options.max_new_tokens.reset();
  std::string text;
  const auto collect = [&](const Update& update) {
    text += update.text;
    show(update.text);
  };
  try {
    const CatchInterrupt catching;
    model.generate(ids, options, {collect, CatchInterrupt::check}, scheduling);
    show("\n");
  } catch (const Interrupted&) {
    show("\n");
  }
  return text;
}

void chat(const Arguments& arguments) {
  const Model model = arguments.engine.load(arguments.model);
  // The cache of one conversation is kept whatever its size.
  const SchedulerOptions scheduling = arguments.engine.scheduling(arguments.model, {.max_cache_bytes = INT64_MAX});
  GenerateOptions options = arguments.sampling.for_model(model);
  options.is_chat = true;
  options.adapter = arguments.engine.first_adapter();
  std::vector<Message> opening;
  if (arguments.system) opening.push_back({"system", *arguments.system});
  std::vector<Message> messages = opening;
  // A model or options that cannot work fail here, before anything is typed.
  messages.push_back({"user", ""});
  GenerateOptions trial = options;
  if (trial.max_new_tokens > 0) trial.max_new_tokens.reset();
  Scheduler(model, scheduling).check(fit(model, messages, arguments), trial);
  messages = opening;
  std::fputs("Ctrl-C ends an answer, /clear forgets the conversation, and /exit or Ctrl-D leaves.\n", stderr);
  const bool has_adapters = !options.adapter.empty();
  if (has_adapters) std::fputs("/adapter NAME changes the adapter, and /adapter alone takes the base model.\n", stderr);
  for (std::string line; std::fputs("> ", stderr), std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (line == "/exit") return;
    if (line == "/clear") messages = opening;
    if (line.empty() || line == "/clear") continue;
    try {
      if (has_adapters && (line + ' ').starts_with(adapter_command)) {
        line.erase(0, adapter_command.size());
        Scheduler(model).check({0}, {.adapter = line});
        options.adapter = line;
        continue;
      }
      std::vector<Message> next = messages;
      next.push_back({"user", line});
      std::string reply = answer(model, fit(model, next, arguments), options, scheduling);
      next.push_back({"assistant", std::move(reply)});
      messages = std::move(next);
    } catch (const frit::ValueError& error) {
      std::fprintf(stderr, "frit: %s\n", error.what());
    }
  }
  std::fputs("\n", stderr);
}

}  // namespace

void add_chat(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("chat", "Talk to a language model, a line at a time");
  arguments->model.add_to(command);
  command.add_option("--system", arguments->system, "The system message");
  arguments->sampling.add_to(command);
  arguments->engine.add_to(command);
  command.callback([arguments] { chat(*arguments); });
}
