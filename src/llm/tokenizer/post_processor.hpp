#pragma once

#include "llm/tokenizer/vocabulary.hpp"

namespace frit::llm {

struct Encoding {
  Tokens ids;
  Tokens type_ids;
};

// Puts the special tokens around one text, or around a pair.
class PostProcessor {
 public:
  PostProcessor(const nlohmann::json& part, const Vocabulary& vocabulary);

  [[nodiscard]] Encoding operator()(std::span<const Tokens> texts, bool adds_special_tokens) const;
  // How many it adds to one text or two.
  [[nodiscard]] std::int64_t special_tokens(std::size_t texts) const;

 private:
  struct Item {
    int text = -1;  // Without one, it is the token `id`.
    Token id = no_token;
    Token type = 0;
  };
  using Template = std::vector<Item>;

  static Template read_template(const nlohmann::json& stage, const char* name, const Vocabulary& vocabulary);
  [[nodiscard]] const Template& template_for(std::size_t texts) const;

  Template single_{{.text = 0}};
  Template pair_{{.text = 0}, {.text = 1, .type = 1}};
};

}  // namespace frit::llm
