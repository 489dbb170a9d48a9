#include "llm/chat/answer_parser.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "llm/entropy.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm {
namespace {

using Kind = AnswerDelta::Kind;

std::string_view take(std::string_view& rest, std::size_t count) {
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(taken.size());
  return taken;
}

std::string_view take_blanks(std::string_view& rest) {
  return take(rest, std::ranges::find_if_not(rest, is_blank) - rest.begin());
}

bool take_marker(std::string_view& rest, std::string_view marker) {
  return rest.starts_with(marker) && !take(rest, marker.size()).empty();
}

std::string new_call_id() { return call_id_from(unseeded_bits()); }

}  // namespace

AnswerParser::State::State(AnswerSyntax syntax)
    : syntax_(std::make_shared<const AnswerSyntax>(std::move(syntax))), place_(Place::Start) {
  if (syntax_->reasoning == nullptr && syntax_->calls == nullptr) place_ = Place::Content;
  if (!syntax_->starts_in_reasoning) return;
  place_ = Place::Reasoning;
  message_.reasoning = "";
}

std::vector<AnswerDelta> AnswerParser::State::step(std::string_view text, std::optional<Token> token, bool is_last) {
  is_last_ = is_last;
  unread_ += text;
  if (const auto marker = syntax_->special_markers.find(token.value_or(-1)); marker != syntax_->special_markers.end())
    unread_ += marker->second;
  std::string_view rest = unread_;
  while (!rest.empty() && read(rest)) {
  }
  unread_.erase(0, unread_.size() - rest.size());
  if (is_last) {
    if (!is_call_reported_) emit(Kind::Content, std::exchange(call_text_, {}));
    if (message_.tool_calls.empty() && place_ != Place::Reasoning) emit(Kind::Content, std::exchange(blanks_, {}));
  }
  message_.has_content = !message_.content.empty() || message_.tool_calls.empty();
  return std::exchange(deltas_, {});
}

bool AnswerParser::State::read(std::string_view& rest) {
  switch (place_) {
    case Place::Start: return read_start(rest);
    case Place::Reasoning: return read_reasoning(rest);
    case Place::Content: return read_content(rest);
    case Place::BeforeCall: return read_before_call(rest);
    case Place::Name: return read_name(rest);
    case Place::Call: return read_call(rest);
    default: return read_after_call(rest);
  }
}

bool AnswerParser::State::may_become(std::string_view marker, std::string_view rest) const {
  return !is_last_ && marker.starts_with(rest);
}

bool AnswerParser::State::read_start(std::string_view& rest) {
  blanks_ += take_blanks(rest);
  if (message_.reasoning) blanks_.clear();
  if (rest.empty()) return false;
  if (syntax_->reasoning != nullptr && !message_.reasoning) {
    if (take_marker(rest, syntax_->reasoning->opening)) {
      blanks_.clear();
      message_.reasoning = "";
      place_ = Place::Reasoning;
      return true;
    }
    if (may_become(syntax_->reasoning->opening, rest)) return false;
  }
  const CallSyntax* const calls = syntax_->calls;
  if (calls != nullptr && (calls->marker.empty() ? rest.starts_with('{') : take_marker(rest, calls->marker))) {
    begin_call(calls->marker);
    return true;
  }
  if (calls != nullptr && may_become(calls->marker, rest)) return false;
  place_ = Place::Content;
  return true;
}

bool AnswerParser::State::read_until(std::string_view marker, Kind kind, std::string_view& rest) {
  std::size_t end = rest.find(marker);
  if (end == std::string_view::npos) {
    end = rest.size() - std::min(rest.size(), marker.size());
    while (end < rest.size() && !may_become(marker, rest.substr(end))) ++end;
  }
  std::string_view piece = take(rest, end);
  const std::size_t visible = std::find_if_not(piece.rbegin(), piece.rend(), is_blank).base() - piece.begin();
  if (visible > 0) emit(kind, std::exchange(blanks_, {}).append(take(piece, visible)));
  blanks_ += piece;
  return take_marker(rest, marker);
}

bool AnswerParser::State::read_reasoning(std::string_view& rest) {
  if (message_.reasoning == "") take_blanks(rest);
  if (!read_until(syntax_->reasoning->closing, Kind::Reasoning, rest)) return false;
  blanks_.clear();
  place_ = Place::Start;
  return true;
}

bool AnswerParser::State::read_content(std::string_view& rest) {
  const CallSyntax* const calls = syntax_->calls;
  if (calls == nullptr || calls->marker.empty() || (syntax_->has_schema && message_.tool_calls.empty())) {
    emit(Kind::Content, std::exchange(blanks_, {}).append(take(rest, rest.size())));
    return false;
  }
  if (!read_until(calls->marker, Kind::Content, rest)) return false;
  begin_call(calls->marker);
  return true;
}

void AnswerParser::State::begin_call(std::string_view marker) {
  call_text_ = std::exchange(blanks_, {}).append(marker);
  call_ = CallReader(syntax_->calls->marker.empty());
  is_call_reported_ = false;
  place_ = syntax_->calls->is_json() ? Place::BeforeCall : Place::Name;
}

