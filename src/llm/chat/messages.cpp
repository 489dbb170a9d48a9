#include "core/text.hpp"
#include "llm/chat/tools.hpp"

namespace frit::llm {
namespace {

using jinja::List;
using jinja::Text;
using jinja::Value;

std::string content_of(const Value& content) {
  if (content.is<Text>()) return content.as<Text>()->bytes();
  if (!content.is<List>()) fail<ValueError>("chat: a message's content must be a string or a list of text parts");
  std::string joined;
  for (const Value& part : *content.as<List>()) {
    const std::optional<std::string> words = string_member(part, "text");
    if (string_member(part, "type") != "text" || !words)
      fail<ValueError>("chat: a message can hold only parts of type 'text'");
    append_item(joined, *words, "\n");
  }
  return joined;
}

// OpenAI's API has the arguments as JSON in a string, and transformers as an object.
ToolCall call_of(const Value& given) {
  const Value* const wrapped = json_member(given, "function");
  const Value& function = wrapped != nullptr ? *wrapped : given;
  ToolCall call{.name = string_member(function, "name").value_or(""), .id = string_member(given, "id").value_or("")};
  if (call.name.empty()) fail<ValueError>("chat: a tool call must have a 'function' with a 'name'");
  if (const Value* const arguments = json_member(function, "arguments")) {
    const Text json = arguments->is<Text>() ? *arguments->as<Text>() : jinja::to_json(*arguments);
    if (json.size() > 0) call.arguments = json.bytes();
  }
  return call;
}

Message message_of(const Value& given) {
  const std::optional<std::string> role = string_member(given, "role");
  if (!role) fail<ValueError>("chat: a message must be an object with 'role' and 'content'");
  if (json_member(given, "function_call") != nullptr)
    fail<ValueError>("chat: 'function_call' is not supported; use 'tool_calls'");
  const Value* const content = json_member(given, "content");
  Message message{.role = *role,
                  .content = content != nullptr ? content_of(*content) : "",
                  .tool_call_id = string_member(given, "tool_call_id").value_or(""),
                  .name = string_member(given, "name").value_or(""),
                  .has_content = content != nullptr};
  if (!message.has_content && message.role != "assistant")
    fail<ValueError>("chat: a message needs 'role' and 'content'; only the assistant's may lack a content");
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    if (!message.reasoning) message.reasoning = string_member(given, name);
  }
  if (const Value* const calls = json_member(given, "tool_calls")) {
    if (!calls->is<List>()) fail<ValueError>("chat: 'tool_calls' must be a list");
    for (const Value& call : *calls->as<List>()) message.tool_calls.push_back(call_of(call));
  }
  return message;
}

}  // namespace

std::vector<Message> parse_messages(std::string_view json) {
  const Value given = jinja::from_json("chat: the list of messages", json);
  if (!given.is<List>()) fail<ValueError>("chat: the messages must be a list");
  std::vector<Message> messages;
  for (const Value& message : *given.as<List>()) messages.push_back(message_of(message));
  return messages;
}

}  // namespace frit::llm
