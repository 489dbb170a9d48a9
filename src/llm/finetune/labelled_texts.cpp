#include "llm/finetune/labelled_texts.hpp"

#include <charconv>
#include <cmath>
#include <map>

#include "llm/finetune/records.hpp"
#include "llm/folder.hpp"
#include "llm/json_fields.hpp"

namespace frit::models {
namespace {

using llm::Json;

std::optional<double> number_in(std::string_view label) {
  double value = 0;
  const auto [end, error] = std::from_chars(label.data(), label.data() + label.size(), value);
  const bool is_number = error == std::errc() && end == label.data() + label.size() && std::abs(value) < 1e15;
  return is_number ? std::optional(value) : std::nullopt;
}

std::string label_of(const Json& value) {
  if (value.is_structured()) fail<ValueError>("its label must be one string or number");
  std::string label = value.is_string() ? trimmed(value.get<std::string>()) : value.is_null() ? "" : value.dump();
  if (label.empty()) fail<ValueError>("it has no label");
  // A spreadsheet or pandas writes 1 as 1.0 or 1,0.
  std::string with_point = label;
  std::ranges::replace(with_point, ',', '.');
  const std::optional<double> number = number_in(with_point);
  if (!number || with_point.find('.') == std::string::npos) return label;
  if (*number != std::round(*number))
    fail<ValueError>("its label ", llm::shown(label), " is a fraction; frit trains on classes, not on scores");
  return text(static_cast<std::int64_t>(*number));
}

// Without a name, it is one of the usual ones, or the only field beside the label.
const Json& text_of(const Json& record, const std::string& text_field, const std::string& label_field) {
  for (const std::string& name : text_field.empty() ? std::vector<std::string>{"text", "sentence"} : std::vector{text_field}) {
    if (record.contains(name)) return record[name];
  }
  if (!text_field.empty() || record.size() != 2)
    fail<ValueError>("it has ", fields_of(record), "; name the one with the text as text_column");
  return record.begin().key() == label_field ? record.back() : record.front();
}

// The class of each spelling, if all are known.
bool find_known(std::map<std::string, std::int64_t>& classes, const std::vector<std::string>& known, bool by_number) {
  for (auto& [label, place] : classes) {
    for (place = 0; place < std::ssize(known); ++place) {
      if (by_number ? label == text(place) : field_name(label) == field_name(known[place])) break;
    }
    if (place == std::ssize(known)) return false;
  }
  return true;
}

}  // namespace

LabelledTexts read_labelled_texts(const std::filesystem::path& path, const std::string& text_field,
                                  const std::string& label_field, const std::vector<std::string>& known_labels) {
  const std::string label_name = label_field.empty() ? "label" : label_field;
  LabelledTexts result;
  std::vector<std::string> given;
  std::map<std::string, std::string> spellings;
  read_records(path, {label_name}, [&](const Json& record, std::int64_t line) {
    if (!record.contains(label_name))
      fail<ValueError>("it has ", fields_of(record), ", but not ", llm::shown(label_name));
    const std::string& label = given.emplace_back(label_of(record[label_name]));
    if (const std::string& first = spellings.emplace(field_name(label), label).first->second; first != label)
      fail<ValueError>("its label ", llm::shown(label), " is spelled ", llm::shown(first), " on an earlier line");
    result.texts.push_back(trimmed(llm::string_in(text_of(record, text_field, label_name), "its text")));
    if (result.texts.back().empty()) fail<ValueError>("its text is empty");
    result.lines.push_back(line);
  });
  if (spellings.size() < 2) fail<FileError>(llm::quoted_path(path), " must have at least two different labels");

  std::map<std::string, std::int64_t> classes;
  for (const auto& [folded, label] : spellings) classes[label] = 0;
  if (find_known(classes, known_labels, false) ||
      (classes.size() == known_labels.size() && find_known(classes, known_labels, true))) {
    result.labels = known_labels;
  } else {
    for (const auto& [label, place] : classes) result.labels.push_back(label);
    std::ranges::stable_sort(result.labels, {}, number_in);
    for (std::int64_t place = 0; const std::string& label : result.labels) classes[label] = place++;
  }
  for (const std::string& label : given) result.classes.push_back(classes[label]);
  return result;
}

}  // namespace frit::models
