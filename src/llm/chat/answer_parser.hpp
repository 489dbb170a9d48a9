#pragma once

#include "frit/llm/chat.hpp"
#include "llm/chat/call_reader.hpp"
#include "llm/chat/syntax.hpp"

namespace frit::llm {

class AnswerParser::State {
 public:
  explicit State(AnswerSyntax syntax);

  std::vector<AnswerDelta> step(std::string_view text, std::optional<Token> token, bool is_last);
  [[nodiscard]] const Message& message() const { return message_; }

 private:
  enum class Place : std::uint8_t { Start, Reasoning, Content, BeforeCall, Name, Call, AfterCall };

  // Each takes what it can from `rest`, and returns false if it must wait for more.
  bool read(std::string_view& rest);
  bool read_start(std::string_view& rest);
  bool read_reasoning(std::string_view& rest);
  bool read_content(std::string_view& rest);
  bool read_before_call(std::string_view& rest);
  bool read_name(std::string_view& rest);
  bool read_call(std::string_view& rest);
  bool read_after_call(std::string_view& rest);
  // Passes on the text before `marker`, and takes the marker too if it has come.
  bool read_until(std::string_view marker, AnswerDelta::Kind kind, std::string_view& rest);

  [[nodiscard]] bool may_become(std::string_view marker, std::string_view rest) const;
  void begin_call(std::string_view marker);
  // Passes on what is known of the call. False if it has turned out to be none.
  bool report_call(bool is_closed);
  void take_call_as_content();
  void emit(AnswerDelta::Kind kind, std::string_view piece);

  std::shared_ptr<const AnswerSyntax> syntax_;
  Place place_;
  bool is_last_ = false;
  std::string unread_;     // It may be the start of a marker.
  std::string blanks_;     // They are dropped if a marker follows.
  std::string call_text_;  // It is content if no call comes of it.
  CallReader call_;
  bool is_call_reported_ = false;
  Message message_{.role = "assistant", .content = {}};
  std::vector<AnswerDelta> deltas_;
};

}  // namespace frit::llm
