#include <array>
#include <charconv>
#include <cmath>

#include "core/text.hpp"
#include "llm/grammar/characters.hpp"
#include "llm/grammar/formats.hpp"
#include "llm/grammar/numbers.hpp"
#include "llm/grammar/regex.hpp"
#include "llm/grammar/schema_compiler.hpp"

namespace frit::llm::grammar {
namespace {

constexpr double largest_divisor = 1000;

}  // namespace

Expression SchemaCompiler::matching(const Schema& where, const std::string& pattern) {
  all_.spend(pattern.size() / 16);
  if (const auto found = patterns_.find(pattern); found != patterns_.end()) return found->second;
  try {
    const Expression strings = strings_matching(all_, pattern);
    patterns_.emplace(pattern, strings);
    return strings;
  } catch (const ValueError& error) {
    document_.refuse(where, text("the pattern cannot be used: ", error.what()));
  }
}

Expression SchemaCompiler::string(const Schemas& schemas) {
  const auto [least, most] = counts(schemas, "minLength", "maxLength");
  if (least > most) return impossible(*schemas.back(), "'minLength' is more than 'maxLength'");
  std::vector<Expression> rules;
  for (const Schema* pattern : keywords(schemas, "pattern"))
    rules.push_back(matching(*pattern, pattern->get_ref<const std::string&>()));
  const bool has_pattern = !rules.empty();
  for (const Schema* format : keywords(schemas, "format")) {
    const std::optional<std::string> pattern = pattern_of_format(format->get_ref<const std::string&>());
    if (!pattern && has_pattern) continue;  // zod spells out each format of its own.
    if (!pattern) document_.refuse(*format, text("the format ", format->dump(), " is not supported"));
    if (!pattern->empty()) rules.push_back(matching(*format, *pattern));
  }
  if (rules.empty()) return quoted(all_.repeat(character_, least, most));
  if (least > 0 || most < unbounded)
    rules.push_back(all_.repeat(json_character(all_, {{0, last_character}}), least, most));
  Expression inside = rules.front();
  for (const Expression rule : rules) inside = all_.both(inside, rule);
  return inside != never ? quoted(inside) : impossible(*schemas.back(), "no string has the pattern, format and length");
}

std::string SchemaCompiler::decimal(const Schema& number) {
  if (number.is_number_integer()) return number.dump();
  std::array<char, 400> digits{};
  return {
      digits.data(),
      std::to_chars(digits.data(), digits.data() + digits.size(), number.get<double>(), std::chars_format::fixed).ptr};
}

Expression SchemaCompiler::number(const Schemas& schemas, bool is_integer) {
  NumberRules rules;
  if (is_integer) rules.most_decimals = 0;
  for (const Schema* schema : schemas) {
    for (const bool is_upper : {false, true}) {
      const Schema* const inclusive = keyword(*schema, is_upper ? "maximum" : "minimum");
      const Schema* const exclusive = keyword(*schema, is_upper ? "exclusiveMaximum" : "exclusiveMinimum");
      // In draft 4 the second is a flag for the first.
      const bool is_flagged = exclusive != nullptr && exclusive->is_boolean() && exclusive->get<bool>();
      if (inclusive != nullptr) rules.bounds.push_back({decimal(*inclusive), is_upper, !is_flagged});
      if (exclusive != nullptr && exclusive->is_number())
        rules.bounds.push_back({decimal(*exclusive), is_upper, false});
    }
  }
  for (const Schema* format : keywords(schemas, "format")) {
    if (*format != "int32" && *format != "int64") continue;
    const std::string limit = *format == "int32" ? "2147483648" : "9223372036854775808";
    rules.bounds.insert(rules.bounds.end(), {{limit, true, false}, {"-" + limit, false, true}});
  }
  for (const Schema* multiple : keywords(schemas, "multipleOf")) {
    const std::string spelled = decimal(*multiple);
    const double divisor = multiple->get<double>();
    if (std::trunc(divisor) == divisor && divisor <= largest_divisor) {
      rules.divisors.push_back(static_cast<std::uint32_t>(divisor));
    } else if (divisor < 1 && spelled.substr(spelled.find_first_not_of("0.")) == "1") {
      rules.most_decimals = std::min(rules.most_decimals, static_cast<std::uint32_t>(spelled.size() - 2));
    } else {
      document_.refuse(*multiple, text("'multipleOf' must be a whole number up to ", largest_divisor,
                                       ", or one of 0.1, 0.01 and so on"));
    }
  }
  const Expression result = numbers(all_, rules);
  return result != never ? result : impossible(*schemas.back(), "no number is within the bounds");
}

}  // namespace frit::llm::grammar
