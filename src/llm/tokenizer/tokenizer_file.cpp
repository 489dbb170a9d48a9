#include "llm/tokenizer/tokenizer_file.hpp"

#include "core/text.hpp"
#include "llm/folder.hpp"
#include "llm/tokenizer/bert_vocabulary.hpp"
#include "llm/tokenizer/stages.hpp"

namespace frit::llm {
namespace {

constexpr std::size_t longest_added_token = 1024;

// Older files do not say.
std::string type_of(const Json& model) {
  if (!member(model, "type").is_null()) return string_at(model, "type");
  if (model.contains("merges")) return "BPE";
  return member(model, "vocab").is_array() ? "Unigram" : "WordPiece";
}

TokenizerFile::Model read_model(const Json& model, const Vocabulary& vocabulary, bool is_byte_level) {
  const std::string type = type_of(model);
  if (type == "BPE") return BytePairs(model, vocabulary, is_byte_level);
  if (type != "WordPiece" && type != "Unigram") refuse("model", type);
  if (is_byte_level) refuse("model after ByteLevel", type);
  if (type == "WordPiece") return WordPieces(model, vocabulary);
  return Unigram(model, vocabulary);
}

// Enters the added tokens of the file, and then those of the configuration.
class TokenAdder {
 public:
  TokenAdder(TokenizerFile& file, const Vocabulary& vocabulary) : file_(file), vocabulary_(vocabulary) {}

  void add(AddedToken token) {
    if (token.content.empty()) return;
    if (token.content.size() > longest_added_token)
      fail<FileError>("the added token ", shown(token.content), " is longer than ", longest_added_token, " bytes");
    const std::size_t place = places_.try_emplace(token.content, file_.added.size()).first->second;
    if (token.id >= std::ssize(file_.spellings)) file_.spellings.resize(token.id + 1);
    file_.spellings[token.id] = {token.is_normalized ? file_.normalizer(token.content) : token.content,
                                 token.is_special};
    if (place == file_.added.size()) file_.added.emplace_back();
    file_.added[place] = std::move(token);
  }

  // A token keeps the id that it has, and otherwise gets the next free one.
  void configure(const ConfiguredToken& configured) {
    AddedToken token = configured.token;
    const auto added = places_.find(token.content);
    if (added != places_.end() && configured.yields) return;
    Token id = added != places_.end() ? file_.added[added->second].id : vocabulary_.find(token.content);
    if (id == no_token) id = static_cast<Token>(file_.spellings.size());
    if (token.id >= 0 && token.id != id)
      fail<FileError>("it gives the token ", shown(token.content), " the id ", id, ", but ", configured.source,
                      " gives it ", token.id);
    token.id = id;
    add(std::move(token));
  }

 private:
  TokenizerFile& file_;
  const Vocabulary& vocabulary_;
  std::unordered_map<std::string, std::size_t> places_;  // In `file_.added`.
};

TokenizerFile read(const Json& root, const TokenizerConfig& config) {
  const Json& model = member(root, "model");
  const Json& added = member(root, "added_tokens");
  const Vocabulary vocabulary(model, added.size() + config.added.size());
  PreTokenizer pre_tokenizer(member(root, "pre_tokenizer"), config.adds_prefix_space);
  const bool is_byte_level = pre_tokenizer.is_byte_level();
  TokenizerFile file{.normalizer = Normalizer(member(root, "normalizer")),
                     .pre_tokenizer = std::move(pre_tokenizer),
                     .model = read_model(model, vocabulary, is_byte_level),
                     .post_processor = PostProcessor(member(root, "post_processor"), vocabulary),
                     .decoder = TokenDecoder(member(root, "decoder"), is_byte_level)};
  // `tokenizers` then asks where each word stood before it was normalized.
  const std::optional<std::size_t> marks = file.pre_tokenizer.stage_that_marks_the_start();
  if (marks && (file.normalizer.may_remove_characters() || (*marks > 0 && !file.normalizer.is_empty())))
    fail<FileError>("the prepend_scheme 'first' is not supported after this normalizer");
  if (const Json& padding = member(root, "padding"); !padding.is_null())
    file.pad_id = vocabulary.id_in(member(padding, "pad_id"));
  file.spellings.reserve(vocabulary.spellings().size());
  for (const std::optional<std::string_view>& spelled : vocabulary.spellings())
    file.spellings.push_back({std::optional<std::string>(spelled)});
  TokenAdder adder(file, vocabulary);
  if (!added.is_null()) {
    for (const Json& token : list_at(root, "added_tokens"))
      adder.add(read_added_token(token, vocabulary.id_in(member(token, "id"))));
  }
  for (const ConfiguredToken& token : config.added) adder.configure(token);
  return file;
}

}  // namespace

TokenizerFile read_tokenizer_file(const std::filesystem::path& path, const TokenizerConfig& config) {
  const bool is_list = config.is_bert && path.filename() == "vocab.txt";
  const std::string lines = is_list ? read_text_file(path) : "";
  Json root = is_list ? Json() : read_json_object(path);
  try {
    if (is_list) root = describe_bert_tokenizer(lines, config);
    if (member(member(root, "normalizer"), "type") == "BertNormalizer") {
      for (const auto& [name, value] : config.bert_normalizer) root["normalizer"][name] = value;
    }
    return read(root, config);
  } catch (const FileError& error) {
    fail<FileError>(quoted_path(path), ": ", error.what());
  } catch (const ValueError& error) {  // An added token could not be normalized, or the list is not UTF-8.
    fail<FileError>(quoted_path(path), ": ", error.what());
  }
}

}  // namespace frit::llm
