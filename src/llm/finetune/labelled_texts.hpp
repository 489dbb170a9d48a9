#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// A classifier's training data.
namespace frit::models {

struct LabelledTexts {
  std::vector<std::string> texts;
  std::vector<std::int64_t> lines;
  std::vector<std::int64_t> classes;  // Each text's place in `labels`.
  std::vector<std::string> labels;
};

// The result has the `known_labels` if the file has only those, or their numbers. Empty fields have the usual names.
LabelledTexts read_labelled_texts(const std::filesystem::path& path, const std::string& text_field,
                                  const std::string& label_field, const std::vector<std::string>& known_labels);

}  // namespace frit::models
