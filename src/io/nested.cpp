// In a safetensors file, the metadata "frit.nested" is JSON: {"version": 1, "value": VALUE}. A VALUE is null, a bool, a
// number, a string, or an object of one member: "tensor" and its name, "float" and "inf", "-inf" or "nan", "list" or
// "tuple" and an array of VALUEs, or "dict" and an array of [key, VALUE].
#include "io/nested.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/control_characters.hpp"
#include "io/file.hpp"
#include "io/pytorch_file.hpp"
#include "io/shards.hpp"

namespace frit {
namespace {

using nlohmann::json;

constexpr const char* metadata_key = "frit.nested";
constexpr int version = 1;
constexpr std::size_t longest_name = 4096;

std::string spelled(const Nested::Key& key) {
  return key.index() == 0 ? std::to_string(std::get<std::int64_t>(key)) : std::get<std::string>(key);
}

// Where a value lies within the whole.
struct Place {
  [[nodiscard]] Place at(const Nested::Key& key) const {
    if (depth == io::deepest_nesting) fail<ValueError>("values are nested more than ", io::deepest_nesting, " deep");
    if (name.size() > longest_name) fail<ValueError>("nested keys add up to more than ", longest_name, " bytes");
    return {depth == 0 ? spelled(key) : name + "." + spelled(key), depth + 1};
  }

  std::string name;
  int depth = 0;
};

void collect(const Nested& nested, const Place& place, StateDict& tensors) {
  if (const auto* const tensor = std::get_if<Tensor>(&nested.value)) {
    if (!tensors.emplace(place.name, *tensor).second)
      fail<ValueError>("two tensors would have the name '", without_controls(place.name), "'");
  } else if (const auto* const list = std::get_if<Nested::List>(&nested.value)) {
    for (std::int64_t index = 0; const Nested& item : list->items) collect(item, place.at(index++), tensors);
  } else if (const auto* const dict = std::get_if<Nested::Dict>(&nested.value)) {
    for (const auto& [key, value] : *dict) collect(value, place.at(key), tensors);
  }
}

json describe(const Nested& nested, const Place& place) {
  const auto& value = nested.value;
  if (const auto* const flag = std::get_if<bool>(&value)) return *flag;
  if (const auto* const integer = std::get_if<std::int64_t>(&value)) return *integer;
  if (const auto* const words = std::get_if<std::string>(&value)) return *words;
  if (std::holds_alternative<Tensor>(value)) return {{"tensor", place.name}};
  if (const auto* const number = std::get_if<double>(&value))
    return std::isfinite(*number) ? json(*number)
                                  : json{{"float", std::isnan(*number) ? "nan"
                                                   : *number > 0       ? "inf"
                                                                       : "-inf"}};
  if (const auto* const unread = std::get_if<Nested::Unread>(&value))
    fail<ValueError>("'", without_controls(place.name), "' stands for a ", unread->type,
                     " that was not read; remove it");
  json items = json::array();
  if (const auto* const list = std::get_if<Nested::List>(&value)) {
    for (const Nested& item : list->items) items.push_back(describe(item, place.at(std::ssize(items))));
    return {{list->is_tuple ? "tuple" : "list", std::move(items)}};
  }
  if (const auto* const dict = std::get_if<Nested::Dict>(&value)) {
    for (const auto& [key, item] : *dict)
      items.push_back(json::array(
          {key.index() == 0 ? json(std::get<0>(key)) : json(std::get<1>(key)), describe(item, place.at(key))}));
    return {{"dict", std::move(items)}};
  }
  return nullptr;
}

Nested as_nested(const StateDict& tensors) {
  Nested::Dict dict;
  dict.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) dict.push_back({name, {tensor}});
  return {std::move(dict)};
}

class Rebuilder {
 public:
  Rebuilder(const std::filesystem::path& path, StateDict tensors) : path_(path), tensors_(std::move(tensors)) {}

  Nested rebuild(const std::string& description) {
    const json whole = json::parse(description, nullptr, false);
    if (!whole.is_object() || !whole.contains("version") || !whole.contains("value")) refuse("is damaged");
    if (whole["version"] != version) refuse("has another format version than 1; use a later frit");
    Nested nested = value_of(whole["value"], 0);
    if (!tensors_.empty())
      refuse(text("has no place for the tensor '", without_controls(tensors_.begin()->first), "'"));
    return nested;
  }

