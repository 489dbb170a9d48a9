#include "llm/finetune/labelled_texts.hpp"

#include <charconv>
#include <cmath>
#include <map>

#include "llm/finetune/records.hpp"
#include "llm/folder.hpp"
#include "llm/json_fields.hpp"
#include "llm/tokenizer/unicode.hpp"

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
  if (without_controls(label) != label) fail<ValueError>("its label ", llm::shown(label), " has a control character");
  label = llm::normalized(label, {.composes = true, .is_compatible = false});
  // A spreadsheet or pandas writes 1 as 1.0 or 1,0.
  std::string with_point = label;
  std::ranges::replace(with_point, ',', '.');
  const std::optional<double> number = number_in(with_point);
  if (!number || with_point.find_first_of(".eE") == std::string::npos) return label;
  if (*number != std::round(*number))
    fail<ValueError>("its label ", llm::shown(label), " is a fraction; frit trains on classes, not on scores");
  return text(static_cast<std::int64_t>(*number));
}

// Labels with the same key are probably meant as one.
std::string key_of(const std::string& label) {
  std::string key = field_name(llm::normalized(label, {.composes = true, .is_compatible = true}));
  if (key.ends_with('.')) key.pop_back();
  return key;
}

// A word among numbers, such as "n/a" or "#REF!", stands for a missing label.
void check_numbers(const std::filesystem::path& path, const std::vector<std::string>& given,
                   const std::vector<std::int64_t>& lines) {
  const auto is_word = [](const std::string& label) { return !number_in(label) && !number_in(label.substr(0, 1)); };
  const auto word = std::ranges::find_if(given, is_word);
  if (word != given.end() && 2 * std::ranges::count_if(given, is_word) < std::ssize(given))
    refuse_line(
        path, lines[word - given.begin()],
        text("its label is ", llm::shown(*word), ", and most are numbers; give it one too, or remove the line"));
}

// Without a name, it is one of the usual ones, or the only field beside the label.
const Json& text_of(const Json& record, const std::string& text_field, const std::string& label_field) {
  for (const std::string& name :
       text_field.empty() ? std::vector<std::string>{"text", "sentence"} : std::vector{text_field}) {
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
      if (by_number ? label == text(place) : key_of(label) == key_of(known[place])) break;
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
    if (const std::string& first = spellings.emplace(key_of(label), label).first->second; first != label)
      fail<ValueError>("its label ", llm::shown(label), " is spelled ", llm::shown(first), " on an earlier line");
    result.texts.push_back(trimmed(llm::string_in(text_of(record, text_field, label_name), "its text")));
    if (result.texts.back().empty()) fail<ValueError>("its text is empty");
    result.lines.push_back(line);
  });
  check_numbers(path, given, result.lines);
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
