#include "llm/tokenizer/token_decoder.hpp"

#include <array>
#include <charconv>

#include "llm/tokenizer/stages.hpp"
#include "llm/tokenizer/vocabulary.hpp"

namespace frit::llm {
namespace {

void replace_all(std::string& token, std::string_view from, std::string_view to) {
  for (std::size_t at = token.find(from); at != std::string::npos; at = token.find(from, at + to.size()))
    token.replace(at, from.size(), to);
}

void decode_byte_level(std::string& token, bool) { token = bytes_of(token).value_or(token); }

void decode_fallback_byte(std::string& token, bool) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return;
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5]) token.assign(1, static_cast<char>(byte));
}

void separate(std::string& token, bool is_first) {
  if (!is_first) token.insert(0, " ");
}

// Takes back the space before English punctuation and contractions.
void clean_up(std::string& token, bool) {
  using Change = std::pair<std::string_view, std::string_view>;
  static constexpr auto changes = std::to_array<Change>({{" .", "."},
                                                         {" ?", "?"},
                                                         {" !", "!"},
                                                         {" ,", ","},
                                                         {" ' ", "'"},
                                                         {" n't", "n't"},
                                                         {" 'm", "'m"},
                                                         {" do not", " don't"},
                                                         {" 's", "'s"},
                                                         {" 've", "'ve"},
                                                         {" 're", "'re"}});
  for (const auto& [from, to] : changes) replace_all(token, from, to);
}

}  // namespace

TokenDecoder::TokenDecoder(const Json& part, bool is_byte_level) {
  if (part.is_null()) stages_.emplace_back(is_byte_level ? decode_byte_level : separate);
  bool has_bytes = false;
  bool is_fused = false;
  for (const Json* each : stages_of(part, "decoders")) {
    const Json& stage = *each;
    const std::string& type = string_at(stage, "type");
    if (type == "Fuse") {
      is_fused = true;
    } else if (type == "Strip" && is_fused && member(stage, "content") == " " && count_at(stage, "stop") == 0 &&
               stripped_spaces_ == 0) {
      stripped_spaces_ = count_at(stage, "start");
    } else if (has_bytes || is_fused) {
      refuse("decoder after tokens are joined", type);
    } else if (type == "ByteLevel" || type == "ByteFallback") {
      stages_.emplace_back(type == "ByteLevel" ? decode_byte_level : decode_fallback_byte);
      has_bytes = true;
      is_fused = type == "ByteLevel";
    } else if (type == "Replace") {
      stages_.emplace_back([pattern = pattern_of(stage), content = insertion_at(stage, "content")](
                               std::string& token, bool) { token = replaced(token, pattern, content); });
    } else if (type == "Metaspace") {
      const bool drops_first = prepend_scheme_of(stage) != PrependScheme::Never;
      stages_.emplace_back([mark = character_at(stage, "replacement"), drops_first](std::string& token, bool is_first) {
        replace_all(token, mark, is_first && drops_first ? "" : " ");
      });
    } else if (type == "WordPiece") {
      stages_.emplace_back([prefix = string_at(stage, "prefix")](std::string& token, bool is_first) {
        if (!is_first && token.starts_with(prefix)) {
          token.erase(0, prefix.size());
        } else {
          separate(token, is_first);
        }
      });
      if (flag_at(stage, "cleanup", true)) stages_.emplace_back(clean_up);
    } else {
      refuse("decoder", type);
    }
  }
}

std::string TokenDecoder::bytes_of_token(std::string token, bool is_first) const {
  const std::size_t most_bytes = token.size() + longest_insertion;
  for (const auto& stage : stages_) {
    stage(token, is_first);
    if (token.size() > most_bytes) fail<ValueError>("decode: the tokenizer's decoder makes a token too long");
  }
  return token;
}

}  // namespace frit::llm
