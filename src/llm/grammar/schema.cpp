#include "llm/grammar/schema.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "llm/grammar/schema_compiler.hpp"

#include "llm/grammar/characters.hpp"

namespace frit::llm::grammar {
namespace {

constexpr int most_depth = 200;
constexpr std::uint32_t most_indentation = 32;

enum Type : std::uint8_t { Null = 1, Boolean = 2, Integer = 4, Fraction = 8, String = 16, Array = 32, Object = 64 };
constexpr unsigned any_type = 127;
constexpr unsigned any_number = Integer | Fraction;

unsigned type_of(const Schema& value) {
  if (value.is_number()) return std::trunc(value.get<double>()) == value.get<double>() ? Integer : Fraction;
  if (value.is_structured()) return value.is_array() ? Array : Object;
  return value.is_string() ? String : value.is_boolean() ? Boolean : Null;
}

// The types that the schemas' keywords say something about.
unsigned constrained_types(const Schemas& schemas) {
  const auto has = [&](std::initializer_list<const char*> names, unsigned types) {
    return std::ranges::any_of(names, [&](const char* name) { return !keywords(schemas, name).empty(); }) ? types : 0;
  };
  return has({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}, any_number) |
         has({"minLength", "maxLength", "pattern", "format"}, String) |
         has({"items", "prefixItems", "minItems", "maxItems", "uniqueItems"}, Array) |
         has({"properties", "required", "additionalProperties", "patternProperties", "propertyNames", "minProperties",
              "maxProperties"},
             Object);
}

}  // namespace

SchemaCompiler::SchemaCompiler(Expressions& all, std::string_view source)
    : all_(all),
      document_(source),
      character_(any_json_character(all)),
      space_(all.choice({empty, all.literal(" "),
                         all.sequence({all.literal("\n"), all.repeat(all.one_of(" \t"), 0, most_indentation)})})),
      comma_(all.sequence({all.literal(","), space_})),
      colon_(all.sequence({all.literal(":"), all.optional(all.literal(" "))})) {}

Expression SchemaCompiler::root() {
  const Expression whole = value({&document_.root()});
  if (whole == never) {
    document_.refuse(impossible_at_ != nullptr ? *impossible_at_ : document_.root(),
                     text("no value fits it: ", why_impossible_));
  }
  all_.settle();
  if (!all_.is_satisfiable(whole)) fail<ValueError>("no value fits it: a required part contains itself without end");
  return whole;
}

Expression SchemaCompiler::impossible(const Schema& where, const char* reason) {
  impossible_at_ = &where;
  why_impossible_ = reason;
  return never;
}

SchemaCompiler::Counts SchemaCompiler::counts(const Schemas& schemas, const char* least, const char* most) {
  const auto count = [](const Schema* given) {
    return static_cast<std::uint32_t>(std::min<double>(given->get<double>(), unbounded - 1));
  };
  Counts result;
  for (const Schema* given : keywords(schemas, least)) result.least = std::max(result.least, count(given));
  for (const Schema* given : keywords(schemas, most)) result.most = std::min(result.most, count(given));
  return result;
}

Expression SchemaCompiler::value(const Schemas& unexpanded) {
  Schemas schemas;
  for (const Schema* schema : unexpanded) document_.expand(*schema, schemas);
  const auto [entry, is_new] = compiled_.try_emplace(schemas);
  Compiled& compiled = entry->second;
  if (compiled.expression) return *compiled.expression;
  if (!is_new) {
    if (!compiled.rule) compiled.rule = all_.rule();
    return *compiled.rule;
  }
  const Expression body = all_.group(branches(schemas, {}));
  if (compiled.rule) all_.define(*compiled.rule, body);
  compiled.expression = body;
  return body;
}

// Takes the first `anyOf` or `oneOf` that is not yet `decided`, and joins each alternative with the other schemas.
Expression SchemaCompiler::branches(const Schemas& schemas, Schemas decided) {
  all_.spend((schemas.size() + 1) * (32 + decided.size()));
  if (++depth_ > most_depth) fail<ValueError>("its references and alternatives nest deeper than ", most_depth);
  const Schemas exclusive = keywords(schemas, "oneOf");
  Schemas open = keywords(schemas, "anyOf");
  open.insert(open.end(), exclusive.begin(), exclusive.end());
  std::erase_if(open, [&](const Schema* each) { return std::ranges::count(decided, each) > 0; });
  std::vector<Expression> choices;
  if (open.empty()) {
    choices.push_back(typed(schemas));
  } else {
    const Schema& alternatives = *open.front();
    decided.push_back(&alternatives);
    if (std::ranges::count(exclusive, &alternatives) > 0) check_exclusive(schemas, decided, alternatives);
    if (alternatives.empty()) impossible(alternatives, "there are no alternatives");
    for (const Schema& alternative : alternatives) {
      Schemas own;
      document_.expand(alternative, own);
      for (const char* name : {"anyOf", "oneOf"}) {
        if (std::ranges::count(keywords(own, name), &alternatives) > 0)
          document_.refuse(alternative, "an alternative refers to the schema that it is part of");
      }
      Schemas joined = schemas;
      document_.expand(alternative, joined);
      choices.push_back(branches(joined, decided));
    }
  }
  --depth_;
  return all_.choice(choices);
}

// If no value fits two alternatives, `oneOf` is the same as `anyOf`.
void SchemaCompiler::check_exclusive(const Schemas& schemas, const Schemas& decided, const Schema& alternatives) {
  for (std::size_t second = 1; second < alternatives.size(); ++second) {
    for (std::size_t first = 0; first < second; ++first) {
      Schemas joined = schemas;
      document_.expand(alternatives[first], joined);
      document_.expand(alternatives[second], joined);
      if (branches(joined, decided) != never)
        document_.refuse(alternatives, text("'oneOf' is supported only if its alternatives exclude each other, but ",
                                            first, " and ", second, " may not; use 'anyOf'"));
    }
  }
}

SchemaCompiler::Types SchemaCompiler::types_in(const Schema& names) const {
  static const std::map<std::string, Types> known{{"null", Null},         {"boolean", Boolean}, {"integer", Integer},
                                                  {"number", any_number}, {"string", String},   {"array", Array},
                                                  {"object", Object}};
  Types types = 0;
  for (const Schema& name : names) {  // A string is a range of itself.
    const auto found = known.find(name.get_ref<const std::string&>());
    if (found == known.end()) document_.refuse(names, text("there is no type ", name.dump()));
    types |= found->second;
  }
  return types;
}

Expression SchemaCompiler::typed(const Schemas& schemas) {
  for (const Schema* schema : schemas) {
    if (schema->is_boolean() || schema->contains("not")) return impossible(*schema, "the schema allows nothing");
  }
  const Schemas named = keywords(schemas, "type");
  Types types = any_type;
  for (const Schema* names : named) types &= types_in(*names);
  if (types == 0) return impossible(*named.back(), "no type is left");
  if (!keywords(schemas, "enum").empty() || !keywords(schemas, "const").empty()) return listed(schemas, types);
  // Whoever lists properties and forgets the type still wants an object.
  const Expression meant = named.empty() ? of_types(schemas, constrained_types(schemas)) : never;
  return meant != never ? meant : of_types(schemas, types);
}

Expression SchemaCompiler::of_types(const Schemas& schemas, Types types) {
  const auto has = [&](Types type) { return (types & type) != 0; };
  return all_.choice({has(Null) ? all_.literal("null") : never,
                      has(Boolean) ? all_.choice({all_.literal("true"), all_.literal("false")}) : never,
                      has(Integer) ? number(schemas, !has(Fraction)) : never, has(String) ? string(schemas) : never,
                      has(Array) ? array(schemas) : never, has(Object) ? object(schemas) : never});
}

Expression SchemaCompiler::listed(const Schemas& schemas, Types types) {
  // So that 1 and 1.0 are the same value.
  const auto spelled = [](const Schema& each) { return each.is_number() ? decimal(each) : each.dump(); };
  std::vector<Schemas> lists;
  for (const Schema* constant : keywords(schemas, "const")) lists.push_back({constant});
  for (const Schema* values : keywords(schemas, "enum")) {
    lists.emplace_back();
    for (const Schema& each : *values) lists.back().push_back(&each);
  }
  std::map<std::string, const Schema*> left;
  for (const Schemas& list : lists) {
    std::map<std::string, const Schema*> shared;
    for (const Schema* each : list) {
      std::string spelling = spelled(*each);
      all_.spend(spelling.size() + 8);
      if (&list == lists.data() || left.contains(spelling)) shared.emplace(std::move(spelling), each);
    }
    left = std::move(shared);
  }
  const Types constrained = constrained_types(schemas);
  std::vector<Expression> choices;
  for (const auto& [spelling, constant] : left) {
    const Types type = type_of(*constant);
    if ((types & type) != 0 && ((constrained & type) == 0 || obeys(schemas, *constant)))
      choices.push_back(all_.literal(spelling));
  }
  const Expression result = all_.choice(choices);
  return result != never ? result
                         : impossible(*schemas.back(), "no value of 'enum' or 'const' fits the other keywords");
}

bool SchemaCompiler::obeys(const Schemas& schemas, const Schema& constant) {
  if (constant.is_structured())
    document_.refuse(constant,
                     "an array or object in 'enum' or 'const' cannot be combined with keywords for its parts");
  all_.spend(32 * schemas.size());
  return constant.is_string() ? all_.matches(string(schemas), constant.dump())
                              : all_.matches(number(schemas, false), decimal(constant));
}

Expression compile_schema(Expressions& all, std::string_view source) try {
  return SchemaCompiler(all, source).root();
} catch (const ValueError& error) {
  fail<ValueError>("JSON schema: ", error.what());
}

}  // namespace frit::llm::grammar
