#include "llm/chat/call_reader.hpp"

#include "frit/error.hpp"
#include "llm/templates/jinja.hpp"

namespace frit::llm {
namespace {

std::optional<std::string> unquoted(const std::string& json) try {
  if (!json.starts_with('"')) return std::nullopt;
  return jinja::from_json("a string", json).as<jinja::Text>()->bytes();
} catch (const ValueError&) {
  return std::nullopt;
}

}  // namespace

CallReader::Status CallReader::take(char byte) {
  if (place_ == Place::Key) return take_key(byte);
  if (place_ == Place::Value) return take_value(byte);
  if (is_blank(byte)) return Status::Open;
  switch (place_) {
    case Place::Start: return move_on(byte == '{', Place::BeforeKey);
    case Place::BeforeKey: key_.clear(); return move_on(byte == '"', Place::Key);
    case Place::BeforeColon: return move_on(byte == ':', Place::BeforeValue);
    case Place::BeforeValue:
      value_.clear();
      place_ = Place::Value;
      return take_value(byte);
    default: return byte == '}' ? Status::Closed : move_on(byte == ',', Place::BeforeKey);
  }
}

CallReader::Status CallReader::move_on(bool is_expected, Place next) {
  place_ = next;
  return is_expected ? Status::Open : Status::Broken;
}

CallReader::Status CallReader::take_key(char byte) {
  if (byte != '"') {
    key_ += byte;
    return Status::Open;
  }
  const bool is_repeated = is_at_arguments() ? !arguments_.empty() : key_ == "name" && name_;
  const bool is_known = is_at_arguments() || key_ == "name" || key_ == "type" || key_ == "id";
  return move_on(!is_repeated && (is_known || !is_strict_), Place::BeforeColon);
}

CallReader::Status CallReader::take_value(char byte) {
  if (!is_in_string_ && depth_ == 0 && (byte == ',' || byte == '}')) {  // The end of a number or a word.
    return end_value() == Status::Broken ? Status::Broken : take(byte);
  }
  value_ += byte;
  if (is_at_arguments() && value_.front() == '{') arguments_ += byte;
  if (is_in_string_) {
    is_in_string_ = is_escaped_ || byte != '"';
    is_escaped_ = !is_escaped_ && byte == '\\';
    return is_in_string_ || depth_ > 0 ? Status::Open : end_value();
  }
  is_in_string_ = byte == '"';
  if (byte == '{' || byte == '[') ++depth_;
  return (byte == '}' || byte == ']') && --depth_ <= 0 ? end_value() : Status::Open;
}

CallReader::Status CallReader::end_value() {
  // Some models write the arguments as a string, as OpenAI's API has them.
  if (is_at_arguments() && arguments_.empty()) arguments_ = unquoted(value_).value_or("");
  if (key_ == "name") name_ = unquoted(value_);
  const bool lacks_arguments = is_at_arguments() && arguments_.empty() && !value_.starts_with("null");
  const bool lacks_name = key_ == "name" && name_.value_or("").empty();
  return move_on(depth_ == 0 && !lacks_arguments && !lacks_name, Place::AfterValue);
}

}  // namespace frit::llm
