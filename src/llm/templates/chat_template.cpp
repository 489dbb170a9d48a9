#include "llm/templates/chat_template.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Text;
using jinja::Value;

// Templates build special tokens from these, as in '<|' + role + '|>'.
constexpr auto known_roles = std::to_array<std::string_view>({"system", "developer", "user", "assistant", "tool"});

Value foreign(std::string_view what, const std::string& bytes) {
  check_utf8(what, bytes);
  return Text(bytes, true);
}

Value value_of(const ToolCall& call) {
  Dict members;
  if (!call.id.empty()) members.emplace_back("id", foreign("a tool call's id", call.id));
  members.emplace_back("type", Text("function"));
  members.emplace_back("function",
                       Dict{{"name", foreign("a function's name", call.name)}, {"arguments", arguments_of(call)}});
  return members;
}

// As in transformers, what is null is left out, and the reasoning has two names.
Value value_of(const Message& message) {
  Dict members;
  const auto add = [&](const char* name, const std::string& bytes) {
    members.emplace_back(name, foreign("a message", bytes));
  };
  if (message.reasoning) add("thinking", *message.reasoning);
  const bool is_known = std::ranges::count(known_roles, message.role) > 0;
  members.emplace_back("role", is_known ? Text(message.role) : foreign("a role", message.role));
  if (message.has_content) add("content", message.content);
  if (message.reasoning) add("reasoning_content", *message.reasoning);
  List calls;
  for (const ToolCall& call : message.tool_calls) calls.push_back(value_of(call));
  if (!calls.empty()) members.emplace_back("tool_calls", std::move(calls));
  if (!message.tool_call_id.empty()) add("tool_call_id", message.tool_call_id);
  if (!message.name.empty()) add("name", message.name);
  return members;
}

Dict variables_of(const std::vector<Message>& messages, const ChatTemplateOptions& options) {
  if (messages.empty()) fail<ValueError>("there must be at least one message");
  List turns;
  for (const Message& message : messages) turns.push_back(value_of(message));
  List tools;
  for (const std::string& tool : options.tools) tools.push_back(json_object("a tool", tool));
  Dict variables{{"messages", std::move(turns)},
                 {"add_generation_prompt", Value(options.add_generation_prompt)},
                 {"tools", options.tools.empty() ? Value(jinja::None()) : Value(std::move(tools))}};
  if (options.template_arguments.empty()) return variables;
  const Value further = json_object("'template_arguments'", options.template_arguments);
  for (const auto& [name, value] : variables) {
    if (jinja::find(*further.as<Dict>(), name) != nullptr)
      fail<ValueError>("'template_arguments' cannot set '", name, "'");
  }
  variables.insert(variables.end(), further.as<Dict>()->begin(), further.as<Dict>()->end());
  return variables;
}

}  // namespace

Value json_object(std::string_view what, std::string_view json) {
  Value value = jinja::from_json(what, json);
  if (!value.is<Dict>()) fail<ValueError>(what, " must be a JSON object");
  return value;
}

Value arguments_of(const ToolCall& call) { return json_object("a tool call's 'arguments'", call.arguments); }

ChatTemplate::ChatTemplate(const std::filesystem::path& folder, std::map<std::string, std::string> named_tokens)
    : plain_(compile(folder, "default")),
      for_tools_(compile(folder, "tool_use")),
      named_tokens_(std::move(named_tokens)) {}

ChatTemplate::Compiled ChatTemplate::compile(const std::filesystem::path& folder, const std::string& name) try {
  const std::optional<std::string> source = read_chat_template(folder, name);
  return source ? Compiled{*source, jinja::Template(*source)} : Compiled();
} catch (const Error& error) {
  return {.error = error.what()};
}

Text ChatTemplate::render(const std::vector<Message>& messages, const ChatTemplateOptions& options) const try {
  const bool has_second = for_tools_.program || !for_tools_.error.empty();
  const Compiled& chosen = has_second && !options.tools.empty() ? for_tools_ : plain_;
  if (!chosen.error.empty()) fail<ValueError>(chosen.error);
  if (!chosen.program) fail<ValueError>("the model has no chat template, so it can only continue a text");
  // Of two variables with one name, the first counts.
  Dict variables = variables_of(messages, options);
  variables.emplace_back("documents", jinja::None());
  for (const auto& [name, content] : named_tokens_) variables.emplace_back(name, Text(content));
  return chosen.program->render(std::move(variables));
} catch (const ValueError& error) {
  fail<ValueError>("chat: ", error.what());
}

}  // namespace frit::llm