bool AnswerParser::State::read_before_call(std::string_view& rest) {
  call_text_ += take_blanks(rest);
  if (rest.empty()) return false;
  if (rest.starts_with('[') && !syntax_->calls->closing.empty()) call_text_ += take(rest, 1);
  place_ = Place::Call;
  return true;
}

// A call without JSON around it is given to the reader as if it had that.
bool AnswerParser::State::read_name(std::string_view& rest) {
  const std::size_t end = std::min(rest.find('['), rest.size());
  std::string_view after = rest.substr(end);
  if (!take_marker(after, syntax_->calls->after_name)) {
    if (may_become(syntax_->calls->after_name, after)) return false;
    take_call_as_content();
    return true;
  }
  std::string_view name = rest.substr(0, end);
  take_blanks(name);
  call_text_ += take(rest, rest.size() - after.size());
  place_ = Place::Call;
  const auto is_taken = [&](char byte) { return call_.take(byte) == CallReader::Status::Open; };
  if (!std::ranges::all_of(text(R"({"name":")", name, R"(","arguments":)"), is_taken)) take_call_as_content();
  return true;
}

bool AnswerParser::State::read_call(std::string_view& rest) {
  using Status = CallReader::Status;
  Status status = Status::Open;
  while (status == Status::Open && !rest.empty()) {
    status = call_.take(rest.front());
    if (status == Status::Broken) break;
    call_text_ += take(rest, 1);
    if (!syntax_->calls->is_json() && !call_.arguments().empty() && !call_.is_in_value()) status = Status::Closed;
  }
  const bool may_be_call = report_call(status == Status::Closed);
  if (status == Status::Open && may_be_call) return false;
  if (is_call_reported_) {
    place_ = Place::AfterCall;
  } else {
    take_call_as_content();
  }
  return true;
}

bool AnswerParser::State::report_call(bool is_closed) {
  const std::optional<std::string>& name = call_.name();
  if (!name) return true;
  // Without a marker, only a tool's name with arguments tells a call from other JSON.
  const bool has_marker = !syntax_->calls->marker.empty();
  if (!has_marker && std::ranges::count(syntax_->tool_names, *name) == 0) return false;
  const std::string_view arguments =
      call_.arguments().empty() && is_closed && has_marker ? std::string_view("{}") : call_.arguments();
  if (arguments.empty()) return true;
  if (!std::exchange(is_call_reported_, true)) {
    const std::int64_t index = std::ssize(message_.tool_calls);
    message_.tool_calls.push_back({*name, "", new_call_id()});
    deltas_.push_back({Kind::ToolCall, *name, index, message_.tool_calls.back().id});
  }
  emit(Kind::Arguments, arguments.substr(message_.tool_calls.back().arguments.size()));
  return true;
}

void AnswerParser::State::take_call_as_content() {
  emit(Kind::Content, std::exchange(call_text_, {}));
  place_ = Place::Content;
}

bool AnswerParser::State::read_after_call(std::string_view& rest) {
  const CallSyntax& calls = *syntax_->calls;
  take_blanks(rest);
  if (rest.empty()) return false;
  if (take_marker(rest, calls.end_marker)) return true;
  if (may_become(calls.end_marker, rest)) return false;
  // Small models close one brace too many, and Llama puts semicolons between calls.
  if (rest.find_first_of(",;]}") == 0) {
    rest.remove_prefix(1);
  } else if (rest.starts_with('{') && calls.is_json()) {
    begin_call("");
  } else {
    place_ = Place::Content;
  }
  return true;
}

void AnswerParser::State::emit(Kind kind, std::string_view piece) {
  if (piece.empty()) return;
  if (kind == Kind::Content) message_.content += piece;
  if (kind == Kind::Reasoning && message_.reasoning) *message_.reasoning += piece;
  if (kind == Kind::Arguments) message_.tool_calls.back().arguments += piece;
  if (deltas_.empty() || deltas_.back().kind != kind)
    deltas_.push_back({kind, "", kind == Kind::Arguments ? std::ssize(message_.tool_calls) - 1 : 0});
  deltas_.back().text += piece;
}

AnswerParser::AnswerParser(std::unique_ptr<State> state) : state_(std::move(state)) {}
AnswerParser::AnswerParser(const AnswerParser& other) : state_(std::make_unique<State>(*other.state_)) {}
AnswerParser::AnswerParser(AnswerParser&&) noexcept = default;
AnswerParser::~AnswerParser() = default;

AnswerParser& AnswerParser::operator=(AnswerParser other) noexcept {
  state_ = std::move(other.state_);
  return *this;
}

std::vector<AnswerDelta> AnswerParser::step(std::string_view text, std::optional<Token> token) {
  check_utf8("AnswerParser: the text", text);
  return state_->step(text, token, false);
}

std::vector<AnswerDelta> AnswerParser::finish() { return state_->step({}, {}, true); }

const Message& AnswerParser::message() const { return state_->message(); }

}  // namespace frit::llm
