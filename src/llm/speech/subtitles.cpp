#include <array>
#include <cmath>
#include <cstdio>

#include "core/text.hpp"
#include "frit/models/speech.hpp"

namespace frit::models {
namespace {

std::string clock_time(double seconds, char decimal_mark) {
  if (std::isnan(seconds) || seconds < 0 || seconds >= 1e9)
    fail<ValueError>("subtitles: a segment has the time ", seconds);
  const long long millis = std::llround(seconds * 1000);
  std::array<char, 64> digits{};
  std::snprintf(digits.data(), digits.size(), "%02lld:%02lld:%02lld%c%03lld", millis / 3600000, millis / 60000 % 60,
                millis / 1000 % 60, decimal_mark, millis % 1000);
  return digits.data();
}

// An empty line would end a subtitle, and an arrow would start one.
std::string as_one_line(std::string words) {
  std::ranges::replace_if(words, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  for (std::size_t at = words.find("-->"); at != std::string::npos; at = words.find("-->", at))
    words.insert(at + 2, " ");
  return words;
}

std::string time_range(const Segment& segment, char decimal_mark) {
  return text(clock_time(segment.start, decimal_mark), " --> ", clock_time(segment.end, decimal_mark));
}

// WebVTT has tags and entities.
std::string without_markup(std::string_view words) {
  std::string escaped;
  for (const char letter : words) escaped += letter == '&' ? "&amp;" : letter == '<' ? "&lt;" : std::string(1, letter);
  return escaped;
}

}  // namespace

std::string to_srt(const std::vector<Segment>& segments) {
  std::string subtitles;
  for (std::size_t number = 0; const Segment& segment : segments) {
    subtitles += text(++number, "\n", time_range(segment, ','), "\n", as_one_line(segment.text), "\n\n");
  }
  return subtitles;
}

std::string to_vtt(const std::vector<Segment>& segments) {
  std::string subtitles = "WEBVTT\n\n";
  for (const Segment& segment : segments)
    subtitles += text(time_range(segment, '.'), "\n", without_markup(as_one_line(segment.text)), "\n\n");
  return subtitles;
}

}  // namespace frit::models
