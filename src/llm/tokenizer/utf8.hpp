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
void append_character(std::string& text, char32_t code);
// They are empty if the text is.
std::string_view first_character_of(std::string_view text);
std::string_view last_character_of(std::string_view text);

// Python counts four control characters that Unicode does not.
enum class Spaces : bool { Unicode, Python };
bool is_space(char32_t code, Spaces kind = Spaces::Unicode);
// Where the white space that starts at `position` ends, and where that which ends there starts.
std::size_t skip_spaces(std::string_view text, std::size_t position, Spaces kind);
std::size_t skip_spaces_back(std::string_view text, std::size_t position, Spaces kind);

}  // namespace frit::llm
