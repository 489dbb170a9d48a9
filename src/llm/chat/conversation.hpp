#pragma once

#include "llm/chat/syntax.hpp"
#include "llm/chat/tools.hpp"

namespace frit::llm {

// What a chat template can show.
struct TemplateAbilities {
  // Renders short conversations, and looks for their parts in the result.
  static TemplateAbilities of(const ChatTemplate& chat_template);

  bool shows_system_message = false;
  bool keeps_system_message = false;  // Also when the last message is not the user's, where Mistral's drops it.
  const CallSyntax* calls = nullptr;  // Null unless it shows tools, results, and calls in a known syntax.
};

// The conversation in a form that the template shows in full. If it cannot show `tools`, the messages describe them.
std::vector<Message> fit_to_template(std::vector<Message> messages, const std::vector<Tool>& tools,
                                     const TemplateAbilities& abilities);

}  // namespace frit::llm
