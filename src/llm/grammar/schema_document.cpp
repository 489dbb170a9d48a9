#include "llm/grammar/schema_document.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::grammar {
namespace {

constexpr int most_levels = 64;
constexpr int most_values = 20'000;
constexpr int most_members = 1'000;
constexpr int most_references = 32;
constexpr std::size_t most_visits = 200'000;

// Of any draft. A name that no draft has constrains nothing, as the standard says.
constexpr auto unsupported = std::to_array<std::string_view>(
    {"$dynamicRef", "$recursiveRef", "contains", "dependencies", "dependentRequired", "dependentSchemas", "disallow",
     "divisibleBy", "extends", "if", "unevaluatedItems", "unevaluatedProperties"});

struct Form {
  const char* name;
  bool (*fits)(const Schema&);
};

bool is_schema(const Schema& value) { return value.is_object() || value.is_boolean(); }
bool is_string(const Schema& value) { return value.is_string(); }
bool is_strings(const Schema& value) { return value.is_array() && std::ranges::all_of(value, is_string); }
bool is_count(const Schema& value) {
  return value.is_number() && value.get<double>() >= 0 && std::trunc(value.get<double>()) == value.get<double>();
}

const Form* form_of(const std::string& name) {
  static const std::map<std::string, Form> forms = [] {
    std::map<std::string, Form> table;
    const auto add = [&](const Form& form, std::initializer_list<const char*> names) {
      for (const char* each : names) table.emplace(each, form);
    };
    using Value = const Schema&;
    add({"any value", [](Value) { return true; }}, {"const"});
    add({"a string", is_string}, {"$ref", "format", "pattern"});
    add({"a string or a list of strings", [](Value value) { return is_string(value) || is_strings(value); }}, {"type"});
    add({"a list of strings", is_strings}, {"required"});
    add({"a list", [](Value value) { return value.is_array(); }}, {"allOf", "anyOf", "oneOf", "enum", "prefixItems"});
    add({"an object", [](Value value) { return value.is_object(); }}, {"properties", "patternProperties"});
    add({"a schema", is_schema}, {"additionalItems", "additionalProperties", "propertyNames", "not"});
    add({"a schema or a list", [](Value value) { return is_schema(value) || value.is_array(); }}, {"items"});
    add({"true or false", [](Value value) { return value.is_boolean(); }}, {"uniqueItems"});
    add({"a number", [](Value value) { return value.is_number(); }}, {"minimum", "maximum"});
    add({"a number", [](Value value) { return value.is_number() || value.is_boolean(); }},
        {"exclusiveMinimum", "exclusiveMaximum"});
    add({"a number above 0", [](Value value) { return value.is_number() && value.get<double>() > 0; }}, {"multipleOf"});
    add({"a whole number from 0 up", is_count},
        {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"});
    return table;
  }();
  const auto found = forms.find(name);
  return found == forms.end() ? nullptr : &found->second;
}

std::string shortened(std::string message) {
  message.resize(std::min<std::size_t>(message.size(), 300));
  return without_controls(take_characters(message));
}

Schema parse(std::string_view source) try {
  int values = 0;
  std::array<int, most_levels + 2> members{};
  return Schema::parse(source, [&](int depth, Schema::parse_event_t event, const Schema&) {
    using Event = Schema::parse_event_t;
    if (depth > most_levels) fail<ValueError>("it nests deeper than ", most_levels, " levels");
    if (event == Event::object_start) members[depth + 1] = 0;
    if (event == Event::key && ++members[depth] > most_members)
      fail<ValueError>("an object in it has more than ", most_members, " members");
    if ((event == Event::value || event == Event::object_start || event == Event::array_start) &&
        ++values > most_values)
      fail<ValueError>("it has more than ", most_values, " values");
    return true;
  });
} catch (const Schema::exception& error) {
  const std::string message = error.what();
  fail<ValueError>("it is not JSON:", shortened(message.substr(message.find(']') + 1)));
}

bool find_path(const Schema& from, const Schema& part, std::string& path) {
  if (&from == &part) return true;
  if (!from.is_structured()) return false;
  for (const auto& member : from.items()) {
    if (!find_path(member.value(), part, path)) continue;
    path.insert(0, "/" + member.key());
    return true;
  }
  return false;
}

std::string percent_decoded(std::string_view encoded) {
  std::string decoded;
  for (std::size_t i = 0; i < encoded.size(); ++i) {
    auto byte = static_cast<unsigned char>(encoded[i]);
    if (byte == '%' && i + 2 < encoded.size()) {
      std::from_chars(&encoded[i + 1], &encoded[i + 1] + 2, byte, 16);
      i += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

}  // namespace

const Schema* keyword(const Schema& schema, const char* name) {
  const auto found = schema.find(name);
  return found == schema.end() ? nullptr : &*found;
}

Schemas keywords(const Schemas& schemas, const char* name) {
  Schemas values;
  for (const Schema* schema : schemas) {
    if (const Schema* value = keyword(*schema, name)) values.push_back(value);
  }
  return values;
}

SchemaDocument::SchemaDocument(std::string_view source) : root_(parse(source)) {}

std::string SchemaDocument::path_of(const Schema& part) const {
  std::string path;
  find_path(root_, part, path);
  return shortened("#" + path);
}

void SchemaDocument::refuse(const Schema& part, const std::string& reason) const {
  fail<ValueError>(shortened(reason), ", at ", path_of(part));
}

// Whether any of them constrains a value, other than through another schema.
bool SchemaDocument::check_keywords(const Schema& schema) const {
  bool constrains = false;
  for (const auto& [name, value] : schema.get_ref<const Schema::object_t&>()) {
    // zod writes `"not": {}` for a value that cannot be. An inner `$id` would change what references mean.
    if (std::ranges::count(unsupported, name) > 0 || (name == "not" && value != Schema::object()) ||
        (name == "$id" && &schema != &root_ && !(value.is_string() && value.get<std::string>().starts_with('#'))))
      refuse(schema, text("the keyword '", name, "' is not supported"));
    const Form* const form = form_of(name);
    if (form == nullptr) continue;
    if (!form->fits(value)) refuse(schema, text("'", name, "' must be ", form->name));
    constrains |= name != "$ref" && name != "allOf";
  }
  return constrains;
}

const Schema& SchemaDocument::resolve(const Schema& reference) const {
  const auto& target = reference.get_ref<const std::string&>();
  if (target != "#" && !target.starts_with("#/"))
    refuse(reference, text("only references that start with '#/' are supported, not '", target, "'"));
  try {
    return root_.at(Schema::json_pointer(percent_decoded(target.substr(1))));
  } catch (const Schema::exception&) {
    refuse(reference, text("there is nothing at '", target, "'"));
  }
}

void SchemaDocument::expand(const Schema& schema, Schemas& into, int depth) {
  if (!is_schema(schema)) refuse(schema, "a schema must be an object, true or false");
  if (depth > most_references)
    refuse(schema, text("'$ref' and 'allOf' go in a circle, or through more than ", most_references, " schemas"));
  visits_ += schema.size() + into.size() / 16 + 1;
  if (visits_ > most_visits) fail<ValueError>("it is too large once its references and alternatives are expanded");
  if (std::ranges::count(into, &schema) > 0) return;
  if (schema.is_boolean() ? !schema.get<bool>() : check_keywords(schema)) into.push_back(&schema);
  // Pydantic leaves a tag with a default out of `required`, though the alternatives differ only by it.
  const Schema* const discriminator = keyword(schema, "discriminator");
  const Schema* const tag = discriminator != nullptr ? keyword(*discriminator, "propertyName") : nullptr;
  if (tag != nullptr && tag->is_string()) {
    const auto [entry, is_new] = required_tags_.try_emplace(tag);
    if (is_new) entry->second["required"].push_back(*tag);
    expand(entry->second, into, depth + 1);
  }
  if (const Schema* reference = keyword(schema, "$ref")) expand(resolve(*reference), into, depth + 1);
  if (const Schema* parts = keyword(schema, "allOf")) {
    for (const Schema& part : *parts) expand(part, into, depth + 1);
  }
}

}  // namespace frit::llm::grammar
