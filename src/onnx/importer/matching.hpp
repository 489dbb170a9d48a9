#pragma once

#include <array>
#include <optional>
#include <set>
#include <unordered_map>

#include "onnx/importer/program.hpp"

namespace frit::onnx::importer {

// What a value must have been made from.
struct Pattern {
  enum class Kind : std::uint8_t {
    Any,
    Stored,       // A constant or a weight.
    Scale,        // One constant number, or arithmetic on sizes.
    Number,       // The constant `number`.
    Instruction,  // The result of `op` on the parts. Add and Mul take them in either order.
    Either,       // The first of the parts that fits.
  };

  Kind kind;
  int capture = -1;  // A value that is captured twice must be the same.
  std::string_view op = {};
  double number = 0;
  std::vector<Pattern> parts = {};
};

struct Match {
  Match() { captured.fill(no_slot); }

  std::array<Slot, 16> captured{};
  std::set<std::size_t> steps;
};

// Finds patterns among the steps of one graph.
class Matcher {
 public:
  Matcher(const Draft& draft, const Graph& graph, const std::vector<int>& reads);

  // Only a match whose inner values nothing else reads counts.
  [[nodiscard]] std::optional<Match> match(const Pattern& pattern, std::size_t last_step) const;

 private:
  using Goals = std::vector<std::pair<const Pattern*, Slot>>;

  // Null if no step of this graph makes the value.
  [[nodiscard]] const Instruction* maker(Slot slot) const;
  [[nodiscard]] std::optional<Match> solve(Goals goals, Match found) const;
  [[nodiscard]] bool fits_leaf(const Pattern& pattern, Slot slot) const;
  [[nodiscard]] bool is_closed(const Match& found) const;

  const Draft& draft_;
  const Graph& graph_;
  const std::vector<int>& reads_;
  std::unordered_map<Slot, std::size_t> makers_;
  std::set<Slot> from_sizes_;
};

}  // namespace frit::onnx::importer
