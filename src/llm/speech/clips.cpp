#include "llm/speech/clips.hpp"

#include <algorithm>
#include <numeric>

namespace frit::models {

std::vector<std::span<const float>> cut_at_pauses(std::span<const float> samples, std::int64_t longest) {
  const std::int64_t pause = longest / 100, stride = std::max<std::int64_t>(pause / 6, 1);
  std::vector<std::span<const float>> clips;
  while (std::ssize(samples) > longest) {
    // Whisper makes up words for a last clip that is only a moment long.
    const std::int64_t latest = std::min(longest, std::ssize(samples) - longest / 6);
    std::int64_t cut = latest;
    double least = std::numeric_limits<double>::infinity();
    for (std::int64_t middle = latest; middle > longest * 2 / 3; middle -= stride) {
      const std::span<const float> around = samples.subspan(middle - pause / 2, pause);
      const double energy = std::inner_product(around.begin(), around.end(), around.begin(), 0.0);
      if (energy >= least) continue;
      least = energy;
      cut = middle;
    }
    clips.push_back(samples.first(cut));
    samples = samples.subspan(cut);
  }
  if (!samples.empty()) clips.push_back(samples);
  return clips;
}

Phrases phrases_in(std::span<const llm::Token> tokens, llm::Token first_timestamp, std::int64_t window) {
  const auto is_time = [&](std::size_t at) { return tokens[at] >= first_timestamp; };
  const auto time_at = [&](std::size_t at) { return std::max<std::int64_t>(tokens[at] - first_timestamp, 0); };
  Phrases phrases{{}, window};
  std::size_t begin = 0;
  const auto add = [&](std::size_t last) {
    phrases.list.push_back({time_at(begin), time_at(last), tokens.subspan(begin, last + 1 - begin)});
    begin = last + 1;
  };
  for (std::size_t at = 0; at + 1 < tokens.size(); ++at) {
    if (is_time(at) && is_time(at + 1)) add(at);
  }
  if (phrases.list.empty()) {
    std::int64_t end = window;
    for (std::size_t at = 0; at < tokens.size(); ++at) {
      if (is_time(at)) end = time_at(at) > 0 ? time_at(at) : window;
    }
    phrases.list.push_back({0, end, tokens});
  } else if (is_time(tokens.size() - 1) && !is_time(tokens.size() - 2)) {
    add(tokens.size() - 1);
  } else if (phrases.list.back().end > 0) {
    phrases.covered = phrases.list.back().end;
  }
  return phrases;
}

}  // namespace frit::models
