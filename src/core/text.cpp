#include "core/text.hpp"

#include <array>
#include <charconv>

namespace frit {

void append_text(std::string& out, std::string_view part) { out += part; }
void append_text(std::string& out, const Shape& shape) { out += to_string(shape); }
void append_text(std::string& out, DType dtype) { out += to_string(dtype); }

void append_integer(std::string& out, std::int64_t value) {
  std::array<char, 24> digits{};
  out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
}

void append_real(std::string& out, double value) {
  std::array<char, 32> digits{};
  out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
}

void append_item(std::string& list, std::string_view item, std::string_view separator) {
  if (!list.empty()) list += separator;
  list += item;
}

}  // namespace frit
