#include "llm/chat/answer_grammar.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace frit::llm {
namespace {

class GrammarWriter {
 public:
  GrammarWriter(const Tokenizer& tokenizer, const AnswerSyntax& syntax, const std::vector<Tool>& tools,
                const ChatOptions& options)
      : tokenizer_(tokenizer), syntax_(syntax), tools_(tools), options_(options) {}

  [[nodiscard]] bool constrains() const {
    const bool limits_calls = !options_.parallel_tool_calls || std::ranges::any_of(tools_, &Tool::is_strict);
    return syntax_.has_schema || (syntax_.calls != nullptr && (requires_call() || limits_calls));
  }

  [[nodiscard]] Grammar answer() const {
    if (syntax_.reasoning == nullptr) return body();
    const Grammar thoughts = Grammar::sequence({Grammar::text_until(tokenizer_, syntax_.reasoning->closing), blanks()});
    if (syntax_.starts_in_reasoning) return Grammar::sequence({thoughts, body()});
    const Grammar block = Grammar::sequence({spelled(syntax_.reasoning->opening), thoughts});
    return Grammar::sequence({Grammar::repeat(block, 0, 1), body()});
  }

 private:
  [[nodiscard]] bool requires_call() const {
    return options_.tool_choice == ToolChoice::Required || !options_.required_tool.empty();
  }

  [[nodiscard]] Grammar blanks() const { return Grammar::repeat(Grammar::choice({spelled(" "), spelled("\n")}), 0, 2); }

  // With its markers as the special tokens that they may be.
  [[nodiscard]] Grammar spelled(std::string_view words) const {
    for (const auto& [token, marker] : syntax_.special_markers) {
      if (const std::size_t start = words.find(marker); start != std::string_view::npos)
        return Grammar::sequence({spelled(words.substr(0, start)), Grammar::token(tokenizer_, token),
                                  spelled(words.substr(start + marker.size()))});
    }
    return Grammar::literal(tokenizer_, words);
  }

  [[nodiscard]] Grammar body() const {
    if (syntax_.calls == nullptr) return Grammar::json_schema(tokenizer_, options_.response_schema);
    Grammar only_calls = Grammar::sequence({blanks(), calls()});
    if (requires_call()) return only_calls;
    if (syntax_.has_schema)
      return Grammar::choice({Grammar::json_schema(tokenizer_, options_.response_schema), only_calls});
    const std::string_view marker = syntax_.calls->marker;
    if (marker.empty()) return Grammar::choice({Grammar::text_without(tokenizer_, "{", true), only_calls});
    return Grammar::sequence({Grammar::text_without(tokenizer_, marker), Grammar::repeat(calls(), 0, 1)});
  }

  [[nodiscard]] Grammar arguments(const Tool& tool) const try {
    return tool.is_strict || requires_call() ? Grammar::json_schema(tokenizer_, tool.schema)
                                             : Grammar::json_object(tokenizer_);
  } catch (const ValueError& error) {
    fail<ValueError>("chat: the parameters of '", tool.name, "': ", error.what());
  }

  [[nodiscard]] Grammar calls() const {
    const CallSyntax& syntax = *syntax_.calls;
    std::vector<Grammar> functions;
    for (const Tool& tool : tools_) {
      if (options_.required_tool.empty() || options_.required_tool == tool.name)
        functions.push_back(
            Grammar::sequence({Grammar::literal(tokenizer_, tool.name), spelled(syntax.after_name), arguments(tool)}));
    }
    const Grammar call =
        Grammar::sequence({spelled(syntax.before_name), Grammar::choice(functions), spelled(syntax.after_arguments)});
    std::vector parts{spelled(syntax.opening), call};
    if (options_.parallel_tool_calls && options_.required_tool.empty() && !syntax.has_one_call_per_turn)
      parts.push_back(Grammar::repeat(Grammar::sequence({spelled(syntax.separator), call})));
    parts.push_back(spelled(syntax.closing));
    return Grammar::sequence(parts);
  }

  const Tokenizer& tokenizer_;
  const AnswerSyntax& syntax_;
  const std::vector<Tool>& tools_;
  const ChatOptions& options_;
};

}  // namespace

std::optional<Grammar> answer_grammar(const Tokenizer& tokenizer, const AnswerSyntax& syntax,
                                      const std::vector<Tool>& tools, const ChatOptions& options) {
  const GrammarWriter writer(tokenizer, syntax, tools, options);
  return writer.constrains() ? std::optional(writer.answer()) : std::nullopt;
}

}  // namespace frit::llm
