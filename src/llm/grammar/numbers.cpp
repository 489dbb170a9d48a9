#include "llm/grammar/numbers.hpp"

#include <algorithm>
#include <ranges>

namespace frit::llm::grammar {
namespace {

constexpr std::uint32_t integer_digits = 19;
// Decimals of this precision keep their order when a reader rounds them to doubles, so exclusive bounds hold.
constexpr std::uint32_t significant_digits = 15;

struct Decimal {
  explicit Decimal(std::string_view spelled) : is_negative(spelled.starts_with('-')) {
    spelled.remove_prefix(is_negative ? 1 : 0);
    whole = spelled.substr(0, spelled.find('.'));
    fraction = spelled.substr(std::min(whole.size() + 1, spelled.size()));
    fraction = fraction.substr(0, fraction.find_last_not_of('0') + 1);
  }

  bool is_negative;
  std::string_view whole;
  std::string_view fraction;
};

// Of the well-formed numbers without a sign, this matches those below the magnitude of `limit`.
Expression below(Expressions& all, const Decimal& limit, bool or_equal) {
  const Expression digit = all.range('0', '9');
  const Expression point = all.literal(".");
  const auto less_or_same = [&](char value, Expression after_less, Expression after_same) {
    return all.choice(
        {all.sequence({all.range('0', value - 1), after_less}), all.sequence({all.range(value, value), after_same})});
  };
  Expression rest = or_equal ? all.repeat(all.literal("0")) : never;
  for (const char value : std::views::reverse(limit.fraction))
    rest = all.optional(less_or_same(value, all.repeat(digit), rest));
  rest = all.choice({all.is_nullable(rest) ? empty : never, all.sequence({point, rest})});
  const Expression any_fraction = all.optional(all.sequence({point, all.repeat(digit)}));
  std::uint32_t count = 0;
  for (const char value : std::views::reverse(limit.whole)) {
    rest = less_or_same(value, all.sequence({all.repeat(digit, count, count), any_fraction}), rest);
    ++count;
  }
  return all.choice({rest, all.sequence({all.repeat(digit, 1, count - 1), any_fraction})});
}

// Numbers without a sign, with enough digits to reach the bounds.
Expression magnitudes(Expressions& all, const NumberRules& rules) {
  std::uint32_t digits = integer_digits;
  std::uint32_t zeros = significant_digits;
  for (const Bound& bound : rules.bounds) {
    const Decimal limit(bound.decimal);
    if (bound.is_upper == limit.is_negative)
      digits = std::max(digits, static_cast<std::uint32_t>(limit.whole.size() + 1));
    if (!limit.fraction.empty())
      zeros = std::max(zeros, static_cast<std::uint32_t>(limit.fraction.find_first_not_of('0') + 1));
  }
  const Expression digit = all.range('0', '9');
  const Expression zero = all.literal("0");
  const Expression nonzero = all.range('1', '9');
  Expression integers = all.choice({zero, all.sequence({nonzero, all.repeat(digit, 0, digits - 1)})});
  for (const std::uint32_t divisor : rules.divisors) integers = all.both(integers, all.multiple_of(divisor));
  if (rules.most_decimals == 0 || !rules.divisors.empty()) return integers;
  const auto decimals = [&](std::uint32_t most) {
    return all.sequence({all.literal("."), all.repeat(digit, 1, std::min(most, rules.most_decimals))});
  };
  if (rules.bounds.empty()) {
    const Expression exponent =
        all.sequence({all.one_of("eE"), all.optional(all.one_of("+-")), all.repeat(digit, 1, 2)});
    return all.sequence({integers, all.optional(decimals(integer_digits)),
                         rules.most_decimals == unbounded ? all.optional(exponent) : empty});
  }
  Expression large = never;
  for (std::uint32_t before = significant_digits - 1; before > 0; --before)
    large = all.choice({decimals(significant_digits - before), all.sequence({digit, large})});
  Expression small = all.sequence({zero, decimals(significant_digits)});
  if (rules.most_decimals == unbounded)
    small = all.choice({small, all.sequence({all.literal("0."), all.repeat(zero, 1, zeros), nonzero,
                                             all.repeat(digit, 0, significant_digits - 1)})});
  return all.choice({integers, all.sequence({nonzero, large}), small});
}

}  // namespace

Expression numbers(Expressions& all, const NumberRules& rules) {
  Expression positive = magnitudes(all, rules);
  if (rules.bounds.empty()) return all.sequence({all.optional(all.literal("-")), positive});
  Expression negative = all.without(positive, below(all, Decimal("0"), true));
  for (const Bound& bound : rules.bounds) {
    const Decimal limit(bound.decimal);
    const bool is_negative = limit.is_negative && (limit.whole != "0" || !limit.fraction.empty());
    Expression& same_sign = is_negative ? negative : positive;
    if (bound.is_upper != is_negative) {
      same_sign = all.both(same_sign, below(all, limit, bound.is_inclusive));
    } else {
      same_sign = all.without(same_sign, below(all, limit, !bound.is_inclusive));
      (is_negative ? positive : negative) = never;
    }
  }
  return all.choice({positive, all.sequence({all.literal("-"), negative})});
}

}  // namespace frit::llm::grammar
