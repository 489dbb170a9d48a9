#include "llm/chat/conversation.hpp"

#include <algorithm>
#include <cctype>

#include "core/text.hpp"

namespace frit::llm {
namespace {

std::string shown_by(const ChatTemplate& chat_template, const std::vector<Message>& messages,
                     const ChatTemplateOptions& options) try {
  return chat_template.render(messages, options).bytes();
} catch (const ValueError&) {
  return {};
}

const CallSyntax* find_call_syntax(const ChatTemplate& chat_template) {
  const ToolCall call{"probe", R"({"x": 1})", call_id_from(0)};
  const std::string tool = R"({"type": "function", "function": {"name": "probe", "description": "DESCRIPTION",
      "parameters": {"type": "object", "properties": {"x": {"type": "integer", "description": "x"}}}}})";
  const std::string shown =
      shown_by(chat_template, {{"user", "Hello"}, {"assistant", "", {call}}, {"tool", "RESULT", {}, call.id}},
               {.add_generation_prompt = true, .tools = {tool}});
  for (const CallSyntax& syntax : known_call_syntaxes) {
    const std::string start = text(syntax.opening, syntax.before_name, call.name, syntax.after_name, call.arguments);
    const auto is_shown = [&](std::string_view part) { return shown.find(part) != std::string::npos; };
    if (is_shown(start) && is_shown(syntax.end_marker) && is_shown("DESCRIPTION") && is_shown("RESULT")) return &syntax;
  }
  return nullptr;
}

std::string description_of(const std::vector<Tool>& tools) {
  std::string words = "# Tools\n\nYou can call these functions:\n<tools>\n";
  for (const Tool& tool : tools) words += tool.definition + "\n";
  return text(words, "</tools>\n\nTo call a function, write its name and its arguments as JSON, like this:\n",
              hermes_calls.written({"NAME", R"({"PARAMETER": VALUE})"}),
              "\nIts result comes back in <tool_response> tags. If you need no function, just answer.");
}

// Results become the user's words. They join those next to them, since many templates want the roles to alternate.
std::vector<Message> with_tools_as_text(std::vector<Message> messages, const std::vector<Tool>& tools) {
  std::vector<Message> plain;
  bool follows_result = false;
  for (Message& message : messages) {
    for (ToolCall& call : std::exchange(message.tool_calls, {})) {
      call.arguments = jinja::to_json(arguments_of(call)).bytes();
      append_item(message.content, hermes_calls.written(call), hermes_calls.separator);
    }
    const bool is_result = message.role == "tool";
    if (is_result) message = {"user", text("<tool_response>\n", message.content, "\n</tool_response>")};
    if (message.role == "user" && (is_result || follows_result) && !plain.empty() && plain.back().role == "user") {
      append_item(plain.back().content, message.content, "\n");
    } else {
      plain.push_back(std::move(message));
    }
    follows_result = is_result;
  }
  if (tools.empty() || plain.empty()) return plain;
  if (plain.front().role != "system") plain.insert(plain.begin(), {"system", ""});
  append_item(plain.front().content, description_of(tools), "\n\n");
  return plain;
}

// Each goes in front of the user's next message.
std::vector<Message> without_system_messages(std::vector<Message> messages) {
  std::vector<Message> kept;
  std::string instructions;
  for (Message& message : messages) {
    if (message.role == "system") {
      append_item(instructions, message.content, "\n\n");
      continue;
    }
    if (message.role == "user" && !instructions.empty())
      message.content = text(std::exchange(instructions, {}), "\n\n", message.content);
    kept.push_back(std::move(message));
  }
  if (!instructions.empty()) kept.push_back({"user", instructions});
  return kept;
}

// A turn with several calls becomes a turn for each, followed by its result.
std::vector<Message> with_one_call_per_turn(std::vector<Message> messages) {
  std::vector<Message> turns;
  for (std::size_t next = 0; next < messages.size();) {
    Message& message = messages[next++];
    const std::vector<ToolCall> calls = std::exchange(message.tool_calls, {});
    if (calls.empty()) turns.push_back(message);
    std::multimap<std::string, Message> results;
    for (; !calls.empty() && next < messages.size() && messages[next].role == "tool"; ++next)
      results.emplace(messages[next].tool_call_id, messages[next]);
    for (const ToolCall& call : calls) {
      turns.push_back({message.role, std::exchange(message.content, {}), {call}});
      if (const auto result = results.lower_bound(call.id); result != results.end() && result->first == call.id)
        turns.push_back(std::move(results.extract(result).mapped()));
    }
    for (auto& unclaimed : results) turns.push_back(std::move(unclaimed.second));
  }
  return turns;
}

void shorten(std::string& id) {
  const auto is_plain = [](unsigned char letter) { return letter < 0x80 && std::isalnum(letter) != 0; };
  std::string short_id = call_id_from(std::hash<std::string>()(id));
  if (id.size() != short_id.size() || !std::ranges::all_of(id, is_plain)) id = std::move(short_id);
}

}  // namespace

TemplateAbilities TemplateAbilities::of(const ChatTemplate& chat_template) {
  const auto shows = [&](const std::vector<Message>& messages) {
    return shown_by(chat_template, messages, {true}).find("INSTRUCTION") != std::string::npos;
  };
  const Message system{"system", "INSTRUCTION"};
  return {shows({system, {"user", "Hello"}}), shows({system, {"user", "Hello"}, {"assistant", "Hello"}}),
          find_call_syntax(chat_template)};
}

std::vector<Message> fit_to_template(std::vector<Message> messages, const std::vector<Tool>& tools,
                                     const TemplateAbilities& abilities) {
  const CallSyntax* const calls = abilities.calls;
  for (Message& message : messages) {
    if (message.role == "developer") message.role = "system";
    message.has_content = true;  // Many templates fail without one.
    if (calls == nullptr || !calls->has_short_ids) continue;
    for (ToolCall& call : message.tool_calls) shorten(call.id);
    if (message.role == "tool") shorten(message.tool_call_id);
  }
  if (calls == nullptr) messages = with_tools_as_text(std::move(messages), tools);
  if (calls != nullptr && calls->has_one_call_per_turn) messages = with_one_call_per_turn(std::move(messages));
  const bool ends_with_result = !messages.empty() && messages.back().role == "tool";
  if (ends_with_result ? abilities.keeps_system_message : abilities.shows_system_message) return messages;
  return without_system_messages(std::move(messages));
}

}  // namespace frit::llm