 private:
  [[noreturn]] void refuse(std::string_view reason) const {
    fail<FileError>("load: ", io::quoted(path_), ": the metadata ", metadata_key, " ", reason);
  }

  Nested value_of(const json& value, int depth) {
    if (value.is_null()) return {};
    if (value.is_boolean()) return {value.get<bool>()};
    if (value.is_number_integer()) return {value.get<std::int64_t>()};
    if (value.is_number()) return {value.get<double>()};
    if (value.is_string()) return {value.get<std::string>()};
    if (!value.is_object() || value.size() != 1 || depth > io::deepest_nesting) refuse("is damaged");
    const std::string& kind = value.begin().key();
    const json& inner = value.front();
    if (kind == "float" && inner.is_string()) {
      if (inner == "nan") return {std::numeric_limits<double>::quiet_NaN()};
      if (inner == "inf" || inner == "-inf")
        return {(inner == "inf" ? 1 : -1) * std::numeric_limits<double>::infinity()};
    }
    if (kind == "tensor" && inner.is_string()) {
      auto found = tensors_.extract(inner.get<std::string>());
      if (!found) refuse(text("lists the tensor '", without_controls(inner.get<std::string>()), "', which is missing"));
      return {std::move(found.mapped())};
    }
    if (!inner.is_array()) refuse("is damaged");
    if (kind == "dict") return {dict_of(inner, depth)};
    if (kind != "list" && kind != "tuple") refuse("is damaged");
    Nested::List list{.is_tuple = kind == "tuple"};
    for (const json& item : inner) list.items.push_back(value_of(item, depth + 1));
    return {std::move(list)};
  }

  Nested::Dict dict_of(const json& entries, int depth) {
    Nested::Dict dict;
    for (const json& entry : entries) {
      if (!entry.is_array() || entry.size() != 2 || !(entry[0].is_string() || entry[0].is_number_integer()))
        refuse("is damaged");
      dict.push_back({entry[0].is_string() ? Nested::Key(entry[0].get<std::string>()) : entry[0].get<std::int64_t>(),
                      value_of(entry[1], depth + 1)});
    }
    return dict;
  }

  const std::filesystem::path& path_;
  StateDict tensors_;  // Those that have no place yet.
};

}  // namespace

const Nested& Nested::operator[](const Key& key) const {
  if (const auto* const dict = std::get_if<Dict>(&value)) {
    if (const auto found = std::ranges::find(*dict, key, &Entry::key); found != dict->end()) return found->value;
  }
  const auto* const list = std::get_if<List>(&value);
  const auto* const index = std::get_if<std::int64_t>(&key);
  if (list == nullptr || index == nullptr || *index < 0 || *index >= std::ssize(list->items))
    fail<ValueError>("the nested value has no item '", spelled(key), "'");
  return list->items[*index];
}

StateDict Nested::tensors() const {
  StateDict all;
  collect(*this, {}, all);
  return all;
}

StateDict io::tensors_of(const Nested& value, std::string_view op, const std::filesystem::path& path) try {
  return value.tensors();
} catch (const ValueError& error) {
  fail<FileError>(op, ": ", quoted(path), ": ", error.what(), "; read it with load_nested");
}

void save_nested(const Nested& nested, const std::filesystem::path& path, const SaveOptions& options) {
  SaveOptions described = options;
  StateDict tensors;
  try {
    tensors = nested.tensors();
    described.metadata[metadata_key] = json{{"version", version}, {"value", describe(nested, {})}}.dump();
  } catch (const ValueError& error) {
    fail<ValueError>("save: ", error.what());
  } catch (const json::exception&) {
    fail<ValueError>("save: a key or a string is not valid UTF-8");
  }
  save(tensors, path, described);
}

Nested load_nested(const std::filesystem::path& path, const ReadOptions& options) {
  const std::filesystem::path file = io::find_weights("load", path);
  if (io::is_pytorch_file("load", file)) return io::read_pytorch_file("load", file, options.device);
  io::Weights weights = io::read_weights(file, options);
  const auto described = weights.metadata.find(metadata_key);
  if (described == weights.metadata.end()) return as_nested(weights.tensors);
  return Rebuilder(file, std::move(weights.tensors)).rebuild(described->second);
}

}  // namespace frit
