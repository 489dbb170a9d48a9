#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frit/llm/tokenizer.hpp"

// How models write tool calls and reasoning.
namespace frit::llm {

// Calls are: opening, call, separator, call, ..., closing. A call is: before_name, name, after_name, arguments, after.
struct CallSyntax {
  std::string_view marker = {};  // It tells calls from content. Without one, calls can only start an answer.
  std::string_view end_marker = {};
  std::string_view opening = {};
  std::string_view before_name;
  std::string_view after_name;
  std::string_view after_arguments = {};
  std::string_view separator = {};
  std::string_view closing = {};
  bool has_one_call_per_turn = false;
  bool has_short_ids = false;  // The template takes only ids of nine letters and digits.

  [[nodiscard]] bool is_json() const { return !after_arguments.empty(); }
  [[nodiscard]] std::string written(const ToolCall& call) const {
    return std::string(before_name).append(call.name).append(after_name).append(call.arguments).append(after_arguments);
  }
};

// That of Hermes and Qwen. Models whose templates have no known syntax are told to use it.
inline constexpr CallSyntax hermes_calls{.marker = "<tool_call>",
                                         .end_marker = "</tool_call>",
                                         .before_name = "<tool_call>\n{\"name\": \"",
                                         .after_name = R"(", "arguments": )",
                                         .after_arguments = "}\n</tool_call>",
                                         .separator = "\n"};

constexpr CallSyntax mistral_list(std::string_view opening) {
  return {.marker = "[TOOL_CALLS]",
          .opening = opening,
          .before_name = R"({"name": ")",
          .after_name = R"(", "arguments": )",
          .after_arguments = "}",
          .separator = ", ",
          .closing = "]",
          .has_short_ids = true};
}

inline constexpr std::array known_call_syntaxes{
    hermes_calls, mistral_list("[TOOL_CALLS] ["), mistral_list("[TOOL_CALLS]["),
    // Mistral's later models.
    CallSyntax{.marker = "[TOOL_CALLS]", .before_name = "[TOOL_CALLS]", .after_name = "[ARGS]", .has_short_ids = true},
    // Llama 3.1 and later.
    CallSyntax{.before_name = R"({"name": ")",
               .after_name = R"(", "parameters": )",
               .after_arguments = "}",
               .has_one_call_per_turn = true}};

struct ReasoningSyntax {
  std::string_view opening;
  std::string_view closing;
};

inline constexpr std::array known_reasoning_syntaxes{ReasoningSyntax{"<think>", "</think>"},
                                                     ReasoningSyntax{"[THINK]", "[/THINK]"}};

// What one answer may hold.
struct AnswerSyntax {
  const ReasoningSyntax* reasoning = nullptr;
  bool starts_in_reasoning = false;   // The prompt ends with the opening.
  const CallSyntax* calls = nullptr;  // Null if there are no tools.
  bool has_schema = false;            // The content is JSON, so a marker inside it starts no call.
  std::vector<std::string> tool_names;
  std::map<Token, std::string_view> special_markers;  // An `Update` has no text for them.
};

// Nine letters and digits, which every template takes.
inline std::string call_id_from(std::uint64_t number) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  std::string id;
  for (; id.size() < 9; number /= letters.size()) id += letters[number % letters.size()];
  return id;
}

}  // namespace frit::llm
