// Works out whether a mask that the trace makes from `arange`, `full` and formulas is causal.
#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "graph/layouts.hpp"
#include "ops/shortcuts/spelled_attention.hpp"

namespace frit::ops {
namespace {

using kernel::Formula;
using kernel::Prim;

// A value at each query's row and each key's column: `below` up to the diagonal and `above` after it, plus a slope.
struct Pattern {
  double below, above;
  double per_row = 0, per_column = 0;

  [[nodiscard]] bool is_flat() const { return per_row == 0 && per_column == 0; }
};

using Found = std::optional<Pattern>;

std::optional<double> applied(Prim prim, double a, double b, double c) {
  const bool are_bits = (a == 0 || a == 1) && (b == 0 || b == 1);
  switch (prim) {
    case Prim::Add: return a + b;
    case Prim::Subtract: return a - b;
    case Prim::Multiply: return a * b;
    case Prim::Where: return a != 0 ? b : c;
    case Prim::Equal: return a == b;
    case Prim::NotEqual: return a != b;
    case Prim::Less: return a < b;
    case Prim::LessEqual: return a <= b;
    case Prim::And: return are_bits ? std::optional(a * b) : std::nullopt;
    case Prim::Or: return are_bits ? std::optional(std::max(a, b)) : std::nullopt;
    case Prim::Xor: return are_bits ? std::optional(std::abs(a - b)) : std::nullopt;
    default: return std::nullopt;
  }
}

Found applied(Prim prim, const Pattern& a, const Pattern& b, const Pattern& c) {
  if (a.is_flat() && b.is_flat() && c.is_flat()) {
    const auto below = applied(prim, a.below, b.below, c.below);
    const auto above = applied(prim, a.above, b.above, c.above);
    return below && above ? Found({*below, *above}) : std::nullopt;
  }
  const double sign = prim == Prim::Add ? 1 : -1;
  const Pattern joint{a.below + sign * b.below, a.above + sign * b.above, a.per_row + sign * b.per_row,
                      a.per_column + sign * b.per_column};
  if (prim == Prim::Add || prim == Prim::Subtract) return joint;
  // A comparison of row and column that changes between the diagonal and the column after it changes nowhere else.
  if ((prim != Prim::Less && prim != Prim::LessEqual) || joint.below != joint.above ||
      joint.per_row != -joint.per_column)
    return std::nullopt;
  const auto on = applied(prim, joint.below, 0, 0);
  const auto after = applied(prim, joint.below + joint.per_column, 0, 0);
  return on && after && on != after ? Found({*on, *after}) : std::nullopt;
}

// Only what `dtype` holds exactly is followed, and scores that stay hidden however they are rounded.
Found stored(const Found& pattern, DType dtype) {
  if (!pattern) return std::nullopt;
  if (dtype == bool_ && pattern->is_flat())
    return Pattern{pattern->below != 0 ? 1.0 : 0.0, pattern->above != 0 ? 1.0 : 0.0};
  const auto fits = [&](double number) {
    if (dtype == int32 || dtype == int64) return number == std::trunc(number) && std::abs(number) < 1e6;
    return number == 0 || number == 1 || (is_floating(dtype) && !is_float8(dtype) && number <= hidden_score);
  };
  const bool holds_slopes = (dtype == int32 || dtype == int64) && fits(pattern->per_row) && fits(pattern->per_column) &&
                            std::abs(pattern->per_row) + std::abs(pattern->per_column) <= 2;
  return fits(pattern->below) && fits(pattern->above) && (pattern->is_flat() || holds_slopes) ? pattern : std::nullopt;
}

class Evaluator {
 public:
  explicit Evaluator(TraceReader& reader) : reader_(reader) {}

  // The number of visits is limited, and with it the depth.
  Found of(const Region& region) {  // NOLINT(misc-no-recursion)
    const int entry = region.entry;
    const DType dtype = reader_.node(entry).dtype;
    const Formula* const formula = reader_.is(entry, TracedAs::Copy) ? &Formula::copy() : reader_.formula(entry);
    if (--visits_left_ < 0) return std::nullopt;
    if (formula == nullptr) return stored(of_source(region), dtype);
    std::vector<Pattern> terms;
    for (const Formula::Term& term : formula->terms()) {
      Found found = Pattern{term.literal, term.literal};
      if (term.kind == Formula::Term::Kind::Input) {
        const auto [input, number] =
            formula == &Formula::copy()
                ? std::pair(reader_.region(reader_.inputs(entry)[0], reader_.node(entry).shape), 0.0)
                : reader_.operand(entry, term.args[0]);
        const auto layout = input.entry < 0 ? std::nullopt : composed(input.layout, region.layout);
        found = input.entry < 0 ? Pattern{number, number} : layout ? of({input.entry, *layout}) : std::nullopt;
      } else if (term.kind == Formula::Term::Kind::Apply) {
        const auto argument = [&](std::size_t i) { return term.args[i] < 0 ? Pattern{} : terms[term.args[i]]; };
        found = applied(term.prim, argument(0), argument(1), argument(2));
      }
      if (!found) return std::nullopt;
      terms.push_back(*found);
    }
    return stored(terms.back(), dtype);
  }

 private:
  Found of_source(const Region& region) {
    const auto& [entry, layout] = region;
    if (reader_.is(entry, TracedAs::Full)) return Pattern{reader_.scalar(entry, 0), reader_.scalar(entry, 0)};
    const auto stride = [&](std::size_t axis) {
      return region.layout.shape[axis] > 1 ? static_cast<double>(region.layout.strides[axis]) : 0;
    };
    if (!reader_.is(entry, TracedAs::Arange) || stride(0) != 0 || stride(1) != 0) return std::nullopt;
    const double step = reader_.scalar(entry, 1);
    const double first = reader_.scalar(entry, 0) + step * static_cast<double>(layout.offset);
    return Pattern{first, first, step * stride(2), step * stride(3)};
  }

  TraceReader& reader_;
  int visits_left_ = 48;
};

}  // namespace

bool is_causal(TraceReader& reader, const ScoreChange& change) {
  const Found pattern = Evaluator(reader).of(change.other);
  if (!pattern || !pattern->is_flat()) return false;
  if (change.kind == ScoreChange::Kind::Add)
    return pattern->below == 0 && change.number * pattern->above <= hidden_score;
  const double kept = change.kind == ScoreChange::Kind::KeepWhere ? 1 : 0;
  return pattern->below == kept && pattern->above == 1 - kept;
}

}  // namespace frit::ops
