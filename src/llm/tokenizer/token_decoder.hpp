#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace frit::llm {

// Turns tokens back into text. It takes only stages that can work on one token at a time.
class TokenDecoder {
 public:
  TokenDecoder(const nlohmann::json& part, bool is_byte_level);

  // They may be part of a character.
  [[nodiscard]] std::string bytes_of_token(std::string token, bool is_first) const;
  // So many spaces are taken from the start of the whole text.
  [[nodiscard]] int stripped_spaces() const { return stripped_spaces_; }

 private:
  std::vector<std::function<void(std::string& token, bool is_first)>> stages_;
  int stripped_spaces_ = 0;
};

}  // namespace frit::llm
