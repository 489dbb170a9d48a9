#include "llm/models/config.hpp"

#include "llm/folder.hpp"
#include "llm/json_fields.hpp"

namespace frit::models {
namespace {

using llm::Json;
using llm::member;

constexpr std::int64_t most_labels = 1 << 22;
constexpr int deepest_nesting = 32;

// Copying and printing JSON recurse.
bool is_deeper_than(const Json& value, int depth) {
  if (!value.is_structured()) return false;
  return depth == 0 || std::ranges::any_of(value, [&](const Json& item) { return is_deeper_than(item, depth - 1); });
}

}  // namespace

Config::Config(const std::filesystem::path& path) : Config(llm::read_json_object(path), llm::quoted_path(path)) {}

Config::Config(Json settings, std::string source)
    : settings_(std::make_shared<const Json>(std::move(settings))), source_(std::move(source)) {
  if (is_deeper_than(*settings_, deepest_nesting)) fail<FileError>(source_, " is nested too deeply");
}

Config Config::if_present(const std::filesystem::path& path) {
  return llm::is_file(path) ? Config(path) : Config(Json::object(), llm::quoted_path(path));
}

bool Config::has(const char* name) const { return !member(*settings_, name).is_null(); }

bool Config::empty() const { return settings_->empty(); }

bool Config::contains(const char* name) const { return settings_->contains(name); }

double Config::positive(const char* name, double otherwise) const {
  const Json& value = member(*settings_, name);
  const double found = value.is_number() ? value.get<double>() : otherwise;
  if ((!value.is_null() && !value.is_number()) || found <= 0) refuse(name, "it must be a number above 0");
  return found;
}

std::int64_t Config::integer(const char* name, std::int64_t otherwise, std::int64_t least, std::int64_t most) const {
  const Json& value = member(*settings_, name);
  const std::int64_t found = value.is_number_integer() ? value.get<std::int64_t>() : otherwise;
  if ((!value.is_null() && !value.is_number_integer()) || found < least || found > most)
    refuse(name, text("it must be a whole number from ", least, " to ", most));
  return found;
}

double Config::fraction(const char* name, double otherwise) const {
  const Json& value = member(*settings_, name);
  if (value.is_null()) return otherwise;
  if (!value.is_number() || value.get<double>() < 0 || value.get<double>() > 1)
    refuse(name, "it must be a number from 0 to 1");
  return value.get<double>();
}

bool Config::flag(const char* name, bool otherwise) const {
  const Json& value = member(*settings_, name);
  if (value.is_null()) return otherwise;
  if (!value.is_boolean()) refuse(name, "it must be true or false");
  return value.get<bool>();
}

std::string Config::string(const char* name, std::string_view otherwise) const {
  const Json& value = member(*settings_, name);
  if (value.is_null()) return std::string(otherwise);
  if (!value.is_string()) refuse(name, "it must be a string");
  return value.get<std::string>();
}

std::vector<std::string> Config::strings(const char* name) const {
  std::vector<std::string> found;
  for (const Json& item : member(*settings_, name)) {
    if (!item.is_string()) refuse(name, "it must be a list of strings");
    found.push_back(item.get<std::string>());
  }
  return found;
}

std::vector<std::int64_t> Config::integers(const char* name, std::vector<std::int64_t> otherwise, std::int64_t least,
                                           std::int64_t most) const {
  if (!has(name)) return otherwise;
  std::vector<std::int64_t> found;
  for (const Json& item : member(*settings_, name)) {
    if (!item.is_number_integer() || item < least || item > most)
      refuse(name, text("it must hold whole numbers from ", least, " to ", most));
    found.push_back(item.get<std::int64_t>());
  }
  return found;
}

std::vector<double> Config::numbers(const char* name, std::vector<double> otherwise) const {
  if (!has(name)) return otherwise;
  std::vector<double> found;
  for (const Json& item : member(*settings_, name)) {
    if (!item.is_number()) refuse(name, "it must be a list of numbers");
    found.push_back(item.get<double>());
  }
  return found;
}

bool Config::is_part(const char* name) const { return member(*settings_, name).is_object(); }

Config Config::part(const char* name) const {
  const Json& value = member(*settings_, name);
  if (!value.is_null() && !value.is_object()) refuse(name, "it must be a JSON object");
  return {value, text(source_, ": ", name)};
}

std::string Config::architecture() const {
  const std::vector<std::string> names = strings("architectures");
  return names.empty() ? "" : names.front();
}

std::vector<std::string> Config::labels() const {
  const Config names = part("id2label");
  const std::int64_t named = std::ssize(*names.settings_);
  std::vector<std::string> found(integer("num_labels", named > 0 ? named : 2, 1, most_labels));
  for (std::size_t i = 0; i < found.size(); ++i) {
    found[i] = text("LABEL_", i);
    if (named == std::ssize(found)) found[i] = names.string(text(i).c_str(), found[i]);
  }
  return found;
}

void Config::refuse(const char* name, std::string_view reason) const {
  const std::string value = member(*settings_, name).dump(-1, ' ', true).substr(0, 80);
  fail<FileError>(source_, ": ", without_controls(name), " is ", value, "; ", reason);
}

void Config::refuse_if_set(const char* name) const {
  const Json& value = member(*settings_, name);
  if (value.is_boolean() ? value.get<bool>() : !value.empty()) refuse(name);
}

Config Config::with(const Json& changes) const {
  Json changed = *settings_;
  changed.update(changes);
  return {std::move(changed), source_};
}

Config Config::overlaid(const Config& changes) const { return changes.empty() ? *this : with(*changes.settings_); }

Config Config::with_flag(const char* name, bool value) const { return with(Json{{name, value}}); }

std::string Config::json() const { return settings_->dump(); }

}  // namespace frit::models
