#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace frit::llm {

inline bool is_blank(char byte) { return static_cast<unsigned char>(byte) <= ' '; }

// Reads `{"name": ..., "arguments": {...}}` byte by byte, with the members in any order. It finds where values end, and
// leaves it to the client to check the arguments.
class CallReader {
 public:
  enum class Status : std::uint8_t { Open, Closed, Broken };

  // A strict reader takes no other keys than those of a call, so that it soon knows other JSON for content.
  explicit CallReader(bool is_strict = false) : is_strict_(is_strict) {}

  Status take(char byte);
  [[nodiscard]] const std::optional<std::string>& name() const { return name_; }
  // As far as they have come.
  [[nodiscard]] const std::string& arguments() const { return arguments_; }
  [[nodiscard]] bool is_in_value() const { return place_ == Place::Value; }

 private:
  enum class Place : std::uint8_t { Start, BeforeKey, Key, BeforeColon, BeforeValue, Value, AfterValue };

  Status move_on(bool is_expected, Place next);
  Status take_key(char byte);
  Status take_value(char byte);
  Status end_value();
  [[nodiscard]] bool is_at_arguments() const { return key_ == "arguments" || key_ == "parameters"; }

  bool is_strict_;
  Place place_ = Place::Start;
  std::string key_;
  std::string value_;
  std::int64_t depth_ = 0;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
  std::optional<std::string> name_;
  std::string arguments_;
};

}  // namespace frit::llm
