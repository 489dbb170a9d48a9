#include <algorithm>

#include "core/text.hpp"
#include "llm/chat/answer_grammar.hpp"
#include "llm/chat/answer_parser.hpp"
#include "llm/chat/conversation.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm {
namespace {

const ReasoningSyntax* find_reasoning_syntax(const Tokenizer& tokenizer) {
  for (const ReasoningSyntax& syntax : known_reasoning_syntaxes) {
    if (ChatTemplate::of(tokenizer).mentions(syntax.opening) || ChatTemplate::of(tokenizer).mentions(syntax.closing) ||
        ChatTemplate::added_token(tokenizer, syntax.closing) != nullptr)
      return &syntax;
  }
  return nullptr;
}

// Whether the template itself ends the prompt with `marker`, white space aside.
bool ends_with(const jinja::Text& prompt, std::string_view marker) {
  const std::string_view bytes = prompt.bytes();
  const std::size_t end = skip_spaces_back(bytes, bytes.size(), Spaces::Unicode);
  return bytes.substr(0, end).ends_with(marker) && !prompt.has_foreign(end - marker.size(), marker.size());
}

std::vector<Tool> tools_on_offer(const ChatOptions& options) {
  std::vector<Tool> tools = read_tools(options.tools);
  const bool is_named = !options.required_tool.empty();
  if (is_named && std::ranges::count(tools, options.required_tool, &Tool::name) == 0)
    fail<ValueError>("chat: the tool choice names a function that is not among the tools");
  if (options.tool_choice == ToolChoice::Required && tools.empty())
    fail<ValueError>("chat: the tool choice requires a call, but there are no tools");
  if (options.tool_choice == ToolChoice::None && !is_named) tools.clear();
  return tools;
}

}  // namespace

struct ChatFormat::Parts {
  [[nodiscard]] AnswerSyntax syntax_after(const jinja::Text& prompt, const std::vector<Tool>& tools) const {
    AnswerSyntax syntax;
    const auto add_marker = [&](std::string_view marker) {
      const AddedToken* const token = ChatTemplate::added_token(tokenizer, marker);
      if (token != nullptr && token->is_special) syntax.special_markers.emplace(token->id, marker);
    };
    if (reasoning != nullptr && !ends_with(prompt, reasoning->closing)) {
      syntax.reasoning = reasoning;
      syntax.starts_in_reasoning = ends_with(prompt, reasoning->opening);
      for (const std::string_view marker : {reasoning->opening, reasoning->closing}) add_marker(marker);
    }
    if (tools.empty()) return syntax;
    syntax.calls = abilities.calls != nullptr ? abilities.calls : &hermes_calls;
    for (const std::string_view marker : {syntax.calls->marker, syntax.calls->end_marker, syntax.calls->after_name})
      add_marker(marker);
    for (const Tool& tool : tools) syntax.tool_names.push_back(tool.name);
    return syntax;
  }

  Tokenizer tokenizer;
  TemplateAbilities abilities;
  const ReasoningSyntax* reasoning;
};

ChatFormat::ChatFormat(const Tokenizer& tokenizer)
    : parts_(std::make_shared<const Parts>(
          Parts{tokenizer, TemplateAbilities::of(ChatTemplate::of(tokenizer)), find_reasoning_syntax(tokenizer)})) {}

ChatPrompt ChatFormat::prepare(const std::vector<Message>& messages, const ChatOptions& options) const {
  const Tokenizer& tokenizer = parts_->tokenizer;
  const std::vector<Tool> tools = tools_on_offer(options);
  ChatTemplateOptions rendering{.add_generation_prompt = true, .template_arguments = options.template_arguments};
  if (parts_->abilities.calls != nullptr && !tools.empty()) rendering.tools = options.tools;
  const jinja::Text prompt =
      ChatTemplate::of(tokenizer).render(fit_to_template(messages, tools, parts_->abilities), rendering);
  AnswerSyntax syntax = parts_->syntax_after(prompt, tools);
  syntax.has_schema = !options.response_schema.empty();
  std::optional<Grammar> grammar = answer_grammar(tokenizer, syntax, tools, options);
  return {ChatTemplate::encode(tokenizer, prompt), std::move(grammar),
          AnswerParser(std::make_unique<AnswerParser::State>(std::move(syntax)))};
}

Message respond(const Model& model, const std::vector<Message>& messages, const ChatOptions& chat,
                const GenerateOptions& options, const AnswerCallbacks& callbacks, const SchedulerOptions& scheduling) {
  ChatPrompt prompt = ChatFormat(model.tokenizer()).prepare(messages, chat);
  if (prompt.grammar && options.grammar)
    fail<ValueError>("respond: the tools or the schema need a grammar of their own, so the options cannot have one");
  GenerateOptions of_chat = options;
  of_chat.is_chat = true;
  if (prompt.grammar) of_chat.grammar = prompt.grammar;
  const auto report = [&](const std::vector<AnswerDelta>& deltas) {
    if (callbacks.on_delta) std::ranges::for_each(deltas, std::cref(callbacks.on_delta));
  };
  const auto parse = [&](const Update& update) { report(prompt.parser.step(update.text, update.token)); };
  model.generate(prompt.tokens, of_chat, {parse, callbacks.on_step}, scheduling);
  report(prompt.parser.finish());
  return prompt.parser.message();
}

}  // namespace frit::llm
