#pragma once

#include <forward_list>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace frit::llm {

// A text on its way to being words. None of them is empty.
struct Words {
  std::vector<std::string_view> list;
  bool start_the_text = false;                    // Nothing came before the first.
  std::forward_list<std::string> rewritten = {};  // Holds those that are no longer views of the text.
};

// Cuts a text into the words that a model encodes one by one.
class PreTokenizer {
 public:
  using Stage = std::function<void(Words&)>;

  // `adds_prefix_space` overrides the setting of a `ByteLevel` stage.
  PreTokenizer(const nlohmann::json& part, std::optional<bool> adds_prefix_space);

  [[nodiscard]] Words operator()(std::string_view text, bool is_start) const;
  // The model is to see bytes, and not characters. The words stay UTF-8 all the same.
  [[nodiscard]] bool is_byte_level() const { return is_byte_level_; }
  // The place of the last stage that treats the start of the text differently.
  [[nodiscard]] std::optional<std::size_t> stage_that_marks_the_start() const { return marks_the_start_; }

 private:
  std::vector<Stage> stages_;
  bool is_byte_level_ = false;
  std::optional<std::size_t> marks_the_start_;
};

}  // namespace frit::llm
