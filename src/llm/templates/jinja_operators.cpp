#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "llm/templates/jinja_values.hpp"

namespace frit::llm::jinja {
namespace {

// Up to here, doubles hold every integer.
constexpr double largest_integer = 9e15;

bool contains(const Value& whole, const Value& part) {
  if (whole.is<Text>()) return find_text(whole.as<Text>()->bytes(), text_in(part).bytes()) != std::string::npos;
  if (const Dict* const members = whole.as<Dict>(); members != nullptr && whole.flavor() != Flavor::Loop) {
    if (part.is<Dict>() || (part.is<List>() && part.flavor() == Flavor::Plain)) invalid("it uses a list as a key");
    return part.is<Text>() && find(*members, part.as<Text>()->bytes()) != nullptr;
  }
  return std::ranges::any_of(to_list(whole), [&](const Value& item) { return are_equal(item, part); });
}

Value repeated(const Value& sequence, std::int64_t times) {
  times = length_of(sequence) == 0 ? 0 : std::clamp<std::int64_t>(times, 0, INT32_MAX);
  check_size(times * sequence.weight());
  Text whole;
  List items;
  for (std::int64_t i = 0; i < times; ++i) {
    if (sequence.is<Text>()) whole += *sequence.as<Text>();
    if (sequence.is<List>()) items.insert(items.end(), sequence.as<List>()->begin(), sequence.as<List>()->end());
  }
  return sequence.is<Text>() ? Value(std::move(whole), sequence.flavor()) : Value(std::move(items), sequence.flavor());
}

double real_arithmetic(std::string_view sign, double a, double b) {
  if (sign == "+") return a + b;
  if (sign == "-") return a - b;
  if (sign == "*") return a * b;
  if (sign == "**") return std::pow(a, b);
  if (b == 0) invalid("it divides by zero");
  if (sign == "/") return a / b;
  double remainder = std::fmod(a, b);  // Python's has the sign of the divisor.
  remainder = remainder == 0 ? std::copysign(0.0, b) : (remainder < 0) != (b < 0) ? remainder + b : remainder;
  return sign == "%" ? remainder : std::round((a - remainder) / b);
}

Value arithmetic(std::string_view sign, const Value& left, const Value& right) {
  const std::optional<double> a = as_real(left);
  const std::optional<double> b = as_real(right);
  if (!a || !b) invalid(text("it applies '", sign, "' to a missing value, or to values of the wrong types"));
  const double result = real_arithmetic(sign, *a, *b);
  if (!(std::max({std::abs(*a), std::abs(*b), std::abs(result)}) <= largest_integer) || std::isnan(result))
    unsupported("arithmetic on numbers so large");
  const bool is_real = left.is<Real>() || right.is<Real>() || sign == "/" || (sign == "**" && *b < 0);
  return is_real ? Value(Real{result}) : integer(std::llround(result));
}

}  // namespace

Value apply_operator(std::string_view spelling, const Value& left, const Value& right) {
  if (spelling == "==" || spelling == "!=") return Value(are_equal(left, right) == (spelling == "=="));
  if (spelling == "in") return Value(contains(right, left));
  if (spelling == "<") return Value(std::is_lt(compare(left, right)));
  if (spelling == ">") return Value(std::is_gt(compare(left, right)));
  if (spelling == "<=") return Value(std::is_lteq(compare(left, right)));
  if (spelling == ">=") return Value(std::is_gteq(compare(left, right)));
  const bool adds_texts = spelling == "+" && left.is<Text>() && right.is<Text>();
  if (adds_texts && (left.flavor() == Flavor::Markup || right.flavor() == Flavor::Markup))
    return {std::move(escaped_html(left) += escaped_html(right)), Flavor::Markup};
  if (adds_texts || spelling == "~") return joined({left, right}, {});
  if (spelling == "+" && is_list_or_tuple(left) && right.is<List>() && left.flavor() == right.flavor()) {
    List both = *left.as<List>();
    both.insert(both.end(), right.as<List>()->begin(), right.as<List>()->end());
    return {std::move(both), left.flavor()};
  }
  if (spelling == "*" && (left.is<Text>() || is_list_or_tuple(left))) return repeated(left, integer_in(right));
  if (spelling == "*" && (right.is<Text>() || is_list_or_tuple(right))) return repeated(right, integer_in(left));
  if (spelling == "%" && left.is<Text>() && left.flavor() == Flavor::Plain)
    return percent_formatted(*left.as<Text>(), right.flavor() == Flavor::Tuple ? to_list(right) : List{right});
  return arithmetic(spelling, left, right);
}

Value apply_sign(std::string_view spelling, const Value& number) {
  return arithmetic("*", integer(spelling == "-" ? -1 : 1), number);
}

}  // namespace frit::llm::jinja
