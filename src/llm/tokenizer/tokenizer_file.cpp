#include "llm/tokenizer/tokenizer_file.hpp"

#include "core/text.hpp"
#include "llm/folder.hpp"
#include "llm/json_fields.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm {
namespace {

constexpr int deepest_sequence = 8;
constexpr std::size_t longest_added_token = 1024;
constexpr std::size_t most_unused_ids = 1 << 16;
constexpr std::string_view gpt2_words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

[[noreturn]] void refuse(const char* part, std::string_view name) {
  fail<FileError>("the ", part, " ", shown(name), " is not supported; frit reads byte-level BPE tokenizers");
}

// The stages of a part that may be absent, one stage, or a sequence with them under `list`.
void flatten(const Json& part, const char* list, std::vector<const Json*>& stages, int depth = 0) {
  if (part.is_null()) return;
  if (depth > deepest_sequence) fail<FileError>(list, " are nested too deeply");
  if (string_at(part, "type") != "Sequence") return stages.push_back(&part);
  for (const Json& stage : list_at(part, list)) flatten(stage, list, stages, depth + 1);
}

std::vector<const Json*> stages_of(const Json& part, const char* list) {
  std::vector<const Json*> stages;
  flatten(part, list, stages);
  return stages;
}

// Files spell each byte as a visible character: its own in Latin-1, or else the next free one from U+0100 on.
std::optional<std::string> bytes_of(std::string_view spelled) {
  static const std::vector<int> byte_of = [] {
    std::vector<int> table(256, -1);
    for (int byte = 0; byte < 256; ++byte) {
      const bool is_visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      (is_visible ? table[byte] : table.emplace_back()) = byte;
    }
    return table;
  }();
  std::string bytes;
  for (std::size_t position = 0; position < spelled.size();) {
    const char32_t code = next_character(spelled, position);
    if (code >= byte_of.size() || byte_of[code] < 0) return std::nullopt;
    bytes += static_cast<char>(byte_of[code]);
  }
  return bytes;
}

class Reader {
 public:
  TokenizerFile read(const Json& root, const TokenizerConfig& config) && {
    const Json& model = member(root, "model");
    check_model(model);
    read_normalizer(member(root, "normalizer"));
    read_pre_tokenizer(member(root, "pre_tokenizer"));
    const std::vector<const Json*> decoders = stages_of(member(root, "decoder"), "decoders");
    for (const Json* stage : decoders) {
      if (member(*stage, "type") != "ByteLevel" || decoders.size() > 1) refuse("decoder", string_at(*stage, "type"));
    }
    id_limit_ =
        member(model, "vocab").size() + member(root, "added_tokens").size() + config.added.size() + most_unused_ids;
    read_vocabulary(model);
    read_merges(list_at(model, "merges"));
    if (!member(root, "added_tokens").is_null()) read_added_tokens(list_at(root, "added_tokens"));
    for (const ConfiguredToken& token : config.added) configure(token);
    if (config.adds_prefix_space) file_.adds_prefix_space = *config.adds_prefix_space;
    read_post_processor(member(root, "post_processor"));
    return std::move(file_);
  }

