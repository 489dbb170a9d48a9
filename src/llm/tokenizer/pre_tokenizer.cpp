#include "llm/tokenizer/pre_tokenizer.hpp"

#include <algorithm>
#include <array>

#include "llm/tokenizer/stages.hpp"
#include "llm/tokenizer/unicode.hpp"

namespace frit::llm {
namespace {

using Stage = PreTokenizer::Stage;
using Segments = std::vector<Segment>;

constexpr std::string_view gpt2_words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// What becomes of the matches of a split.
enum class Behavior : std::uint8_t { Isolated, Removed, MergedWithPrevious, MergedWithNext, Contiguous };

Behavior behavior_of(const Json& stage) {
  constexpr std::array<std::string_view, 5> names{"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext",
                                                  "Contiguous"};
  const std::string& name = string_at(stage, "behavior");
  const auto found = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
  if (found == names.size()) refuse("behavior", name);
  return static_cast<Behavior>(found);
}

bool share_a_word(const Segment& first, const Segment& second, Behavior behavior) {
  switch (behavior) {
    case Behavior::MergedWithPrevious: return !first.is_match && second.is_match;
    case Behavior::MergedWithNext: return first.is_match && !second.is_match;
    case Behavior::Contiguous: return first.is_match == second.is_match;
    default: return false;
  }
}

Stage split(std::function<void(std::string_view, Segments&)> find, Behavior behavior) {
  return [find = std::move(find), behavior](Words& words) {
    std::vector<std::string_view> parts;
    Segments segments;
    for (const std::string_view word : words.list) {
      segments.clear();
      find(word, segments);
      for (std::size_t i = 0; i < segments.size(); ++i) {
        if (behavior == Behavior::Removed && segments[i].is_match) continue;
        const char* const start = segments[i].text.data();
        std::size_t size = segments[i].text.size();
        while (i + 1 < segments.size() && share_a_word(segments[i], segments[i + 1], behavior))
          size += segments[++i].text.size();
        if (size > 0) parts.emplace_back(start, size);
      }
    }
    words.start_the_text = words.start_the_text && !parts.empty() && parts[0].data() == words.list[0].data();
    words.list = std::move(parts);
  };
}

Stage split_by_pattern(Pattern pattern, Behavior behavior, bool inverts = false) {
  return split(
      [pattern = std::move(pattern), inverts](std::string_view word, Segments& segments) {
        pattern.segment(word, segments);
        for (Segment& segment : segments) segment.is_match = segment.is_match != inverts;
      },
      behavior);
}

template <class Matches>
Stage split_at_characters(Matches matches, Behavior behavior) {
  return split(
      [matches](std::string_view word, Segments& segments) {
        std::size_t done = 0;
        for (std::size_t position = 0; position < word.size();) {
          const std::size_t start = position;
          if (!matches(next_character(word, position))) continue;
          if (start > done) segments.push_back({word.substr(done, start - done), false});
          segments.push_back({word.substr(start, position - start), true});
          done = position;
        }
        if (done < word.size()) segments.push_back({word.substr(done), false});
      },
      behavior);
}

Stage split_at_spaces() {
  return split_at_characters([](char32_t code) { return is_space(code); }, Behavior::Removed);
}

// Spells spaces as `mark`, and starts words with one.
Stage mark_spaces(std::string mark, PrependScheme scheme) {
  return [mark = std::move(mark), scheme](Words& words) {
    std::string& all = words.rewritten.emplace_front();
    std::vector<std::size_t> ends;
    for (const std::string_view word : words.list) {
      const bool is_first = words.start_the_text && ends.empty();
      const bool needs_mark = scheme == PrependScheme::Always || (scheme == PrependScheme::First && is_first);
      if (needs_mark && !word.starts_with(' ') && !word.starts_with(mark)) all += mark;
      for (const char byte : word) byte == ' ' ? all += mark : all += byte;
      ends.push_back(all.size());
    }
    for (std::size_t i = 0, start = 0; i < ends.size(); start = ends[i++])
      words.list[i] = std::string_view(all).substr(start, ends[i] - start);
  };
}

}  // namespace

PreTokenizer::PreTokenizer(const Json& part, std::optional<bool> adds_prefix_space) {
  for (const Json* each : stages_of(part, "pretokenizers")) {
    const Json& stage = *each;
    const std::string& type = string_at(stage, "type");
    if (is_byte_level_) refuse("pre-tokenizer after ByteLevel", type);
    if (type == "Split") {
      stages_.push_back(split_by_pattern(pattern_of(stage), behavior_of(stage), flag_at(stage, "invert")));
    } else if (type == "Digits") {
      stages_.push_back(split_by_pattern(Pattern(flag_at(stage, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)"),
                                         Behavior::Isolated));
    } else if (type == "Punctuation") {
      stages_.push_back(
          split_at_characters(is_punctuation, stage.contains("behavior") ? behavior_of(stage) : Behavior::Isolated));
    } else if (type == "Whitespace") {
      const Pattern words(text("[", word_characters, "]+|[^", word_characters, R"(\s]+)"));
      stages_.push_back(split_by_pattern(words, Behavior::Removed, true));
    } else if (type == "WhitespaceSplit") {
      stages_.push_back(split_at_spaces());
    } else if (type == "BertPreTokenizer") {
      stages_.push_back(split_at_spaces());
      stages_.push_back(split_at_characters(is_punctuation, Behavior::Isolated));
    } else if (type == "Metaspace") {
      const std::string& mark = character_at(stage, "replacement");
      const PrependScheme scheme = prepend_scheme_of(stage);
      if (scheme == PrependScheme::First) marks_the_start_ = stages_.size();
      stages_.push_back(mark_spaces(mark, scheme));
      std::size_t position = 0;
      const auto is_mark = [wanted = next_character(mark, position)](char32_t code) { return code == wanted; };
      if (flag_at(stage, "split", true)) stages_.push_back(split_at_characters(is_mark, Behavior::MergedWithNext));
    } else if (type == "ByteLevel") {
      is_byte_level_ = true;
      if (adds_prefix_space.value_or(flag_at(stage, "add_prefix_space")))
        stages_.push_back(mark_spaces(" ", PrependScheme::Always));
      if (flag_at(stage, "use_regex", true))
        stages_.push_back(split_by_pattern(Pattern(gpt2_words), Behavior::Isolated));
    } else {
      refuse("pre-tokenizer", type);
    }
  }
}

Words PreTokenizer::operator()(std::string_view text, bool is_start) const {
  Words words{{text}, is_start};
  for (const Stage& stage : stages_) stage(words);
  return words;
}

}  // namespace frit::llm
