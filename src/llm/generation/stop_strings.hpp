#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace frit::llm {

// Passes text on up to the first stop string, and holds back what may be the start of one.
class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  [[nodiscard]] bool has_stopped() const { return has_stopped_; }

  std::string pass(const std::string& piece) {
    if (has_stopped_) return {};
    held_ += piece;
    std::size_t end = std::string::npos;
    for (const std::string& stop : stops_) end = std::min(end, held_.find(stop));
    has_stopped_ = end != std::string::npos;
    if (has_stopped_) return std::exchange(held_, {}).substr(0, end);
    for (end = 0; end < held_.size() && !starts_a_stop(std::string_view(held_).substr(end));) ++end;
    std::string passed = held_.substr(0, end);
    held_.erase(0, end);
    return passed;
  }

  std::string finish() { return std::exchange(held_, {}); }

 private:
  [[nodiscard]] bool starts_a_stop(std::string_view rest) const {
    return std::ranges::any_of(stops_, [&](const std::string& stop) { return stop.starts_with(rest); });
  }

  std::vector<std::string> stops_;
  std::string held_;
  bool has_stopped_ = false;
};

}  // namespace frit::llm
