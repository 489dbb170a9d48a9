#include "llm/tokenizer/normalizer.hpp"

#include "llm/tokenizer/character_map.hpp"
#include "llm/tokenizer/stages.hpp"
#include "llm/tokenizer/unicode.hpp"

namespace frit::llm {
namespace {

constexpr std::size_t most_growth = 64;

// `write(result, code)` appends what becomes of each character.
template <class Write>
std::string rewritten(std::string_view text, Write write) {
  std::string result;
  result.reserve(text.size());
  for (std::size_t position = 0; position < text.size();) write(result, next_character(text, position));
  return result;
}

std::string without(std::string_view text, bool (*is_unwanted)(char32_t)) {
  return rewritten(text, [&](std::string& result, char32_t code) {
    if (!is_unwanted(code)) append_character(result, code);
  });
}

std::string cleaned(std::string_view text) {
  return rewritten(text, [](std::string& result, char32_t code) {
    if (code == '\t' || code == '\n' || code == '\r' || (!is_invisible(code) && code != 0xfffd))
      append_character(result, is_space(code) ? ' ' : code);
  });
}

// BERT's list, which lacks some blocks of ideographs.
bool is_chinese(char32_t code) {
  const auto is_in = [code](char32_t first, char32_t last) { return code >= first && code <= last; };
  return code >= 0x3400 &&
         (code <= 0x4dbf || is_in(0x4e00, 0x9fff) || is_in(0xf900, 0xfaff) || is_in(0x20000, 0x2a6df) ||
          is_in(0x2a700, 0x2b81f) || is_in(0x2b920, 0x2ceaf) || is_in(0x2f800, 0x2fa1f));
}

std::string with_chinese_spaced(std::string_view text) {
  return rewritten(text, [](std::string& result, char32_t code) {
    if (is_chinese(code)) result += ' ';
    append_character(result, code);
    if (is_chinese(code)) result += ' ';
  });
}

std::string without_accents(std::string_view text) {
  return without(normalized(text, {.composes = false, .is_compatible = false}), is_nonspacing_mark);
}

std::string stripped(std::string_view text, bool left, bool right) {
  if (right) text = text.substr(0, skip_spaces_back(text, text.size(), Spaces::Unicode));
  return std::string(text.substr(left ? skip_spaces(text, 0, Spaces::Unicode) : 0));
}

}  // namespace

Normalizer::Normalizer(const Json& part) {
  for (const Json* each : stages_of(part, "normalizers")) {
    const Json& stage = *each;
    const std::string& type = string_at(stage, "type");
    bool removes = false;
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      const NormalForm form{.composes = type.ends_with('C'), .is_compatible = type[2] == 'K'};
      stages_.emplace_back([form](std::string_view text) { return normalized(text, form); });
    } else if (type == "Lowercase") {
      stages_.emplace_back(lowercase);
    } else if (type == "Prepend") {
      stages_.emplace_back([start = insertion_at(stage, "prepend")](std::string_view text) {
        return text.empty() ? std::string() : start + std::string(text);
      });
    } else if (type == "Replace") {
      const std::string& content = insertion_at(stage, "content");
      stages_.emplace_back(
          [pattern = pattern_of(stage), content](std::string_view text) { return replaced(text, pattern, content); });
      removes = content.empty();
    } else if (type == "Strip") {
      stages_.emplace_back([left = flag_at(stage, "strip_left"), right = flag_at(stage, "strip_right")](
                               std::string_view text) { return stripped(text, left, right); });
      removes = flag_at(stage, "strip_left");
    } else if (type == "StripAccents") {
      stages_.emplace_back([](std::string_view text) { return without(text, is_mark); });
      removes = true;
    } else if (type == "BertNormalizer") {
      add_bert(stage);
      removes = true;
    } else if (type == "Precompiled") {
      stages_.emplace_back(CharacterMap(string_at(stage, "precompiled_charsmap")));
      removes = true;
    } else {
      refuse("normalizer", type);
    }
    may_remove_characters_ = may_remove_characters_ || removes;
  }
}

void Normalizer::add_bert(const Json& stage) {
  const bool lowers = flag_at(stage, "lowercase", true);
  if (flag_at(stage, "clean_text", true)) stages_.emplace_back(cleaned);
  if (flag_at(stage, "handle_chinese_chars", true)) stages_.emplace_back(with_chinese_spaced);
  if (flag_at(stage, "strip_accents", lowers)) stages_.emplace_back(without_accents);
  if (lowers) stages_.emplace_back(lowercase);
}

std::string Normalizer::operator()(std::string_view text) const {
  std::string result(text);
  for (const auto& stage : stages_) {
    result = stage(result);
    if (result.size() > most_growth * text.size() + longest_insertion)
      fail<ValueError>("the tokenizer's normalizer makes a text more than ", most_growth, " times as long");
  }
  return result;
}

}  // namespace frit::llm
