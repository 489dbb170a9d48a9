#pragma once

#include "frit/llm/chat.hpp"
#include "llm/chat/syntax.hpp"
#include "llm/chat/tools.hpp"

namespace frit::llm {

// None if the options leave the model free.
std::optional<Grammar> answer_grammar(const Tokenizer& tokenizer, const AnswerSyntax& syntax,
                                      const std::vector<Tool>& tools, const ChatOptions& options);

}  // namespace frit::llm
