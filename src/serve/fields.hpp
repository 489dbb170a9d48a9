#pragma once

#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>

#include "core/text.hpp"
#include "serve/refusal.hpp"

// Checked reading of a request's JSON. Failures raise `Refusal`.
namespace frit::serve {

// The order of a schema's properties matters to the model.
using Json = nlohmann::ordered_json;

inline constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();

template <class... Parts>
[[noreturn]] void refuse_field(const char* param, const Parts&... parts) {
  throw Refusal(400, text("'", param, "' ", parts...), param);
}

Json parse_body(std::string_view body);

// Null if it is absent, which clients take to mean the same.
const Json& field(const Json& object, const char* name);
bool flag(const Json& object, const char* name, bool otherwise = false);
double real(const Json& object, const char* name, double otherwise, double low, double high);
bool is_whole(const Json& value, std::int64_t low, std::int64_t high);
std::optional<std::int64_t> whole(const Json& object, const char* name, std::int64_t low, std::int64_t high = no_limit);
// Empty if it is absent.
std::string string_field(const Json& object, const char* name);

}  // namespace frit::serve
