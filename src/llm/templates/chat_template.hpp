#pragma once

#include <filesystem>
#include <map>

#include "frit/llm/tokenizer.hpp"
#include "llm/templates/jinja.hpp"
#include "llm/tokenizer/tokenizer_config.hpp"

namespace frit::llm {

// A model's chat template, with the variables that transformers gives it.
class ChatTemplate {
 public:
  static const ChatTemplate& of(const Tokenizer& tokenizer);
  // The tokens of what `render` gave. Only the template's own text can spell a special token.
  static Tokens encode(const Tokenizer& tokenizer, const jinja::Text& rendered);
  // Null if there is none of this spelling.
  static const AddedToken* added_token(const Tokenizer& tokenizer, std::string_view spelling);

  ChatTemplate() = default;
  // What is wrong with a template is raised only by `render`, since a tokenizer is of use without one.
  ChatTemplate(const std::filesystem::path& folder, std::map<std::string, std::string> named_tokens);

  [[nodiscard]] jinja::Text render(const std::vector<Message>& messages, const ChatTemplateOptions& options) const;
  [[nodiscard]] bool mentions(std::string_view words) const { return plain_.source.find(words) != std::string::npos; }

 private:
  struct Compiled {
    std::string source = {};
    std::optional<jinja::Template> program = {};
    std::string error = {};
  };

  static Compiled compile(const std::filesystem::path& folder, const std::string& name);

  Compiled plain_;
  Compiled for_tools_;  // Some models have a second template, for requests with tools.
  std::map<std::string, std::string> named_tokens_;
};

// These raise `ValueError` for what is not a JSON object.
jinja::Value json_object(std::string_view what, std::string_view json);
jinja::Value arguments_of(const ToolCall& call);

}  // namespace frit::llm
