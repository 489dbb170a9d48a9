#pragma once

#include <string>
#include <vector>

#include "llm/grammar/expressions.hpp"

namespace frit::llm::grammar {

struct Bound {
  std::string decimal;  // Without an exponent.
  bool is_upper;
  bool is_inclusive;
};

struct NumberRules {
  std::vector<Bound> bounds;
  std::vector<std::uint32_t> divisors;      // With any, there are no decimals.
  std::uint32_t most_decimals = unbounded;  // 0 for integers.
};

// The JSON numbers that obey the rules. Their length is bounded, and they have an exponent only if there are no rules.
Expression numbers(Expressions& all, const NumberRules& rules);

}  // namespace frit::llm::grammar
