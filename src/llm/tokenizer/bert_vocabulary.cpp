#include "llm/tokenizer/bert_vocabulary.hpp"

#include "llm/json_fields.hpp"

namespace frit::llm {

Json describe_bert_tokenizer(std::string_view lines, const TokenizerConfig& config) {
  check_utf8("it", lines);
  Json ids = Json::object();
  for (Token id = 0; !lines.empty(); ++id) {
    const std::string_view token = lines.substr(0, lines.find_first_of("\r\n"));
    ids[std::string(token.substr(0, token.find_last_not_of(" \t") + 1))] = id;
    lines.remove_prefix(token.size());
    lines.remove_prefix(lines.starts_with("\r\n") ? 2 : std::min<std::size_t>(lines.size(), 1));
  }
  const auto named = [&](const char* name) {
    const auto found = config.named_tokens.find(name);
    if (found == config.named_tokens.end()) fail<FileError>("the configuration has no ", name);
    if (!ids.contains(found->second)) fail<FileError>("it lacks the token ", shown(found->second));
    return Json::array({found->second, ids[found->second]});
  };
  Json root{{"normalizer", {{"type", "BertNormalizer"}}},
            {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
            {"model",
             {{"type", "WordPiece"},
              {"unk_token", named("unk_token")[0]},
              {"continuing_subword_prefix", "##"},
              {"max_input_chars_per_word", 100}}},
            {"post_processor", {{"type", "BertProcessing"}, {"cls", named("cls_token")}, {"sep", named("sep_token")}}},
            {"decoder", {{"type", "WordPiece"}, {"prefix", "##"}}}};
  root["model"]["vocab"] = std::move(ids);
  return root;
}

}  // namespace frit::llm
