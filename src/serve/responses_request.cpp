#include "serve/responses_request.hpp"

namespace frit::serve {
namespace {

// A string, or a list of text parts.
std::string text_of(const Json& content) {
  if (content.is_string()) return content.get<std::string>();
  if (!content.is_array()) refuse_field("input", "has an item whose content is neither a string nor a list");
  std::string joined;
  for (const Json& part : content) {
    const Json& words = field(part, field(part, "type") == "refusal" ? "refusal" : "text");
    if (!words.is_string()) refuse_field("input", "may have only text, and no images, files or sound");
    joined.append(&part == &content.front() ? "" : "\n").append(words.get_ref<const std::string&>());
  }
  return joined;
}

const Json& needed_string(const Json& item, const char* name) {
  const Json& value = field(item, name);
  if (!value.is_string()) refuse_field("input", "has an item that lacks the string '", name, "'");
  return value;
}

// One turn of the assistant is up to three kinds of item: reasoning, a message, and calls.
class Conversation {
 public:
  void add_message(const Json& role, const std::string& content) {
    if (role == "assistant" && is_last_the_assistants() && messages.back()["content"].is_null()) {
      messages.back()["content"] = content;
    } else {
      messages.push_back({{"role", role}, {"content", content}});
    }
  }

  void add(const Json& item) {
    const Json& type = field(item, "type");
    if (type.is_null() || type == "message") {
      add_message(needed_string(item, "role"), text_of(field(item, "content")));
    } else if (type == "function_call") {
      const Json function{{"name", needed_string(item, "name")}, {"arguments", needed_string(item, "arguments")}};
      const Json call{{"id", needed_string(item, "call_id")}, {"type", "function"}, {"function", function}};
      (is_last_the_assistants() ? messages.back() : start_turn())["tool_calls"].push_back(call);
    } else if (type == "function_call_output") {
      add_message("tool", text_of(field(item, "output")));
      messages.back()["tool_call_id"] = needed_string(item, "call_id");
    } else if (type == "reasoning") {
      if (const Json& content = field(item, "content"); !content.empty())
        start_turn()["reasoning_content"] = text_of(content);
    } else {
      refuse_field(
          "input",
          "may have only items of the types 'message', 'function_call', 'function_call_output' and 'reasoning'");
    }
  }

  Json messages = Json::array();

 private:
  bool is_last_the_assistants() { return !messages.empty() && messages.back()["role"] == "assistant"; }

  Json& start_turn() {
    messages.push_back({{"role", "assistant"}, {"content", nullptr}});
    return messages.back();
  }
};

Json messages_of(const Json& request) {
  Conversation conversation;
  if (const std::string instructions = string_field(request, "instructions"); !instructions.empty())
    conversation.add_message("system", instructions);
  const Json& input = field(request, "input");
  if (input.is_string()) {
    conversation.add_message("user", text_of(input));
  } else if (input.is_array() && !input.empty()) {
    for (const Json& item : input) conversation.add(item);
  } else {
    refuse_field("input", "must be a string, or a list of at least one item");
  }
  // A turn that was cut short may have only reasoning.
  for (Json& message : conversation.messages) {
    if (message["content"].is_null() && !message.contains("tool_calls")) message["content"] = "";
  }
  return std::move(conversation.messages);
}

// A chat has the other members of a tool, a choice or a format one level down, under the name of its type.
Json nested(const Json& flat, const char* type) {
  Json inner = Json::object();
  for (const auto& [name, value] : flat.items()) {
    if (name != "type" && !value.is_null()) inner[name] = value;
  }
  return {{"type", type}, {type, std::move(inner)}};
}

Json tools_of(const Json& request) {
  const Json& given = field(request, "tools");
  if (!given.is_array()) return given;
  Json tools = Json::array();
  for (const Json& tool : given) {
    if (field(tool, "type") != "function" || !field(tool, "name").is_string())
      refuse_field("tools", "must each have the type 'function' and a 'name'; the server runs no tools itself");
    tools.push_back(nested(tool, "function"));
  }
  return tools;
}

}  // namespace

Json as_chat_request(const Json& request) {
  for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
    if (!field(request, name).is_null())
      refuse_field(name, "is not supported, since the server stores nothing; send the whole conversation as 'input'");
  }
  if (flag(request, "background")) refuse_field("background", "is not supported, since the server stores nothing");
  Json chat{{"messages", messages_of(request)}, {"tools", tools_of(request)}};
  for (const char* name : {"model", "stream", "temperature", "top_p", "top_k", "min_p", "seed", "presence_penalty",
                           "frequency_penalty", "repetition_penalty", "logit_bias", "stop", "ignore_eos",
                           "parallel_tool_calls", "top_logprobs", "chat_template_kwargs"})
    chat[name] = field(request, name);
  chat["max_completion_tokens"] = field(request, "max_output_tokens");
  chat["reasoning_effort"] = field(field(request, "reasoning"), "effort");
  const Json& choice = field(request, "tool_choice");
  if (choice.is_object() && (field(choice, "type") != "function" || !field(choice, "name").is_string()))
    refuse_field("tool_choice", R"(must be 'none', 'auto', 'required' or {"type": "function", "name"})");
  chat["tool_choice"] = choice.is_object() ? nested(choice, "function") : choice;
  const Json& format = field(field(request, "text"), "format");
  const bool has_schema = field(format, "type") == "json_schema";
  if (has_schema && field(format, "schema").is_null()) refuse_field("text.format", "must have a 'schema'");
  chat["response_format"] = has_schema ? nested(format, "json_schema") : format;
  const Json& included = field(request, "include");
  chat["logprobs"] = std::count(included.begin(), included.end(), "message.output_text.logprobs") > 0 ||
                     whole(request, "top_logprobs", 0).value_or(0) > 0;
  return chat;
}

std::string responses_name_of(const std::string& chat_field) {
  if (chat_field == "messages") return "input";
  if (chat_field == "max_completion_tokens") return "max_output_tokens";
  if (chat_field == "reasoning_effort") return "reasoning.effort";
  return chat_field == "response_format" ? "text.format" : chat_field;
}

}  // namespace frit::serve
