#include "llm/chat/tools.hpp"

#include <algorithm>
#include <set>

#include "core/text.hpp"

namespace frit::llm {
namespace {

using jinja::Dict;
using jinja::Text;
using jinja::Value;

constexpr std::size_t most_tools = 256;
constexpr std::size_t longest_name = 256;

bool is_plain_name(const std::string& name) {
  const auto is_sign = [](unsigned char byte) { return byte <= ' ' || byte == '"' || byte == '\\' || byte == '['; };
  return !name.empty() && name.size() <= longest_name && std::ranges::none_of(name, is_sign);
}

std::string schema_of(const std::string& name, const Value* parameters) {
  if (parameters == nullptr) return R"({"type": "object", "additionalProperties": false})";
  const Value* const type = json_member(*parameters, "type");
  if (!parameters->is<Dict>() || (type != nullptr && jinja::to_json(*type).bytes() != R"("object")"))
    fail<ValueError>("chat: the parameters of '", name, "' must be a JSON Schema of the type 'object'");
  Dict keywords = *parameters->as<Dict>();
  jinja::assign(keywords, "type", Text("object"));
  return jinja::to_json(std::move(keywords)).bytes();
}

Tool read_tool(const std::string& json) {
  const Value definition = json_object("chat: a tool", json);
  const Value* const function = json_member(definition, "function");
  if (function == nullptr)
    fail<ValueError>("chat: a tool must have the type 'function', and a 'function' with a 'name'");
  const std::string name = string_member(*function, "name").value_or("");
  if (!is_plain_name(name))
    fail<ValueError>("chat: a function needs a name of up to ", longest_name,
                     " bytes, without spaces, quotes, backslashes or brackets");
  const Value* const strict = json_member(*function, "strict");
  if (strict != nullptr && !strict->is<bool>()) fail<ValueError>("chat: 'strict' must be true or false");
  return {name, jinja::to_json(definition).bytes(), schema_of(name, json_member(*function, "parameters")),
          strict != nullptr && *strict->as<bool>()};
}

}  // namespace

const Value* json_member(const Value& object, std::string_view name) {
  const Value* const found = object.is<Dict>() ? jinja::find(*object.as<Dict>(), name) : nullptr;
  return found == nullptr || found->is<jinja::None>() ? nullptr : found;
}

std::optional<std::string> string_member(const Value& object, std::string_view name) {
  const Value* const found = json_member(object, name);
  if (found == nullptr) return std::nullopt;
  if (!found->is<Text>()) fail<ValueError>("chat: '", name, "' must be a string");
  return found->as<Text>()->bytes();
}

std::vector<Tool> read_tools(const std::vector<std::string>& definitions) {
  if (definitions.size() > most_tools) fail<ValueError>("chat: there may be at most ", most_tools, " tools");
  std::vector<Tool> tools;
  std::set<std::string> names;
  for (const std::string& definition : definitions) {
    const std::string& name = tools.emplace_back(read_tool(definition)).name;
    if (!names.insert(name).second) fail<ValueError>("chat: two tools have the name '", name, "'");
  }
  return tools;
}

}  // namespace frit::llm
