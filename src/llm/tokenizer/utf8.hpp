#pragma once

#include <string>
#include <string_view>

namespace frit::llm {

inline constexpr std::string_view replacement_character = "\xef\xbf\xbd";

// Raises `ValueError` about `what` unless `bytes` are UTF-8.
void check_utf8(std::string_view what, std::string_view bytes);

// Removes all but an unfinished last character from `bytes`, and returns it with U+FFFD for what is malformed.
std::string take_characters(std::string& bytes);

// These take valid UTF-8.
// The character at `position`, which moves past it.
char32_t next_character(std::string_view text, std::size_t& position);
// Where the white space that starts at `position` ends, and where that which ends there starts. Python counts four
// control characters that Unicode does not.
enum class Spaces : bool { Unicode, Python };
std::size_t skip_spaces(std::string_view text, std::size_t position, Spaces kind);
std::size_t skip_spaces_back(std::string_view text, std::size_t position, Spaces kind);

std::string to_nfc(std::string_view text);

}  // namespace frit::llm
