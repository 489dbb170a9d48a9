#include <array>
#include <cmath>
#include <cstdio>

#include "core/text.hpp"
#include "frit/models/speech.hpp"

namespace frit::models {
namespace {

std::string clock_time(double seconds) {
  if (std::isnan(seconds) || seconds < 0 || seconds >= 1e9)
    fail<ValueError>("to_srt: a segment has the time ", seconds);
  const long long millis = std::llround(seconds * 1000);
  std::array<char, 64> digits{};
  std::snprintf(digits.data(), digits.size(), "%02lld:%02lld:%02lld,%03lld", millis / 3600000, millis / 60000 % 60,
                millis / 1000 % 60, millis % 1000);
  return digits.data();
}

// An empty line would end a subtitle, and an arrow would start one.
std::string as_one_line(std::string words) {
  std::ranges::replace_if(words, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  for (std::size_t at = words.find("-->"); at != std::string::npos; at = words.find("-->", at))
    words.insert(at + 2, " ");
  return words;
}

}  // namespace

std::string to_srt(const std::vector<Segment>& segments) {
  std::string subtitles;
  for (std::size_t number = 0; const Segment& segment : segments) {
    subtitles += text(++number, "\n", clock_time(segment.start), " --> ", clock_time(segment.end), "\n",
                      as_one_line(segment.text), "\n\n");
  }
  return subtitles;
}

}  // namespace frit::models