 private:
  static void check_model(const Json& model) {
    if (!member(model, "type").is_null() && member(model, "type") != "BPE") refuse("model", string_at(model, "type"));
    if (!member(model, "vocab").is_object()) fail<FileError>("it has no BPE model with a vocab");
    for (const char* name : {"byte_fallback", "dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
      const Json& value = member(model, name);
      const bool is_off = value.is_null() || value == Json(false) || value == 0 || value == Json("");
      if (!is_off) refuse("setting", name);
    }
  }

  [[nodiscard]] Token id_in(const Json& value) const {
    if (!value.is_number_unsigned() || value.get<std::uint64_t>() >= id_limit_)
      fail<FileError>("a token's id must be a whole number below ", id_limit_);
    return value.get<Token>();
  }

  void spell(Token id, const std::string& spelled, bool is_special) {
    if (id >= std::ssize(file_.spellings)) file_.spellings.resize(id + 1);
    file_.spellings[id] = {bytes_of(spelled).value_or(spelled), is_special};
  }

  void read_normalizer(const Json& normalizer) {
    for (const Json* stage : stages_of(normalizer, "normalizers")) {
      if (member(*stage, "type") != "NFC") refuse("normalizer", string_at(*stage, "type"));
      file_.normalizes = true;
    }
  }

  void read_split(const Json& stage) {
    const std::string& behavior = string_at(stage, "behavior");
    if (behavior != "Isolated" && behavior != "Removed") refuse("Split behavior", behavior);
    const Pattern::Keep kept = flag_at(stage, "invert") ? Pattern::Keep::Matches : Pattern::Keep::Gaps;
    const Json& pattern = member(stage, "pattern");
    const bool is_literal = pattern.contains("String");
    file_.splits.emplace_back(string_at(pattern, is_literal ? "String" : "Regex"),
                              behavior == "Isolated" ? Pattern::Keep::All : kept, is_literal);
  }

  void read_pre_tokenizer(const Json& pre_tokenizer) {
    bool has_bytes = false;
    for (const Json* stage : stages_of(pre_tokenizer, "pretokenizers")) {
      const std::string& type = string_at(*stage, "type");
      if (has_bytes) refuse("pre-tokenizer after ByteLevel", type);
      if (type == "Split") {
        read_split(*stage);
      } else if (type == "Digits") {
        file_.splits.emplace_back(flag_at(*stage, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)", Pattern::Keep::All);
      } else if (type == "ByteLevel") {
        has_bytes = true;
        file_.adds_prefix_space = flag_at(*stage, "add_prefix_space");
        if (flag_at(*stage, "use_regex", true)) file_.last_split.emplace(gpt2_words, Pattern::Keep::All);
      } else {
        refuse("pre-tokenizer", type);
      }
    }
    if (!has_bytes) fail<FileError>("it has no ByteLevel pre-tokenizer; frit reads byte-level BPE tokenizers");
  }

  void read_vocabulary(const Json& model) {
    BytePairs& pairs = file_.pairs;
    pairs.of_byte.fill(BytePairs::none);
    const bool ignores_merges = flag_at(model, "ignore_merges");
    for (const auto& [spelled, value] : member(model, "vocab").get_ref<const Json::object_t&>()) {
      const Token id = id_in(value);
      ids_.emplace(spelled, id);
      spell(id, spelled, false);
      const std::optional<std::string> bytes = bytes_of(spelled);
      if (bytes && bytes->size() == 1) pairs.of_byte[static_cast<unsigned char>(bytes->front())] = id;
      if (bytes && ignores_merges) pairs.whole_words.emplace(*bytes, id);
    }
    if (member(model, "unk_token").is_null() || std::ranges::count(pairs.of_byte, BytePairs::none) == 0) return;
    if (flag_at(model, "fuse_unk")) refuse("setting", "fuse_unk");
    std::ranges::replace(pairs.of_byte, BytePairs::none, id_of(string_at(model, "unk_token")));
  }

  [[nodiscard]] Token id_of(std::string_view spelled) const {
    const auto found = ids_.find(spelled);
    if (found == ids_.end()) fail<FileError>("the token ", shown(spelled), " is used, but is not in the vocab");
    return found->second;
  }

  void read_merges(const Json& merges) {
    file_.pairs.merges.reserve(merges.size());
    std::int32_t rank = 0;
    for (const Json& merge : merges) {
      std::string_view left;
      std::string_view right;
      if (merge.is_array() && merge.size() == 2) {
        left = string_in(merge[0], "half of a merge");
        right = string_in(merge[1], "half of a merge");
      } else {
        const std::string_view both = string_in(merge, "a merge that is not a pair");
        if (both.starts_with("#version")) continue;
        if (std::ranges::count(both, ' ') != 1) fail<FileError>("the merge ", shown(both), " is not two tokens");
        left = both.substr(0, both.find(' '));
        right = both.substr(left.size() + 1);
      }
      file_.pairs.merges[BytePairs::key(id_of(left), id_of(right))] = {rank++, id_of(text(left, right))};
    }
  }

  void add(AddedToken token) {
    if (token.content.empty()) return;
    if (token.content.size() > longest_added_token)
      fail<FileError>("the added token ", shown(token.content), " is longer than ", longest_added_token, " bytes");
    const std::size_t place = places_.try_emplace(token.content, file_.added.size()).first->second;
    if (token.is_normalized && file_.normalizes) token.content = to_nfc(token.content);
    spell(token.id, token.content, token.is_special);
    if (place == file_.added.size()) file_.added.emplace_back();
    file_.added[place] = std::move(token);
  }

  void read_added_tokens(const Json& tokens) {
    for (const Json& token : tokens) add(read_added_token(token, id_in(member(token, "id"))));
  }

  // A token keeps the id that it has, and otherwise gets the next free one.
  void configure(const ConfiguredToken& configured) {
    AddedToken token = configured.token;
    const auto added = places_.find(token.content);
    if (added != places_.end() && configured.yields) return;
    const auto known = ids_.find(token.content);
    const Token id = added != places_.end() ? file_.added[added->second].id
                     : known != ids_.end()  ? known->second
                                            : static_cast<Token>(file_.spellings.size());
    if (token.id >= 0 && token.id != id)
      fail<FileError>("it gives the token ", shown(token.content), " the id ", id, ", but ", configured.source,
                      " gives it ", token.id);
    token.id = id;
    add(std::move(token));
  }

  void read_post_processor(const Json& processor) {
    bool has_template = false;
    for (const Json* stage : stages_of(processor, "processors")) {
      const std::string& type = string_at(*stage, "type");
      if (type == "ByteLevel") continue;  // It changes only offsets.
      if (type != "TemplateProcessing" || std::exchange(has_template, true)) refuse("post-processor", type);
      int texts = 0;
      for (const Json& item : list_at(*stage, "single")) {
        if (item.contains("Sequence")) {
          ++texts;
          continue;
        }
        const std::string& name = string_at(member(item, "SpecialToken"), "id");
        for (const Json& id : list_at(member(member(*stage, "special_tokens"), name.c_str()), "ids"))
          (texts == 0 ? file_.before : file_.after).push_back(id_in(id));
      }
      if (texts != 1) fail<FileError>("the post-processor's template must hold the text once");
    }
  }

  TokenizerFile file_;
  std::unordered_map<std::string_view, Token> ids_;
  std::unordered_map<std::string, std::size_t> places_;  // In `file_.added`.
  std::size_t id_limit_ = 0;
};

}  // namespace

TokenizerFile read_tokenizer_file(const std::filesystem::path& path, const TokenizerConfig& config) {
  const Json root = read_json_object(path);
  try {
    return Reader().read(root, config);
  } catch (const FileError& error) {
    fail<FileError>(quoted_path(path), ": ", error.what());
  }
}

}  // namespace frit::llm
