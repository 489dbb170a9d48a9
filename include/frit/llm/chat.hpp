#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frit/llm/grammar.hpp"
#include "frit/llm/model.hpp"

namespace frit::llm {

enum class ToolChoice : std::uint8_t { Auto, None, Required };

struct ChatOptions {
  /// As in `ChatTemplateOptions`. The arguments of a function with `"strict": true` always fit its schema.
  std::vector<std::string> tools = {};
  ToolChoice tool_choice = ToolChoice::Auto;  ///< The arguments of a required call fit its schema too.
  std::string required_tool = {};             ///< The answer must be one call of the function with this name.
  bool parallel_tool_calls = true;            ///< Allows several calls in one answer.
  std::string response_schema = {};           ///< A JSON Schema that the answer's content must fit.
  std::string template_arguments = {};        ///< As in `ChatTemplateOptions`.
};

/// The next piece of an answer.
struct AnswerDelta {
  enum class Kind : std::uint8_t {
    Reasoning,
    Content,
    ToolCall,   ///< A call starts. `text` is the function's name.
    Arguments,  ///< More of the last call's JSON.
  };

  Kind kind = Kind::Content;
  std::string text = {};
  std::int64_t call_index = 0;
  std::string call_id = {};  ///< Only where a call starts.
};

/// Splits a generated answer into reasoning, content and tool calls, as it comes. A copy goes on independently.
class FRIT_LLM_API AnswerParser {
 public:
  AnswerParser(const AnswerParser& other);
  AnswerParser(AnswerParser&&) noexcept;
  AnswerParser& operator=(AnswerParser other) noexcept;
  ~AnswerParser();

  /// Takes the text and the token of an `Update`. What may be the start of a marker comes with a later step.
  std::vector<AnswerDelta> step(std::string_view text, std::optional<Token> token = {});
  /// What was still held back. A call that broke off before its arguments is content.
  std::vector<AnswerDelta> finish();
  /// The answer so far.
  [[nodiscard]] const Message& message() const;

 private:
  friend class ChatFormat;
  class State;
  explicit AnswerParser(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// What it takes to generate one answer. Also set `GenerateOptions::is_chat`.
struct ChatPrompt {
  Tokens tokens;
  std::optional<Grammar> grammar;  ///< For `GenerateOptions::grammar`.
  AnswerParser parser;
};

/// How a model is given tools, and how it writes calls and reasoning, as found from its chat template. If the template
/// has no format that frit can parse, the tools are described in the system message instead.
/// Copies are cheap, and any number of threads may use one.
class FRIT_LLM_API ChatFormat {
 public:
  explicit ChatFormat(const Tokenizer& tokenizer);

  /// Raises `ValueError` for messages that the template refuses, and for a schema that cannot be enforced.
  [[nodiscard]] ChatPrompt prepare(const std::vector<Message>& messages, const ChatOptions& options = {}) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

struct AnswerCallbacks {
  std::function<void(const AnswerDelta&)> on_delta = {};
  std::function<void()> on_step = {};  ///< As in `Callbacks`.
};

/// The assistant's next message, with its reasoning and its tool calls apart from its content.
FRIT_LLM_API Message respond(const Model& model, const std::vector<Message>& messages, const ChatOptions& chat = {},
                             const GenerateOptions& options = {}, const AnswerCallbacks& callbacks = {},
                             const SchedulerOptions& scheduling = {});

}  // namespace frit::llm
