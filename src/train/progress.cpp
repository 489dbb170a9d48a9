#include "frit/progress.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "core/control_characters.hpp"
#include "core/os_files.hpp"
#include "core/text.hpp"
#include "train/figures.hpp"

namespace frit {
namespace {

constexpr int bar_width = 20;
constexpr std::chrono::milliseconds redraw_interval{100};

std::string abbreviated(double amount) {
  constexpr std::array prefixes{"", "k", "M", "G", "T"};
  std::size_t power = 0;
  for (; amount >= 999.5 && power + 1 < prefixes.size(); ++power) amount /= 1000;
  return text(train::rounded(amount, 3), prefixes[power]);
}

std::string clock_time(double duration) {
  const auto seconds = static_cast<std::int64_t>(std::min(duration + 0.5, 1e12));
  const auto two_digits = [](std::int64_t value) { return text(value < 10 ? ":0" : ":", value); };
  const std::string start = seconds < 3600 ? text(seconds / 60) : text(seconds / 3600, two_digits(seconds / 60 % 60));
  return start + two_digits(seconds % 60);
}

}  // namespace

ProgressBar::ProgressBar(std::string label, std::int64_t total, ProgressBarOptions options)
    : label_(std::move(label)), total_(total), options_(std::move(options)) {
  options_.enabled = options_.enabled && os::is_terminal(stderr);
}

void ProgressBar::set_note(std::string note) { note_ = std::move(note); }

void ProgressBar::update(std::int64_t done) {
  if (!options_.enabled) return;
  const Clock::time_point now = Clock::now();
  if (is_drawn_ && done != total_ && now - drawn_at_ < redraw_interval) return;
  const auto [reached, total] = std::pair<double, double>(done, total_);
  const auto filled = static_cast<int>(bar_width * (total > 0 ? std::clamp(reached / total, 0.0, 1.0) : 0));
  const auto count = [&](double amount) {
    return total < 1e6 ? text(static_cast<std::int64_t>(amount)) : abbreviated(amount);
  };
  std::string line =
      text(label_, " [", std::string(filled, '#'), std::string(bar_width - filled, '.'), "] ", count(reached));
  if (total > 0) line += "/" + count(total);
  const double seconds = std::chrono::duration<double>(now - started_).count();
  if (done > options_.initial && seconds > 0) {
    const double rate = (reached - static_cast<double>(options_.initial)) / seconds;
    line += text("  ", abbreviated(rate), " ", options_.unit, "/s");
    if (total >= reached) line += text("  ", clock_time((total - reached) / rate), " left");
  }
  // Wrapping is off meanwhile, so that in a narrow window the bar stays on its line.
  std::fputs(text("\r\033[?7l", without_controls(text(line, "  ", note_)), "\033[K\033[?7h").c_str(), stderr);
  is_drawn_ = true;
  drawn_at_ = now;
}

void ProgressBar::clear() {
  if (std::exchange(is_drawn_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace frit
