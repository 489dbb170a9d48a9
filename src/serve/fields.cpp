#include "serve/fields.hpp"

#include "core/json_limits.hpp"

namespace frit::serve {

Json parse_body(std::string_view body) {
  if (const std::optional<std::string> why = json_past_limits(body)) throw Refusal(400, "the body's JSON " + *why);
  try {
    Json request = Json::parse(body);
    if (!request.is_object()) throw Refusal(400, "the body must be a JSON object");
    return request;
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw Refusal(400, text("the body is not valid JSON: ", reason.substr(reason.find(' ') + 1, 200)));
  }
}

const Json& field(const Json& object, const char* name) {
  static const Json absent;
  const auto found = object.find(name);
  return found == object.end() ? absent : *found;
}

bool flag(const Json& object, const char* name, bool otherwise) {
  const Json& value = field(object, name);
  if (!value.is_null() && !value.is_boolean()) refuse_field(name, "must be true or false");
  return value.is_null() ? otherwise : value.get<bool>();
}

double real(const Json& object, const char* name, double otherwise, double low, double high) {
  const Json& value = field(object, name);
  if (value.is_null()) return otherwise;
  if (!value.is_number() || value.get<double>() < low || value.get<double>() > high)
    refuse_field(name, "must be a number from ", low, " to ", high);
  return value.get<double>();
}

bool is_whole(const Json& value, std::int64_t low, std::int64_t high) {
  if (!value.is_number_integer() || (value.is_number_unsigned() && value.get<std::uint64_t>() > no_limit)) return false;
  return value.get<std::int64_t>() >= low && value.get<std::int64_t>() <= high;
}

std::optional<std::int64_t> whole(const Json& object, const char* name, std::int64_t low, std::int64_t high) {
  const Json& value = field(object, name);
  if (value.is_null()) return std::nullopt;
  if (!is_whole(value, low, high))
    refuse_field(name, "must be a whole number from ", low, high == no_limit ? " on" : text(" to ", high));
  return value.get<std::int64_t>();
}

std::string string_field(const Json& object, const char* name) {
  const Json& value = field(object, name);
  if (!value.is_null() && !value.is_string()) refuse_field(name, "must be a string");
  return value.is_null() ? "" : value.get<std::string>();
}

}  // namespace frit::serve
