#include <algorithm>
#include <ranges>

#include "llm/grammar/schema_compiler.hpp"

namespace frit::llm::grammar {
namespace {

// The schemas of the first items, and that of the others. Before draft 2020 they had other names.
std::pair<const Schema*, const Schema*> item_schemas(const Schema& schema) {
  const Schema* const items = keyword(schema, "items");
  if (items != nullptr && items->is_array()) return {items, keyword(schema, "additionalItems")};
  return {keyword(schema, "prefixItems"), items};
}

const Schema::object_t& members_of(const Schema& schema, const char* name) {
  static const Schema::object_t none;
  const Schema* const members = keyword(schema, name);
  return members == nullptr ? none : members->get_ref<const Schema::object_t&>();
}

std::uint32_t less(std::uint32_t count, std::size_t taken) {
  return count == unbounded ? count : count - static_cast<std::uint32_t>(std::min<std::size_t>(count, taken));
}

}  // namespace

Expression SchemaCompiler::array(const Schemas& schemas) {
  const auto [least, most] = counts(schemas, "minItems", "maxItems");
  if (least > most) return impossible(*schemas.back(), "'minItems' is more than 'maxItems'");
  for (const Schema* unique : keywords(schemas, "uniqueItems")) {
    if (unique->get<bool>() && most > 1) document_.refuse(*unique, "the keyword 'uniqueItems' is not supported");
  }
  // The first item is set apart in any case, as it has no comma.
  std::size_t leading = 1;
  for (const Schema* schema : schemas) {
    const Schema* const first = item_schemas(*schema).first;
    if (first != nullptr) leading = std::max(leading, first->size());
    if (const Schema* prefix = keyword(*schema, "prefixItems"); prefix != nullptr && prefix != first)
      document_.refuse(*schema, "'items' cannot be a list beside 'prefixItems'");
  }
  leading = std::min<std::size_t>(leading, most);
  const auto item = [&](std::size_t index) {
    Schemas own;
    for (const Schema* schema : schemas) {
      const auto [first, others] = item_schemas(*schema);
      const Schema* const chosen = first != nullptr && index < first->size() ? &(*first)[index] : others;
      if (chosen != nullptr) own.push_back(chosen);
    }
    return all_.sequence({index == 0 ? empty : comma_, value(own)});
  };
  const Expression close = all_.sequence({space_, all_.literal("]")});
  Expression rest =
      all_.sequence({most > leading ? all_.repeat(item(leading), less(least, leading), less(most, leading)) : empty,
                     leading > 0 ? close : all_.literal("]")});
  for (std::size_t index = leading; index-- > 0;) {
    const Expression end = index == 0 ? all_.literal("]") : close;
    rest = all_.choice({all_.sequence({item(index), rest}), index >= least ? end : never});
  }
  return all_.sequence({all_.literal("["), space_, rest});
}

std::vector<SchemaCompiler::Property> SchemaCompiler::properties_of(const Schemas& schemas) {
  std::vector<Property> properties;
  std::map<std::string_view, std::size_t> places;
  const auto add = [&](const std::string& name) -> Property& {
    all_.spend(8 + name.size());
    const auto [place, is_new] = places.emplace(name, properties.size());
    if (is_new) properties.push_back({name});
    return properties[place->second];
  };
  for (const Schema* schema : schemas) {
    for (const auto& member : members_of(*schema, "properties")) add(member.first);
  }
  for (const Schema* names : keywords(schemas, "required")) {
    for (const Schema& name : *names) add(name.get_ref<const std::string&>()).is_required = true;
  }
  return properties;
}

Expression SchemaCompiler::allowed_keys(const Schemas& schemas) {
  Schemas names = keywords(schemas, "propertyNames");
  names.push_back(&any_string_);
  return value(names);
}

Expression SchemaCompiler::named_member(const Schemas& schemas, const std::string& name) {
  const std::string key = Schema(name).dump();
  if (!keywords(schemas, "propertyNames").empty() && !all_.matches(allowed_keys(schemas), key))
    return impossible(*schemas.back(), "a required name does not fit 'propertyNames'");
  Schemas own;
  for (const Schema* schema : schemas) {
    const std::size_t before = own.size();
    const Schema::object_t& properties = members_of(*schema, "properties");
    all_.spend(1 + properties.size() / 16);
    if (const auto found = properties.find(name); found != properties.end()) own.push_back(&found->second);
    for (const auto& [pattern, matched] : members_of(*schema, "patternProperties")) {
      if (all_.matches(quoted(matching(matched, pattern)), key)) own.push_back(&matched);
    }
    const Schema* const additional = keyword(*schema, "additionalProperties");
    if (own.size() == before && additional != nullptr) own.push_back(additional);
  }
  const Expression member = value(own);
  return member == never ? never : all_.sequence({all_.literal(key), colon_, member});
}

// A member whose name the schemas do not list. Its name matches at most one of their patterns.
Expression SchemaCompiler::other_member(const Schemas& schemas, const std::vector<Property>& named) {
  std::map<std::string, Expression> patterns;
  for (const Schema* schema : schemas) {
    for (const auto& [pattern, matched] : members_of(*schema, "patternProperties"))
      patterns.emplace(pattern, quoted(matching(matched, pattern)));
  }
  const auto member = [&](const std::string* pattern) {
    Schemas own;
    for (const Schema* schema : schemas) {
      const Schema::object_t& matched = members_of(*schema, "patternProperties");
      if (const auto found = pattern != nullptr ? matched.find(*pattern) : matched.end(); found != matched.end()) {
        own.push_back(&found->second);
      } else if (const Schema* additional = keyword(*schema, "additionalProperties")) {
        own.push_back(additional);
      }
    }
    const Expression content = value(own);
    if (content == never) return never;
    Expression keys = allowed_keys(schemas);
    std::vector<Expression> taken;
    taken.reserve(named.size());
    for (const Property& property : named) taken.push_back(all_.literal(Schema(property.name).dump()));
    for (const auto& [other, strings] : patterns) {
      if (&other != pattern) taken.push_back(strings);
    }
    // With a pattern, even an empty one, a name has one spelling, so escapes cannot hide that it is taken.
    if (pattern != nullptr || !taken.empty())
      keys = all_.both(keys, quoted(matching(document_.root(), pattern != nullptr ? *pattern : "")));
    return all_.sequence({all_.without(keys, all_.choice(taken)), colon_, content});
  };
  std::vector<Expression> members;
  members.reserve(patterns.size() + 1);
  for (const auto& [pattern, strings] : patterns) members.push_back(member(&pattern));
  // Other names are allowed by default, but whoever lists the properties does not want the model to invent more.
  const bool is_listed = !keywords(schemas, "properties").empty() || !patterns.empty();
  if (!is_listed || !keywords(schemas, "additionalProperties").empty()) members.push_back(member(nullptr));
  return all_.choice(members);
}

Expression SchemaCompiler::object(const Schemas& schemas) {
  const std::vector<Property> properties = properties_of(schemas);
  const auto required = static_cast<std::uint32_t>(std::ranges::count(properties, true, &Property::is_required));
  const auto [least, most] = counts(schemas, "minProperties", "maxProperties");
  if (std::max(least, required) > most) return impossible(*schemas.back(), "'maxProperties' is too small");
  // A model could repeat a name, and a reader would count it once.
  if (least > std::max(required, 1U))
    document_.refuse(*schemas.back(), "'minProperties' is not supported beyond 1 and the required properties");
  if (most < properties.size() && most > required)
    document_.refuse(*schemas.back(), "'maxProperties' is not supported below the number of listed properties");
  // The required ones come first, so that the tags of two alternatives show at once that they exclude each other.
  std::vector<Expression> members(properties.size(), never);
  for (const bool is_required : {true, false}) {
    for (std::size_t i = 0; i < properties.size(); ++i) {
      if (properties[i].is_required != is_required || (!is_required && most == required)) continue;
      members[i] = named_member(schemas, properties[i].name);
      if (is_required && members[i] == never) return never;
    }
  }
  const std::uint32_t most_others = less(most, properties.size());
  const Expression other = most_others > 0 ? other_member(schemas, properties) : never;
  Expression close = all_.sequence({space_, all_.literal("}")});
  // The members that may come next, each with all that follows it.
  Expression next = all_.sequence({other, all_.repeat(all_.sequence({comma_, other}), 0, less(most_others, 1)), close});
  for (std::size_t i = properties.size(); i-- > 0;) {
    const Expression rest = all_.group(all_.choice({all_.sequence({comma_, next}), close}));
    next = all_.choice({all_.sequence({members[i], rest}), properties[i].is_required ? never : next});
    if (properties[i].is_required) close = never;
  }
  next = all_.choice({next, required == 0 && least == 0 ? all_.literal("}") : never});
  return next != never ? all_.sequence({all_.literal("{"), space_, next})
                       : impossible(*schemas.back(), "'minProperties' asks for a property, and none is allowed");
}

}  // namespace frit::llm::grammar
