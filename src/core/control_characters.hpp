#pragma once

#include <string>
#include <string_view>

namespace frit {

// `name` with its control characters spelled as \xNN, so that text from a file or a server cannot steer a terminal.
inline std::string without_controls(std::string_view name) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string shown;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool is_c1 = name[i] == '\xc2' && i + 1 < name.size() && (name[i + 1] & 0xe0) == 0x80;
    const auto code = static_cast<unsigned char>(name[is_c1 ? ++i : i]);
    if (is_c1 || code < ' ' || code == 0x7f) {
      shown += {'\\', 'x', digits[code >> 4], digits[code & 15]};
    } else {
      shown += name[i];
    }
  }
  return shown;
}

}  // namespace frit
